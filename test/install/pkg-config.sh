#!/bin/bash
# A C program builds against the installation through pkg-config alone, and runs without LD_LIBRARY_PATH.
# shellcheck source=test/install/common.sh
. "$(dirname "$0")/common.sh"

export PKG_CONFIG_LIBDIR=$lib/pkgconfig
pkg-config --atleast-version=1.22 ucx || fail "pkg-config does not find ucx 1.22"
read -ra flags < <(pkg-config --define-variable=prefix="$root" --cflags --libs ucx)
compile "$here/client.c" -o client "${flags[@]}"
[ "$(ldd client | grep -c "libuc[mpst].so.0 => $lib/")" -eq 4 ] || fail "other libraries are loaded: $(ldd client)"

# The listing ignores UCX_TLS, but not the device settings.
UCX_TLS=self ./client >out 2>err || fail "$(cat out err)"
grep -q '^self/.* self$' out || fail "no self device in: $(cat out)"
grep -q '^shm/.* shm$' out || fail "no shm device in: $(cat out)"
UCX_SHM_DEVICES='' ./client >out 2>/dev/null
if grep '^shm/' out; then fail "an excluded device is listed"; fi

# Exactly the lines that no handler consumed reach stderr.
diff - <(sed 's/^\[[^]]*\] \[[^]]*\] //; s/ for TLS .*//' err) <<'END'
client WARN  passed on 2
sluice ERROR invalid value 'unhandled'
END
