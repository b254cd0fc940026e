package bench_test

import (
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/internal/kernels"
)

// An idle helper goroutine falls asleep during a backwardPass, and ends during a long one.
const (
	backwardPass     = 2 * time.Millisecond
	longBackwardPass = 60 * time.Millisecond
)

// Both sides are the same job on the same memory, so only the workers differ.
func BenchmarkWorkers(b *testing.B) {
	if runtime.GOMAXPROCS(0) < 2 {
		b.Skip("needs two cores")
	}
	for _, n := range []int{1e3, 1e4, 3e4, 1e5, 3e5, 1e6, 1e7, 1e8} {
		b.Run(strconv.Itoa(n), func(b *testing.B) {
			if n >= 1e8 {
				needMemory(b, 3)
			}
			job := windowOn(b, workload.Uniform("", 1, n), workload.Repeated[float32])
			twoAgainstOne := func(b *testing.B, prepare func() error) {
				with := func(workers int) rounds.Work {
					work := job.On(kernels.Active(), workers)
					work.Prepare = prepare
					return work
				}
				duel{
					subject:  contestant{"two", with(2), n},
					baseline: contestant{"one", with(1), n},
					bytes:    windowBytes,
				}.run(b)
			}
			b.Run("back-to-back", func(b *testing.B) { twoAgainstOne(b, nil) })
			b.Run("paused", func(b *testing.B) { twoAgainstOne(b, compute) })
			b.Run("after-idle", func(b *testing.B) { twoAgainstOne(b, computeFor(longBackwardPass)) })
			b.Run("busy-goroutine", func(b *testing.B) {
				defer inBackground(runtime.GOMAXPROCS(0)-1, func() {})()
				twoAgainstOne(b, nil)
			})
			b.Run("busy-process", func(b *testing.B) {
				startBusyProcess(b)
				twoAgainstOne(b, nil)
			})
		})
	}
}

// computeFor returns a function that keeps the caller's core busy, as a backward pass would.
func computeFor(length time.Duration) func() error {
	return func() error {
		for start := time.Now(); time.Since(start) < length; {
			continue
		}
		return nil
	}
}

var compute = computeFor(backwardPass)
