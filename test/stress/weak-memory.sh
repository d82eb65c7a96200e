#!/bin/bash
# Checks the shared-memory protocols against the C++ memory model. SLUICE_TEST_LONG=1 searches further.
set -euo pipefail
# shellcheck source=test/verdicts.sh
. "$(dirname "$0")/../verdicts.sh"

if ! g++ -E -x c++ - <<<'#include <relacy/defs.hpp>' >/dev/null 2>&1; then
  skip "g++ or Relacy (relacy-dev) is not installed"
fi
"${MAKE:-make}" -s -j"${JOBS:-$(nproc)}" test/stress/order/check
[ "${SLUICE_TEST_LONG:-}" != 1 ] || exec test/stress/order/check --long
exec test/stress/order/check
