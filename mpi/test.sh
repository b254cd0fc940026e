#!/bin/sh
# Runs real jobs of 2, 3 and 4 processes on this machine, under Open MPI and then
# MPICH. Arguments go to "go test". On Debian it needs:
#   apt-get install pkg-config libopenmpi-dev openmpi-bin libmpich-dev mpich
set -eu
cd "$(dirname "$0")/.."
export GRADFOLD_REQUIRE_ALL=1
for mpi in openmpi mpich; do
	echo "== $mpi"
	go test -tags "mpi,$mpi" -count=1 -timeout 5m "$@" ./mpi
done
