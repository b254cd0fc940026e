//go:build !mpi

package main

import (
	"os"

	"github.com/gradfold/gradfold/examples/internal/cli"
)

// launch runs the program as one process.
func launch(o options) error {
	ctx, stop := cli.UntilSignal()
	defer stop()
	return run(ctx, o, nil, os.Stdout)
}
