# shellcheck shell=bash disable=SC2034,SC2154 # Variables come from "make check" and go to the tests.
# Sourced by each test here: finds the installation that "make check" has made, as `$root` with `$lib` below it.
set -euo pipefail
# shellcheck source=test/verdicts.sh
. "$(dirname "${BASH_SOURCE[0]}")/../verdicts.sh"

here=$abs_top_srcdir/test/install
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

stage=$abs_top_builddir/test/install/stage
lib=$(dirname "$(find "$stage" -name libucp.so.0)")
root=$stage$(sed -n 's/^prefix=//p' "$lib/pkgconfig/ucx.pc")

# The user's own settings and libraries stay out of the test.
cd "$scratch"
export HOME=$scratch
unset LD_LIBRARY_PATH "${!UCX_@}"

# Compiles C as a user would, apart from the sanitizer that the libraries may need.
compile() {
  # shellcheck disable=SC2086 # Both variables hold several words.
  $CC $SANITIZER_FLAGS -std=gnu99 -Wall -Wextra -Werror "$@"
}
