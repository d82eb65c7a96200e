#!/bin/bash
# A user who may lock little memory sends 64 MiB. It arrives, or else, under the tiny limit, the error names the limit.
# usage: locked-memory.sh TRANSPORT KIB
# shellcheck source=test/rdma/common.sh
. "$(dirname "$0")/common.sh"

limited=(prlimit "--memlock=$(($2 * 1024))")
# Root becomes nobody, and keeps only the right to read the build wherever that is.
if [ "$(id -u)" -eq 0 ]; then
  limited+=(setpriv --reuid=65534 --regid=65534 --clear-groups --inh-caps=+dac_read_search --ambient-caps=+dac_read_search)
fi
export UCX_TLS=$1 LD_LIBRARY_PATH=$release/.libs
send() {
  client_and_server "-t tag_bw -s 64M -n 1 -w 0 -O 1 -f --verify" "${limited[@]}" "$release/.libs/ucx_perftest"
}
if [ "$2" -ge 8192 ]; then
  on_the_wire 100 send
elif ! send >output 2>&1; then
  grep 'ulimit -l' output || fail "no error names the limit: $(cat output)"
fi
