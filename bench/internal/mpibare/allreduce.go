//go:build mpi

// Package mpibare calls MPI directly, as the baseline of a benchmark. Call
// mpi.Init first, and do not use its Comm at the same time. An error ends the job.
package mpibare

/*
// These follow package mpi.
#cgo !openmpi,!mpich,!mpicc pkg-config: mpi
#cgo openmpi pkg-config: ompi-c
#cgo mpich pkg-config: mpich
#cgo openmpi CFLAGS: -DGRADFOLD_OPENMPI
#cgo mpich CFLAGS: -DGRADFOLD_MPICH

#include <mpi.h>

#ifndef OPEN_MPI
#define OPEN_MPI 0
#endif

static void allreduce(float *data, int n) { MPI_Allreduce(MPI_IN_PLACE, data, n, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD); }
static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }
*/
import "C"

// OpenMPI says which library is linked.
const OpenMPI = C.OPEN_MPI != 0

// Allreduce sums data across the job, in place.
func Allreduce(data []float32) { C.allreduce((*C.float)(&data[0]), C.int(len(data))) }

// Barrier waits for all processes.
func Barrier() { C.barrier() }
