//go:build mpi

package mpi_test

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/collective/mpitest"
	"github.com/gradfold/gradfold/mpi"
)

// process is one rank of a job that a test has started. It stands in for a
// testing.T, and a failed requirement aborts the job with exitFailed.
type process struct {
	*mpi.Comm
	args []string
}

const (
	exitFailed  = 9
	exitAborted = 7
	limit       = time.Minute
)

func (p process) Errorf(format string, args ...any) {
	fmt.Printf("rank %d FAILED: %s\n", p.Rank(), fmt.Sprintf(format, args...))
}

func (p process) FailNow() { p.Abort(exitFailed) }

// job is a program for every rank. It is closed for them if they return.
type job string

var programs = map[job]func(process){}

func define(name job, program func(process)) job {
	programs[name] = program
	return name
}

func TestMain(m *testing.M) {
	args := mpitest.Job()
	if args == nil {
		os.Exit(m.Run())
	}
	if args[0] == "example" {
		ExampleComm()
		return
	}
	comm, err := mpi.Init()
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	p := process{comm, args[1:]}
	programs[job(args[0])](p)
	require.NoError(p, comm.Close())
	fmt.Printf("rank %d of %d closed\n", p.Rank(), p.Size())
}

func launchers() (own, other mpitest.Launcher) {
	if mpi.LinkedOpenMPI() {
		return mpitest.OpenMPI, mpitest.MPICH
	}
	return mpitest.MPICH, mpitest.OpenMPI
}

func (j job) run(t *testing.T, n int, args ...string) (string, error) {
	t.Helper()
	own, _ := launchers()
	return own.Run(t, limit, n, append([]string{string(j)}, args...)...)
}

func (j job) succeeds(t *testing.T, n int, args ...string) string {
	t.Helper()
	out, err := j.run(t, n, args...)
	require.NoError(t, err, out)
	for rank := range n {
		require.Contains(t, out, fmt.Sprintf("rank %d of %d closed", rank, n))
	}
	return out
}

func (j job) fails(t *testing.T, n int, args ...string) (out string, status int) {
	t.Helper()
	out, err := j.run(t, n, args...)
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit, out)
	require.NotContains(t, out, "FAILED")
	return out, exit.ExitCode()
}

func eachSize(t *testing.T, test func(t *testing.T, n int)) {
	for n := 2; n <= 4; n++ {
		t.Run(fmt.Sprint(n, " processes"), func(t *testing.T) { test(t, n) })
	}
}

func TestTheExampleRunsAsAJob(t *testing.T) {
	out, err := job("example").run(t, 3)
	require.NoError(t, err, out)
	require.Contains(t, out, "the mean is 3.000")
}
