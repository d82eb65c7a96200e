#!/bin/bash
# The C++ interface, RPC and groups over RC and over UD, with no other transport to fall back on.
# shellcheck disable=SC2154 # Variables come from "make check".
set -euo pipefail

# The test device joins only the workers of one process.
filter='Each/Api.*:Each/Rpc.*:Each/Groups.*/coordinator'
filter+='-*Killed*:*Stopped*:*FailsFast*:*InFlight*:*DiesOr*:*SleepsWhen*:*Expel*'
if [ "${SLUICE_TEST_LONG:-}" != 1 ]; then
  filter='*Api.RunsServers*:*Api.AccessesRemote*:*Rpc.*Bulk*:*Rpc.RunsAContext*:*Rpc.*RacingThreads*'
  filter+=':*Groups.ConnectEveryPair*/coordinator:*Groups.Hold*/coordinator'
fi

report=$(mktemp)
trap 'cat "$report"; rm "$report"' EXIT
for transport in ud rc; do
  SLUICE_TEST_TLS=$transport TEST_VERBS=devices=1,report=1 \
    LD_PRELOAD=$abs_top_builddir/test/gtest/ib/.libs/libtest_verbs.so \
    "$abs_top_builddir/test/sluice/sluice_tests" --gtest_filter="$filter" 2>>"$report"
done
# Megabytes of bulk arguments went each way without the client's processor.
grep -Eq 'read_bytes [0-9]{7,} written_bytes [0-9]{7,}' "$report"
