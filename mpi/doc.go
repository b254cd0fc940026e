// Package mpi is a grad.Collective on MPI, for training on several machines.
//
// It needs cgo and a build tag. Without the tag the package is empty, and
// nothing else in gradfold needs either.
//
//	go build -tags mpi                # Debian's default MPI (pkg-config mpi)
//	go build -tags mpi,openmpi        # Open MPI (pkg-config ompi-c)
//	go build -tags mpi,mpich          # MPICH (pkg-config mpich)
//	CC=mpicc go build -tags mpi,mpicc # any MPI, through its compiler wrapper
//
// Start the program with the launcher of that same MPI, as in
// "mpirun -n 4 ./program". Each process calls Init, hands the Comm to
// train.Config.Collective or to grad.Accumulator.AllReduce, and ends with Close
// if all went well, or with Abort if not:
//
//	comm, err := mpi.Init()
//	if err != nil {
//		log.Fatal(err)
//	}
//	if err := run(comm); err != nil {
//		log.Print(err)
//		comm.Abort(1)
//	}
//	if err := comm.Close(); err != nil {
//		log.Fatal(err)
//	}
//
// MPI does not report a process that dies: the launcher kills the others. It may
// never report a dead link, so give a job across machines a [Comm.SetTimeout].
// Save checkpoints, and start the job again.
//
// Any goroutine may call any method, and the caller need not lock its thread.
package mpi
