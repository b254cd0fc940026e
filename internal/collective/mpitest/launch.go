//go:build mpi

// Package mpitest starts MPI jobs for tests, on this machine.
package mpitest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Launcher is a command that starts a job, by its name in Debian.
type Launcher []string

// The launchers keep to loopback and shared memory, and allow more processes than cores.
var (
	OpenMPI = Launcher{"mpirun.openmpi", "--oversubscribe", "--bind-to", "none"}
	MPICH   = Launcher{"mpiexec.mpich", "-launcher", "fork", "-iface", "lo"}
	None    = Launcher{}
)

var environment = []string{
	"OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
	"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_oob_tcp_if_include=lo",
	"UCX_TLS=self,sm",
}

const jobVariable = "GRADFOLD_MPI_JOB"

// Job returns the arguments of Run in a process that Run started, and nil in any other.
func Job() []string {
	if job := os.Getenv(jobVariable); job != "" {
		return strings.Split(job, "\n")
	}
	return nil
}

// Run starts n copies of the test binary, which see job.
func (l Launcher) Run(tb testing.TB, limit time.Duration, n int, job ...string) (string, error) {
	tb.Helper()
	self, err := os.Executable()
	if err != nil {
		tb.Fatal(err)
	}
	return l.RunProgram(tb, limit, n, self, job...)
}

// RunProgram starts n processes, and returns what they printed and how the
// launcher ended. A job that outlasts limit is ended, and fails the test.
func (l Launcher) RunProgram(tb testing.TB, limit time.Duration, n int, program string, job ...string) (string, error) {
	tb.Helper()
	args := []string{program}
	if len(l) > 0 {
		args = append(l[:len(l):len(l)], "-n", strconv.Itoa(n), program)
	}
	ctx, cancel := context.WithTimeout(tb.Context(), limit)
	defer cancel()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = append(append(os.Environ(), environment...), jobVariable+"="+strings.Join(job, "\n"))
	// SIGKILL would leave the launcher's processes behind.
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	out, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		if os.Getenv("GRADFOLD_REQUIRE_ALL") == "1" {
			tb.Fatal(err)
		}
		tb.Skip(err)
	}
	if ctx.Err() != nil {
		tb.Fatalf("%s %q on %d processes hung for %v:\n%s", program, job, n, limit, out)
	}
	return string(out), err
}
