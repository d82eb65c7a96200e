#!/bin/bash
# Runs GoogleTest cases between the real devices.
# usage: cases.sh FILTER [WRAPPER...] PROGRAM
# shellcheck source=test/rdma/common.sh
. "$(dirname "$0")/common.sh"

filter=$1
shift
# The programs are linked to the test device, which the real library must come before.
on_the_wire 5 env LD_PRELOAD=libibverbs.so.1 GTEST_FILTER="$filter" "$@"
