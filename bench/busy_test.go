package bench_test

import (
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
)

// inBackground calls f over and over on each of n goroutines, which have all
// started when it returns.
func inBackground(n int, f func()) (stop func()) {
	var stopped atomic.Bool
	var started, done sync.WaitGroup
	started.Add(n)
	done.Add(n)
	for range n {
		go func() {
			defer done.Done()
			started.Done()
			for !stopped.Load() {
				f()
			}
		}()
	}
	started.Wait()
	return func() {
		stopped.Store(true)
		done.Wait()
	}
}

// busyVariable turns the test binary into the busy process.
const busyVariable = "GRADFOLD_BENCH_BUSY"

// The busy process spins until its input closes, so it cannot outlive its parent.
func init() {
	if os.Getenv(busyVariable) == "" {
		return
	}
	inBackground(runtime.NumCPU()-1, func() {})
	_, _ = os.Stdout.WriteString("\n")
	_, _ = io.Copy(io.Discard, os.Stdin)
	os.Exit(0)
}

// startBusyProcess occupies all cores but one until the benchmark ends.
func startBusyProcess(b *testing.B) {
	self, err := os.Executable()
	require.NoError(b, err)
	cmd := exec.Command(self)
	cmd.Env = append(os.Environ(), busyVariable+"=1")
	input, err := cmd.StdinPipe()
	require.NoError(b, err)
	output, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() {
		require.NoError(b, input.Close())
		require.NoError(b, cmd.Wait())
	})
	_, err = output.Read(make([]byte, 1))
	require.NoError(b, err, "the busy process did not start")
}
