//go:build mpi

package bench_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/mpibare"
	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/mpitest"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/mpi"
)

const joinReport = "join: %g ns, bare: %g ns, ratio: %g\n"

// BenchmarkMPIJoin starts a job of two processes, which time AllReduce on a
// 64 MiB window in turns with MPI_Allreduce on one buffer of that size.
func BenchmarkMPIJoin(b *testing.B) {
	launcher := mpitest.MPICH
	if mpibare.OpenMPI {
		launcher = mpitest.OpenMPI
	}
	var join, bare, ratio []float64
	for b.Loop() {
		out, err := launcher.Run(b, 10*time.Minute, 2, strconv.Itoa(*leastRounds))
		require.NoError(b, err, out)
		var j, m, r float64
		_, err = fmt.Sscanf(out[max(0, strings.Index(out, "join: ")):], joinReport, &j, &m, &r)
		require.NoError(b, err, out)
		join, bare, ratio = append(join, j), append(bare, m), append(ratio, r)
	}
	middle := func(xs []float64) float64 { slices.Sort(xs); return xs[len(xs)/2] }
	b.ReportMetric(middle(join), "ns/op")
	b.ReportMetric(middle(bare), "MPI_Allreduce-ns/op")
	b.ReportMetric(middle(ratio), "gradfold/MPI_Allreduce")
}

// A process that BenchmarkMPIJoin has started does its part, and nothing else.
func init() {
	job := mpitest.Job()
	if job == nil {
		return
	}
	// On another goroutine, because this one is locked to its thread until main starts.
	done := make(chan error)
	go func() { done <- timeJoins(job[0]) }()
	if err := <-done; err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

func timeJoins(roundsWanted string) error {
	n, err := strconv.Atoi(roundsWanted)
	if err != nil {
		return err
	}
	comm, err := mpi.Init()
	if err != nil {
		return err
	}
	gradients := workload.Weights[float32](joinSet)
	ps, grads, err := denseWindow(joinSet, gradients)
	if err != nil {
		return err
	}
	acc, err := grad.NewAccumulator(ps, grad.Config{Steps: 1})
	if err != nil {
		return err
	}
	flat, size := mem.Aligned[float32](joinSet.Elements()), len(gradients[0]) // on huge pages, as the window is

	// Each side starts from a buffer that was just written, and both processes start together.
	join := rounds.Work{
		Prepare: func() error {
			defer mpibare.Barrier()
			acc.Reset()
			return acc.Add(1, grads...)
		},
		Call: func() error { return acc.AllReduce(context.Background(), comm) },
	}
	bare := rounds.Func(func() { mpibare.Allreduce(flat) })
	bare.Prepare = func() error {
		for i, g := range gradients {
			copy(flat[i*size:], g)
		}
		mpibare.Barrier()
		return nil
	}
	// A turn of no length is one call, which keeps the processes in step.
	match, err := rounds.Start(0, join, bare)
	for err == nil && match.Rounds() < max(n, 1) {
		err = match.Round()
	}
	if err != nil {
		return err
	}

	acc.Reset()
	if err := errors.Join(acc.SetConfig(grad.Config{Steps: 1, Mode: grad.Sum}), join.Prepare(), join.Call()); err != nil {
		return err
	}
	for i := range gradients {
		if got, _ := acc.Peek(workload.TensorName(i)); !slices.Equal(got, flat[i*size:][:size]) {
			return fmt.Errorf("the two sides disagree on tensor %d", i)
		}
	}
	if comm.Rank() == 0 {
		ours, theirs := match.Series[0], match.Series[1]
		fmt.Printf(joinReport, ours.Time().Median, theirs.Time().Median, ours.Over(theirs).Median)
	}
	return comm.Close()
}
