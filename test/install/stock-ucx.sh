#!/bin/bash
# Programs built against the packaged UCX see the same from Sluice's libraries as from UCX's.
# shellcheck source=test/install/common.sh
. "$(dirname "$0")/common.sh"
[ -f /usr/include/ucs/config/global_opts.h ] || skip "UCX's own headers are not installed (package libucx-dev)"

# With UCX's headers, the client also checks the layouts and constants of ours.
compile "$here/client.c" -o client -lucp -luct -lucs -lucm
LD_LIBRARY_PATH=$lib ./client >out || fail "$(cat out)"
grep -q '^shm/.* shm$' out || fail "no shm device in: $(cat out)"

compile "$here/texts.c" -o texts -lucs
diff <(./texts) <(LD_LIBRARY_PATH=$lib ./texts)

# Preloaded alone, libucp finds no handlers in UCX's libucs and logs by itself. A sanitizer must be loaded first.
[ -z "$SANITIZER_FLAGS" ] || exit 0
compile -x c - -o preloaded -Wl,--no-as-needed -lucp -lucs <<'END'
#include <ucp/api/ucp.h>
int main(void) {
  ucp_config_t* config;
  return ucp_config_read(NULL, NULL, &config) != UCS_ERR_INVALID_PARAM;
}
END
UCX_TLS=tpc LD_PRELOAD=$lib/libucp.so.0 ./preloaded 2>err
grep -q "sluice ERROR invalid value 'tpc'" err || fail "no message from the preloaded library: $(cat err)"
