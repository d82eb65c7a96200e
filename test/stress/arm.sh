#!/bin/bash
# Cross-compiles for 64-bit Arm and runs the unit tests under qemu-user. That shows portability, not memory ordering:
# the emulator keeps its host's, and weak-memory.sh checks that. Run it in a build directory, with SLUICE_TEST_LONG=1.
set -euo pipefail
# shellcheck source=test/verdicts.sh
. "$(dirname "$0")/../verdicts.sh"
source=$(realpath "$(dirname "$0")/../..")
triplet=aarch64-linux-gnu
googletest=/usr/src/googletest

if [ "${SLUICE_TEST_LONG:-}" != 1 ]; then
  skip "the build for Arm takes minutes; SLUICE_TEST_LONG=1 runs it"
fi
for tool in $triplet-g++ qemu-aarch64; do
  if ! command -v "$tool" >/dev/null; then
    skip "$tool is missing; install g++-$triplet and qemu-user"
  fi
done

unset CC CXX MAKEFLAGS
mkdir -p test/stress/arm/googletest
cd test/stress/arm

for library in googletest/src/gtest-all googletest/src/gtest_main googlemock/src/gmock-all; do
  name=$(basename "$library" -all)
  [ -f "googletest/lib$name.a" ] && continue
  $triplet-g++ -std=c++20 -c -I$googletest/googletest -I$googletest/googlemock -o "googletest/$name.o" "$googletest/$library.cc"
  $triplet-ar rcs "googletest/lib$name.a" "googletest/$name.o"
done

[ -f Makefile ] || "$source/configure" --quiet --host=$triplet --enable-unity --enable-werror --disable-lto --without-verbs \
  --without-libsluice CXXFLAGS=-O0 LDFLAGS="-L$PWD/googletest"
make -j"${JOBS:-$(nproc)}" test/gtest/unit_tests

# The emulator has no cross-process copy, shows its host's system calls in /proc, and aborts if the child of a process
# with threads starts one.
unsupported='JointCopy.*:HelpedCopy.*:Shm.ACopyJob*:*.ReadsThePeersMemory*/shm*:SleepingThread.*:TcpDelivery.*BurstOutlives*'
echo "Left out: $unsupported"
qemu-aarch64 -L /usr/$triplet test/gtest/unit_tests --gtest_filter="-$unsupported"
