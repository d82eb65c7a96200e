#!/bin/bash
# Checks the shared-memory protocols against the C++ memory model. SLUICE_TEST_LONG=1 searches further.
set -euo pipefail

if ! g++ -E -x c++ - <<<'#include <relacy/defs.hpp>' >/dev/null 2>&1; then
  echo "g++ or Relacy (relacy-dev) is not installed"
  exit 77
fi
"${MAKE:-make}" -s -j"${JOBS:-$(nproc)}" test/stress/order/check
[ "${SLUICE_TEST_LONG:-}" != 1 ] || exec test/stress/order/check --long
exec test/stress/order/check
