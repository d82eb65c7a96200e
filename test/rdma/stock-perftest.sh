#!/bin/bash
# UCX's own ucx_perftest runs on Sluice.
# usage: stock-perftest.sh TRANSPORT
# shellcheck source=test/rdma/common.sh
. "$(dirname "$0")/common.sh"
[ -x /usr/bin/ucx_perftest ] || skip "UCX's ucx_perftest is not installed (package ucx-utils)"

cat >tests <<'END'
tag_latency -t tag_lat -s 8 -n 200
tag_bandwidth -t tag_bw -s 262144 -n 20
active_messages -t ucp_am_bw -s 4000 -n 200
stream -t stream_lat -s 100 -n 50
put -t ucp_put_bw -s 65536 -n 20
get -t ucp_get -s 65536 -n 20
atomic -t ucp_fadd -s 8 -n 50
END
export UCX_TLS=$1 UCX_PROTO_INFO=y UCX_LOG_FILE=$scratch/log
on_the_wire 200 client_and_server "-w 2 -f" env LD_PRELOAD="$library" /usr/bin/ucx_perftest -b tests
grep " over $1_verbs/" log || fail "Sluice did not make the connections"
