#!/usr/bin/env bash
# Runs examples/digits on three hosts, under each MPI named (default: openmpi and
# mpich). The hosts are network namespaces on this machine, joined by a bridge in a
# fourth and by nothing else, and the job talks over TCP. It checks that
#   - the job ends with the bits of three local processes,
#   - when a link is cut, the program has ended on every host within $ends_within seconds, and
#   - the job then resumes from its checkpoint, to the same bits.
# It needs root, iproute2, and the packages that test.sh lists.
set -euo pipefail

# The launchers call this script in place of ssh, as "cluster-test.sh [-x] HOST COMMAND".
if [ -n "${GRADFOLD_CLUSTER:-}" ]; then
	[ "$1" != -x ] || shift
	host=$1 && shift
	# A host name of its own keeps MPI from taking the hosts for one machine.
	exec ip netns exec "$GRADFOLD_CLUSTER-${host##*.}" unshare --uts sh -c "hostname $host && $*"
fi

self=$(realpath "$0")
cd "$(dirname "$self")/.."
[ "$(id -u)" = 0 ] || { echo "making network namespaces needs root"; exit 1; }

timeout=10 ends_within=30 limit=180 # in seconds; the limit is for any one job
epochs=15
subnet=192.0.2 hosts=192.0.2.1,192.0.2.2,192.0.2.3
cluster=gradfold-$$ work=$(mktemp -d)

processes() { for host in 1 2 3; do ip netns pids "$cluster-$host" 2>/dev/null || true; done; }
training() { processes | xargs -r ps -o comm= -p | grep -x digits >/dev/null; }
end_processes() { processes | xargs -r kill -KILL 2>/dev/null || true; }

clean_up() {
	end_processes
	for name in 1 2 3 switch; do ip netns delete "$cluster-$name" 2>/dev/null || true; done
	rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 1' INT TERM HUP

fail() { echo "FAILED: $*"; tail -n 30 "$work/log"; exit 1; }
switch() { ip -n "$cluster-switch" "$@"; }

ip netns add "$cluster-switch"
switch link add bridge0 up type bridge
for host in 1 2 3; do
	ip netns add "$cluster-$host"
	switch link add "port$host" up master bridge0 type veth peer name eth0 netns "$cluster-$host"
	ip -n "$cluster-$host" address add "$subnet.$host/24" dev eth0
	ip -n "$cluster-$host" link set eth0 up
	ip -n "$cluster-$host" link set lo up
done

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_pml=ob1 TERM=dumb GOMAXPROCS=1 TMPDIR=$work

# digits MPI PLACE DIR runs the job from the first host, and saves to DIR.
digits() {
	local launcher
	case $1,$2 in
	openmpi,local) launcher=(mpirun.openmpi --bind-to none --oversubscribe --mca btl "self,vader") ;;
	openmpi,across) launcher=(mpirun.openmpi --bind-to none -H "$hosts" --mca btl "self,tcp" --mca plm_rsh_agent "$self" --mca plm_rsh_no_tree_spawn 1) ;;
	mpich,local) launcher=(mpiexec.mpich -launcher fork -iface lo -genv UCX_TLS "self,sm") ;;
	mpich,across) launcher=(mpiexec.mpich -hosts "$hosts" -iface eth0 -launcher ssh -launcher-exec "$self" -genv UCX_TLS "self,tcp" -genv UCX_NET_DEVICES eth0) ;;
	esac
	GRADFOLD_CLUSTER=$cluster timeout --foreground -k 5 "$limit" "$self" "$subnet.1" "${launcher[@]}" -n 3 \
		"$work/digits" -epochs "$epochs" -timeout "${timeout}s" -checkpoints "$work/$3" </dev/null >"$work/log" 2>&1 ||
		# MPICH 4.0 can hang in MPI_Finalize over TCP, when the work is done and saved.
		{ [ "$1" = mpich ] && grep 'MPI_Finalize did not return' "$work/log"; }
} 2>/dev/null

newest() { find "$work/$1" -name 'checkpoint-*.safetensors' 2>/dev/null | sort | tail -n 1; }
sent() { ip netns exec "$cluster-3" cat /sys/class/net/eth0/statistics/tx_bytes; }

[ $# -gt 0 ] || set -- openmpi mpich
for mpi; do
	echo "== $mpi"
	env -u GOMAXPROCS go build -tags "mpi,$mpi" -o "$work/digits" ./examples/digits
	digits "$mpi" local "$mpi-local" || fail "three local processes"
	expected=$(newest "$mpi-local")

	before=$(sent)
	digits "$mpi" across "$mpi-across" || fail "three hosts"
	megabytes=$((($(sent) - before) / 1000000))
	[ "$megabytes" -ge 10 ] || fail "the gradients did not cross the network"
	cmp "$expected" "$(newest "$mpi-across")" || fail "three hosts got other bits than three local processes"
	echo "three hosts got the bits of three local processes; the third sent $megabytes MB"

	digits "$mpi" across "$mpi-cut" &
	job=$!
	until [ -n "$(newest "$mpi-cut")" ]; do
		kill -0 "$job" 2>/dev/null || fail "the job ended before its first checkpoint"
		sleep 0.02
	done
	# Packets vanish in the switch, and neither host sees its link go down.
	switch link set port3 nomaster
	cut=$SECONDS
	training || fail "the job was over before its link could be cut"
	while training; do
		[ $((SECONDS - cut)) -lt "$ends_within" ] || fail "still training $ends_within s after the cut"
		sleep 0.1
	done
	echo "with a link cut and a timeout of $timeout s, the program had ended on all hosts after $((SECONDS - cut)) s"
	# A launcher may wait for the daemon that it cannot reach, until TCP gives up.
	sleep 3
	[ -z "$(processes)" ] || echo "the launcher or its daemons were still waiting, and are killed"
	end_processes
	! wait "$job" 2>/dev/null || fail "the job reported success without its link"
	grep -q 'nothing got through' "$work/log" || fail "the job did not say why it ended"

	switch link set port3 master bridge0
	saved=$(basename "$(newest "$mpi-cut")")
	digits "$mpi" across "$mpi-cut" || fail "resuming"
	grep -qi "resum.*$saved" "$work/log" || fail "the job did not resume from $saved"
	cmp "$expected" "$(newest "$mpi-cut")" || fail "the resumed job got other bits"
	echo "the job resumed from $saved, to the same bits"
done
