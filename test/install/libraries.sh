#!/bin/bash
# The installed libraries have UCX's names, export nothing private, and stand alone.
# shellcheck source=test/install/common.sh
. "$(dirname "$0")/common.sh"

for name in ucp uct ucs ucm; do
  file=$lib/lib$name.so
  dynamic=$(readelf -d "$file")
  grep -q "soname: \[lib$name.so.0\]" <<<"$dynamic" || fail "lib$name has the wrong soname"
  if grep NEEDED <<<"$dynamic" | grep -Ev '\[(lib(c|m|dl|pthread|stdc\+\+|gcc_s|[a-z]+san)\.so|ld-linux)'; then
    fail "lib$name needs more than the C and C++ run-times"
  fi

  exports=$(nm -D --defined-only "$file" | awk '{print $3}')
  grep -q "^${name}_" <<<"$exports" || fail "lib$name exports nothing"
  if grep -Ev "^(${name}_[a-z0-9_]+|sluice_log_forward)$" <<<"$exports"; then
    fail "lib$name exports these private or versioned symbols"
  fi
  if nm -D --undefined-only "$file" | grep -E ' uc[mpst]_'; then
    fail "lib$name would take these symbols from whichever UCX is loaded"
  fi
done
