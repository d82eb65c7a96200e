# shellcheck shell=bash disable=SC2034,SC2154 # Variables come from test/rdma/run and go to the scenarios.
# Sourced by each scenario.
set -euo pipefail
# shellcheck source=test/verdicts.sh
. "$(dirname "${BASH_SOURCE[0]}")/../verdicts.sh"

IFS=, read -r near far _ <<<"${SLUICE_TEST_DEVICES// /}"
library=$release/.libs/libucp.so.0
scratch=$(mktemp -d)
# shellcheck disable=SC2046 # There may be several jobs.
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
cd "$scratch"

# Soft-RoCE's own counters include what never leaves the device, so its network interface is asked.
packets_sent() {
  local device=/sys/class/infiniband/${1%:*}
  if [ -f "$device/parent" ]; then
    cat "/sys/class/net/$(cat "$device/parent")/statistics/tx_packets"
  else
    cat "$device/ports/${1#*:}/counters/port_xmit_packets"
  fi
}

# usage: on_the_wire PACKETS COMMAND...    Fails unless the command made both ports send at least so many.
on_the_wire() {
  local least=$1 port sent
  local -A before=(["$near"]=$(packets_sent "$near") ["$far"]=$(packets_sent "$far"))
  shift
  "$@"
  # Traffic within one port is not counted.
  [ "$near" != "$far" ] || return 0
  for port in "$near" "$far"; do
    sent=$(($(packets_sent "$port") - ${before[$port]}))
    echo "$port sent $sent packets"
    [ "$sent" -ge "$least" ] || fail "that is under $least, so the traffic went another way"
  done
}

# usage: client_and_server 'OPTIONS' COMMAND...    Runs a ucx_perftest at each port.
client_and_server() {
  local options server port=$((20000 + RANDOM % 10000))
  read -ra options <<<"$1"
  shift
  UCX_NET_DEVICES=$far "$@" -p $port &
  server=$!
  until [ -n "$(ss -Hltn sport = $port)" ]; do
    kill -0 $server || return
    sleep 0.2
  done
  UCX_NET_DEVICES=$near "$@" -p $port 127.0.0.1 "${options[@]}" && wait $server
}
