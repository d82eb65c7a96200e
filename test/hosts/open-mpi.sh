#!/bin/bash
# An Open MPI job with two ranks on each of two hosts uses shared memory within a host and TCP between them.
# The hosts are network namespaces, which mpirun enters in place of ssh.
# shellcheck disable=SC2154 # Variables come from "make check".
set -euo pipefail
# shellcheck source=test/verdicts.sh
. "$(dirname "$0")/../verdicts.sh"
PATH=$PATH:/usr/sbin:/sbin

if [ "${1:-}" != inside ]; then
  [ -z "$SANITIZER_FLAGS" ] || skip "a library built with a sanitizer cannot be preloaded into Open MPI"
  command -v mpicc.openmpi >/dev/null || skip "Open MPI is not installed (package libopenmpi-dev)"
  command -v ip >/dev/null || skip "ip is not installed (package iproute2)"
  isolate=(unshare --net --uts --pid --fork --kill-child --mount-proc)
  [ "$(id -u)" -eq 0 ] || isolate+=(--map-root-user)
  "${isolate[@]}" ip link add probe type veth 2>/dev/null || skip "cannot make network namespaces"
  exec "${isolate[@]}" "$0" inside
fi

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export HOME=$scratch
unset "${!UCX_@}"
mpicc.openmpi -O1 -o ranks "$abs_top_srcdir/test/hosts/mpi_ranks.c"

# The second host lasts as long as this process, which ends with the script's namespace of processes.
mkfifo ready
unshare --net --uts sh -c 'hostname second && echo >ready && exec sleep infinity' &
second=(nsenter --target $! --net --uts)
read -r <ready
hostname first
ip link add eth0 type veth peer name eth0 netns $!
# shellcheck disable=SC2016 # The inner shell expands $1.
set_up='ip link set lo up && ip address add "$1/24" dev eth0 && ip link set eth0 up'
sh -c "$set_up" - 10.0.0.1
"${second[@]}" sh -c "$set_up" - 10.0.0.2
printf '#!/bin/sh\nshift\nexec %s sh -c "$*"\n' "${second[*]}" >enter
chmod +x enter

mpirun.openmpi --allow-run-as-root --host 10.0.0.1:2,10.0.0.2:2 --bind-to none \
  --mca plm_rsh_agent "$scratch/enter" --mca mpi_yield_when_idle 1 --mca coll ^sm,han \
  --mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any \
  -x LD_PRELOAD="$abs_top_builddir/.libs/libucp.so.0" -x UCX_PROTO_INFO=y -x UCX_LOG_FILE="$scratch/log.%p" ./ranks

# Each rank logs one line for each of its lanes.
logs=(log.*)
cat "${logs[@]}"
[ ${#logs[@]} -eq 4 ]
for log in "${logs[@]}"; do
  [ "$(grep -c ' over shm/' "$log")" -eq 1 ]
  [ "$(grep -c ' over tcp/' "$log")" -eq 2 ]
done
