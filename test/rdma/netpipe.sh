#!/bin/bash
# NetPIPE checks the content of every message, under Open MPI or MPICH.
# usage: netpipe.sh openmpi|mpich TRANSPORT LARGEST_SIZE
# shellcheck source=test/rdma/common.sh
. "$(dirname "$0")/common.sh"

case $1 in
  openmpi)
    package=netpipe-openmpi program=NPopenmpi
    # Open MPI must choose UCP by itself. Debian's ban on it is lifted, and a Mellanox adapter is not insisted on.
    launch=(mpirun.openmpi --allow-run-as-root --oversubscribe --mca pml ^cm --mca pml_ucx_devices any)
    ;;
  mpich) package=netpipe-mpich2 program=NPmpich2 launch=(mpiexec.mpich -genv MPIR_CVAR_NOLOCAL 1) ;;
esac
command -v "$program" >/dev/null || skip "$program is not installed (package $package)"

rank=(LD_PRELOAD="$library" UCX_TLS="$2,self" UCX_PROTO_INFO=y UCX_LOG_FILE="$scratch/log")
rank+=("$program" -i -n 3 -u "$3" -o figures)
check() {
  "${launch[@]}" -n 1 env UCX_NET_DEVICES="$near" "${rank[@]}" : -n 1 env UCX_NET_DEVICES="$far" "${rank[@]}" 2>&1 |
    tee output
}
on_the_wire 200 check
! grep -qi 'check failed' output || fail "a message was damaged"
[ "$(grep -c 'Integrity check passed' output)" -ge 20 ] || fail "too few sizes were checked"
grep " over $2_verbs/" log || fail "Sluice did not make the connections"
