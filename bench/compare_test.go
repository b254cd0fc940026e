package bench_test

import (
	"flag"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/internal/kernels"
)

var (
	leastRounds = flag.Int("rounds", 5, "the least number of rounds in a comparison, whatever -benchtime says")
	turnLength  = flag.Duration("turn", 20*time.Millisecond, "how long a side is timed in each round")
)

// contestant is one side of a comparison.
type contestant struct {
	name     string
	side     rounds.Side
	elements int // that a call handles
}

// duel compares the subject, whose costs it reports in full, with a baseline.
// Its ratio is of their times per element, and is named for its two terms.
type duel struct {
	subject, baseline contestant
	bytes             int // that the subject moves for each element

	// speedup makes the ratio baseline/subject, and not subject/baseline.
	speedup bool
}

// run plays one round for each iteration of the benchmark.
func (d duel) run(b *testing.B) {
	b.Helper()
	match, err := rounds.Start(*turnLength, d.subject.side, d.baseline.side)
	require.NoError(b, err)
	for b.Loop() {
		require.NoError(b, match.Round())
	}
	for match.Rounds() < *leastRounds {
		require.NoError(b, match.Round())
	}
	subject, baseline := match.Series[0], match.Series[1]

	perCall := subject.Time().Median
	perElement := perCall / float64(d.subject.elements)
	allocs, allocated := subject.Allocations()
	b.ReportAllocs()
	b.ReportMetric(perCall, "ns/op")
	b.ReportMetric(allocs, "allocs/op")
	b.ReportMetric(allocated, "B/op")
	b.ReportMetric(perElement, "ns/elem")
	b.ReportMetric(float64(d.bytes)/perElement, "GB/s")
	b.ReportMetric(baseline.Time().Median/float64(d.baseline.elements), d.baseline.name+"-ns/elem")

	ratio := subject.Over(baseline).Median * float64(d.baseline.elements) / float64(d.subject.elements)
	unit := d.subject.name + "/" + d.baseline.name
	if d.speedup {
		ratio, unit = 1/ratio, d.baseline.name+"/"+d.subject.name
	}
	b.ReportMetric(ratio, unit)
}

// The bytes that each job moves for one element in float32.
const (
	addBytes    = 4 * workload.AddMoves
	stepBytes   = 4 * workload.StepMoves
	windowBytes = 4 * workload.WindowMoves
)

// oneThread returns a job as a contestant with one worker and the best kernels.
func oneThread[A float32 | float64](name string, job *workload.Job[A], elements int) contestant {
	return contestant{name, job.On(kernels.Active(), 1), elements}
}

// windowOn returns the window job for a set.
func windowOn[A float32 | float64](b *testing.B, set workload.Set, inputs func(workload.Set) workload.Batches[A]) *workload.Job[A] {
	b.Helper()
	job, err := workload.NewWindow(set, inputs(set))
	require.NoError(b, err)
	return job
}
