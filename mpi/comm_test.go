//go:build mpi

package mpi_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/collective/mpitest"
	"github.com/gradfold/gradfold/mpi"
)

func message(from, to, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(from), byte(to)}).Read(data)
	return data
}

// exchange sends size(from, to) bytes between all pairs, and checks what came.
func (p process) exchange(ctx context.Context, size func(from, to int) int) error {
	send, recv := make([][]byte, p.Size()), make([][]byte, p.Size())
	for r := range send {
		send[r], recv[r] = message(p.Rank(), r, size(p.Rank(), r)), make([]byte, size(r, p.Rank()))
	}
	if err := p.Exchange(ctx, send, recv); err != nil {
		return err
	}
	for r, got := range recv {
		require.True(p, r == p.Rank() || bytes.Equal(message(r, p.Rank(), len(got)), got), "%d bytes from rank %d", len(got), r)
	}
	return nil
}

func always(size int) func(int, int) int { return func(int, int) int { return size } }

var exchanges = define("exchanges", func(p process) {
	ctx := context.Background()
	for _, unit := range []int{0, 1, 5000, 400_000} {
		// Each from another thread, with the collector running.
		done := make(chan error)
		go func() {
			runtime.LockOSThread()
			done <- p.exchange(ctx, func(from, to int) int { return (from + 2*to) % 4 * unit })
		}()
		runtime.GC()
		require.NoError(p, <-done)
	}

	none := make([][]byte, p.Size())
	require.ErrorContains(p, p.Exchange(ctx, none[1:], none), "entries to send")
	require.ErrorContains(p, p.Exchange(nil, none, none), "context is nil") //nolint:staticcheck // That is the test.
	_, err := mpi.Init()
	require.ErrorContains(p, err, "started before")

	p.SetMessageSize(1000)
	for _, size := range []int{999, 1000, 1001, 3000, 3500} {
		require.NoError(p, p.exchange(ctx, always(size)))
	}

	require.NoError(p, p.Close())
	require.ErrorContains(p, p.Exchange(ctx, none, none), "closed")
})

func TestBytesOfAnySizeArriveFromAnyThread(t *testing.T) {
	eachSize(t, func(t *testing.T, n int) { exchanges.succeeds(t, n) })
}

func TestWithoutALauncherItIsAJobOfOne(t *testing.T) {
	out, err := mpitest.None.Run(t, limit, 1, string(exchanges))
	require.NoError(t, err, out)
	assert.Contains(t, out, "rank 0 of 1 closed")
}

// These are the variables of a shell that "srun -n 2 --pty" starts.
func TestInAnInteractiveSlurmShellItIsAJobOfOne(t *testing.T) {
	for name, value := range map[string]string{
		"JOBID": "1", "NODELIST": "localhost", "STEP_ID": "0", "STEP_NUM_TASKS": "2", "PROCID": "0", "PTY_PORT": "4000", "TASK_PID": "1",
		"TASKS_PER_NODE": "2",
	} {
		t.Setenv("SLURM_"+name, value)
	}
	out, err := mpitest.None.Run(t, limit, 1, string(exchanges))
	require.NoError(t, err, out)
	assert.Contains(t, out, "rank 0 of 1 closed")
}

func TestTheOtherLauncherIsRefused(t *testing.T) {
	_, other := launchers()
	out, err := other.Run(t, limit, 2, string(exchanges))
	assert.Error(t, err)
	assert.Contains(t, out, "but was started by the launcher of")
}

func TestTheOtherLauncherMayStartOneProcess(t *testing.T) {
	_, other := launchers()
	out, err := other.Run(t, limit, 1, string(exchanges))
	require.NoError(t, err, out)
	assert.Contains(t, out, "rank 0 of 1 closed")
}

// An MPICH that was built on PMIx is joined by Open MPI's launcher. Here the
// program's own launcher joins it, under the variables of the other.
func TestAnyLauncherThatJoinsTheProcessesIsAccepted(t *testing.T) {
	disguise := "-u MPI_LOCALNRANKS OMPI_COMM_WORLD_SIZE=2"
	if mpi.LinkedOpenMPI() {
		disguise = "-u OMPI_COMM_WORLD_SIZE MPI_LOCALNRANKS=2"
	}
	self, err := os.Executable()
	require.NoError(t, err)
	script := filepath.Join(t.TempDir(), "disguised")
	require.NoError(t, os.WriteFile(script, fmt.Appendf(nil, "#!/bin/sh\nexec env %s '%s'\n", disguise, self), 0o755))
	own, _ := launchers()
	out, err := own.RunProgram(t, limit, 2, script, string(exchanges))
	require.NoError(t, err, out)
	assert.Contains(t, out, "rank 1 of 2 closed")
}

