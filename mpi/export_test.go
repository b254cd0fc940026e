//go:build mpi

package mpi

var LinkedOpenMPI = linkedOpenMPI

func SetMaxMessage(n int) { maxMessage = n }
