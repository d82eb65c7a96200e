#!/bin/bash
# Fuzzes each parser from its seeds, with a fixed random seed, for a moment. SLUICE_TEST_LONG=1 gives each half a minute,
# or SLUICE_FUZZ_SECONDS, and builds on the last corpus.
# usage: fuzz.sh [TARGET...]    Run it in a build directory, where the corpus and any finding stay under test/stress/fuzz.
set -euo pipefail
# shellcheck source=test/verdicts.sh
. "$(dirname "$0")/../verdicts.sh"

if [ ! -f "$(clang++ -print-file-name="libclang_rt.fuzzer-$(uname -m).a" 2>/dev/null)" ]; then
  skip "clang or libFuzzer (libclang-rt-dev) is not installed"
fi
jobs=${JOBS:-$(nproc)}
"${MAKE:-make}" -s -j"$jobs" test/stress/fuzz/fuzzer
cd test/stress/fuzz

fuzz() {
  local effort=(-seed=1 -runs=5000 -max_total_time=2) corpus=corpus/$1
  if [ "${SLUICE_TEST_LONG:-}" = 1 ]; then
    effort=("-max_total_time=${SLUICE_FUZZ_SECONDS:-30}")
  else
    rm -rf "$corpus"
  fi
  mkdir -p "$corpus"
  if ./fuzzer "$1" "$corpus" "${effort[@]}" -max_len=1024 -len_control=20 -timeout=60 -print_funcs=0 -artifact_prefix="$1-" >"$1.out" 2>&1; then
    echo "$1: $(grep -w DONE "$1.out")"
  else
    echo "$1 FAILED; to replay: $PWD/fuzzer $1 $PWD/$(grep -o "$1-[a-z]*-[0-9a-f]*$" "$1.out")"
    grep -v '^#[0-9]\|# Uses:' "$1.out" | head -n 60
    return 1
  fi
}
export -f fuzz

# shellcheck disable=SC2016 # The inner shell expands $1.
if [ $# -eq 0 ]; then ./fuzzer; else printf '%s\n' "$@"; fi | xargs -n 1 -P "$jobs" bash -c 'fuzz "$1"' -