// Rank 0 gives up on a message that is too long to be sent eagerly, and clears its
// slice. Rank 1 then receives the message, and finds zeros if MPI held that slice.
var abandoned = define("abandoned", func(p process) {
	const size = 500_000
	cleared, none := p.args[0], make([][]byte, 2)
	if p.Rank() == 0 {
		data := message(0, 1, size)
		p.SetTimeout(20 * time.Millisecond)
		require.Error(p, p.Exchange(context.Background(), [][]byte{nil, data}, none))
		clear(data)
		require.NoError(p, os.WriteFile(cleared, nil, 0o600))
		for range time.Tick(time.Millisecond) {
			p.Work()
		}
	}
	require.Eventually(p, func() bool { _, err := os.Stat(cleared); return err == nil }, limit, time.Millisecond)
	got := make([]byte, size)
	require.NoError(p, p.Exchange(context.Background(), none, [][]byte{got, nil}))
	require.True(p, bytes.Equal(message(0, 1, size), got))
	p.Abort(exitAborted)
})

func TestMPINeverHoldsTheCallersMemory(t *testing.T) {
	out, status := abandoned.fails(t, 2, filepath.Join(t.TempDir(), "cleared"))
	assert.Equal(t, exitAborted, status, out)
}

var silentPeer = define("silent peer", func(p process) {
	p.SetTimeout(limit)
	require.NoError(p, p.exchange(context.Background(), always(1)))
	if p.Rank() == 1 {
		time.Sleep(2 * limit)
	}
	p.SetTimeout(50 * time.Millisecond)
	began := time.Now()
	err := p.exchange(context.Background(), always(1))
	require.ErrorIs(p, err, os.ErrDeadlineExceeded)
	require.ErrorContains(p, err, "rank 0 waited for rank 1, and nothing got through for 50ms")
	require.GreaterOrEqual(p, time.Since(began), 50*time.Millisecond)
	p.Abort(exitAborted)
})

func TestATimeoutEndsTheWaitForASilentPeer(t *testing.T) {
	out, status := silentPeer.fails(t, 2)
	assert.Equal(t, exitAborted, status, out)
}

var goSignals = define("signals", func(p process) {
	var missing *process
	require.Panics(p, func() { fmt.Println(missing.args) })
	for _, s := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGUSR1} {
		caught := make(chan os.Signal, 1)
		signal.Notify(caught, s)
		require.NoError(p, syscall.Kill(os.Getpid(), s))
		<-caught
		signal.Stop(caught)
	}
})

func TestPanicsAndSignalsStayWithGo(t *testing.T) { goSignals.succeeds(t, 2) }

var deadline = define("deadline", func(p process) {
	if p.Rank() == 1 {
		time.Sleep(2 * limit)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(p, p.exchange(ctx, always(1<<20)), context.DeadlineExceeded)
	runtime.GC()
	require.ErrorContains(p, p.exchange(context.Background(), always(1)), "the job is broken")
	require.ErrorContains(p, p.Close(), "the job is broken")
	p.Abort(exitAborted)
})

func TestAContextEndsAWaitAndAbortEndsTheJob(t *testing.T) {
	out, status := deadline.fails(t, 2)
	assert.Equal(t, exitAborted, status, out)
}

var abortWhileWaiting = define("abort", func(p process) {
	if p.Rank() == 1 {
		time.Sleep(2 * limit)
	}
	time.AfterFunc(20*time.Millisecond, func() { p.Abort(exitAborted) })
	require.Fail(p, "Exchange returned", "%v", p.exchange(context.Background(), always(1)))
})

func TestAbortWorksWhileAnotherGoroutineWaits(t *testing.T) {
	out, status := abortWhileWaiting.fails(t, 2)
	assert.Equal(t, exitAborted, status, out)
}

// In these jobs every rank fails, and the one in args[0] says how and ends the job.
func (p process) report(err error) {
	if fmt.Sprint(p.Rank()) != p.args[0] {
		time.Sleep(2 * limit)
	}
	fmt.Println(err)
	os.Exit(1)
}

var earlyClose = define("early close", func(p process) {
	if p.Rank() == 0 {
		p.report(p.Close())
	}
	p.report(p.exchange(context.Background(), always(1<<20)))
})

func TestClosingWhileAPeerExchangesIsAnErrorOnBoth(t *testing.T) {
	out, _ := earlyClose.fails(t, 2, "0")
	assert.Contains(t, out, "rank 0 with rank 1: it is still exchanging")
	out, _ = earlyClose.fails(t, 2, "1")
	assert.Contains(t, out, "rank 1 with rank 0: it has called Close")
}

var wrongLength = define("wrong length", func(p process) {
	p.report(p.exchange(context.Background(), always(100_000*(p.Rank()+1))))
})

func TestAMessageThatIsTooLongIsAnError(t *testing.T) {
	out, _ := wrongLength.fails(t, 2, "0")
	assert.Contains(t, out, "it sent 200000 bytes, expected 100000")
}

func TestNilAndZeroCommsAreErrors(t *testing.T) {
	for _, c := range []*mpi.Comm{nil, {}} {
		c.SetTimeout(time.Second)
		assert.Zero(t, c.Rank())
		assert.Zero(t, c.Size())
		assert.ErrorContains(t, c.Exchange(t.Context(), nil, nil), "did not come from Init")
		assert.ErrorContains(t, c.Close(), "did not come from Init")
	}
}
