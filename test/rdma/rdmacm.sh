#!/bin/bash
# Runs GoogleTest cases whose clients reach their listeners through librdmacm.
# usage: rdmacm.sh FILTER [forced]    With "forced", so do cases that would otherwise use TCP on loopback.
# shellcheck source=test/rdma/common.sh
. "$(dirname "$0")/common.sh"
[ -n "${SLUICE_TEST_ADDRESSES:-}" ] || skip "SLUICE_TEST_ADDRESSES does not give the IP addresses of the two ports"

[ $# -eq 1 ] || export SLUICE_TEST_LOOPBACK=${SLUICE_TEST_ADDRESSES#*,} UCX_SOCKADDR_TLS_PRIORITY=rdmacm
"$(dirname "$0")/cases.sh" "$1" "$release/test/gtest/api_tests"
