package bench_test

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/workload"
)

// Assembly cannot be preempted, so one long call would hold up every
// collection. The control is a Go loop, which shows what the machine itself adds.
func BenchmarkCollectorPause(b *testing.B) {
	needMemory(b, 6)
	set := workload.Uniform("", 1, 1<<30/4)
	job := windowOn(b, set, workload.Repeated[float32])
	require.NoError(b, job.Call())
	for _, workers := range []int{1, 2} {
		b.Run("workers="+strconv.Itoa(workers), func(b *testing.B) {
			job.Params.SetWorkers(workers)
			reportPauses(b, job.Call)
		})
	}
	b.Run("control", func(b *testing.B) {
		reportPauses(b, func() error {
			for range 500 {
				_ = compute()
			}
			return nil
		})
	})
}

// reportPauses repeats work while another goroutine keeps starting collections.
func reportPauses(b *testing.B, work func() error) {
	before := pauses()
	stop := inBackground(1, func() {
		time.Sleep(10 * time.Millisecond)
		runtime.GC()
	})
	defer stop()
	for b.Loop() {
		require.NoError(b, work())
	}
	after := pauses()

	var seconds []float64 // each pause, rounded up to the end of its bucket
	for i, count := range after.Counts {
		seconds = append(seconds, slices.Repeat(after.Buckets[i+1:i+2], int(count-before.Counts[i]))...)
	}
	require.NotEmpty(b, seconds, "no collection ran beside the work")
	b.ReportMetric(float64(len(seconds)), "pauses")
	b.ReportMetric(1e3*seconds[len(seconds)/2], "median-ms")
	b.ReportMetric(1e3*seconds[len(seconds)-1], "longest-ms")
}

// pauses includes the time that it takes to stop every goroutine.
func pauses() *metrics.Float64Histogram {
	sample := []metrics.Sample{{Name: "/sched/pauses/total/gc:seconds"}}
	metrics.Read(sample)
	return sample[0].Value.Float64Histogram()
}
