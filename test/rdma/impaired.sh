#!/bin/bash
# Runs a scenario while each link loses, reorders and duplicates 2% of its packets.
# shellcheck source=test/rdma/common.sh
. "$(dirname "$0")/common.sh"
[ -n "${SLUICE_TEST_OWN_LINKS:-}" ] || skip "it impairs the links, which only SLUICE_TEST_OWN_LINKS=1 allows"

links=()
for port in "$near" "$far"; do links+=("$(cat "/sys/class/infiniband/${port%:*}/parent")"); done
trap 'for link in "${links[@]}"; do tc qdisc del dev "$link" root; done; rm -rf "$scratch"' EXIT
# A packet that is reordered skips the delay.
for link in "${links[@]}"; do
  tc qdisc add dev "$link" root netem limit 100000 delay 200us loss 2% reorder 2% duplicate 2%
done
UCX_RC_TIMEOUT=30ms "$@"
for link in "${links[@]}"; do
  tc -s qdisc show dev "$link" | tee statistics
  grep -q 'dropped [1-9]' statistics || fail "$link lost nothing"
done
