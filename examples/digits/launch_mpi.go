//go:build mpi

package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"syscall"

	"github.com/gradfold/gradfold/examples/internal/cli"
	"github.com/gradfold/gradfold/mpi"
)

var timeout = flag.Duration("timeout", 0, "end the job when a process has heard nothing from the others for this long (default: never)")

// launch runs the program as one process of an MPI job.
func launch(o options) error {
	// mpirun passes SIGUSR1 on and waits, whereas it follows SIGTERM with a kill.
	ctx, stop := cli.UntilSignal(syscall.SIGUSR1)
	defer stop()
	comm, err := mpi.Init()
	if err != nil {
		return err
	}
	comm.SetTimeout(*timeout)
	err = run(ctx, o, comm, os.Stdout)
	if err != nil && !cli.Stopped(err) {
		// The others may be waiting for this process, and would wait for ever.
		fmt.Fprintf(os.Stderr, "rank %d: %v\n", comm.Rank(), err)
		comm.Abort(1)
	}
	if comm.Rank() != 0 {
		// All stop together. A status from this process could make the launcher
		// kill rank 0 before it has said so.
		err = nil
	}
	return errors.Join(err, comm.Close())
}
