package bench_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/opt"
)

// rowElements is the size of a sparse window's gradients. It counts as the
// size of the dense window too, so that the ratio is of whole windows.
const rowElements = workload.MicroBatches * workload.BatchRows * workload.TableWidth

func BenchmarkTable(b *testing.B) {
	table := workload.NewTable(workload.TableRows)
	// Each value is read once and added to a sum, and each row touched is stepped.
	bytes := addBytes + stepBytes*table.Touched(0)/(workload.MicroBatches*workload.BatchRows)

	b.Run("against-dense", func(b *testing.B) {
		needMemory(b, 4)
		dense, err := workload.NewDenseTableWindow(table)
		require.NoError(b, err)
		duel{
			subject:  oneThread("rows", warmRowWindow(b, table, table.Rows), rowElements),
			baseline: oneThread("dense", dense, rowElements),
			bytes:    bytes,
			speedup:  true,
		}.run(b)
	})

	b.Run("tenfold", func(b *testing.B) {
		needMemory(b, 9)
		duel{
			subject:  oneThread("tenfold", warmRowWindow(b, table, 10*table.Rows), rowElements),
			baseline: oneThread("table", warmRowWindow(b, table, table.Rows), rowElements),
			bytes:    bytes,
		}.run(b)
	})
}

// warmRowWindow returns a sparse job that has been through all its windows.
func warmRowWindow(b *testing.B, table *workload.Table, rows int) *workload.Job[float32] {
	job, err := workload.NewRowWindow(table, rows)
	require.NoError(b, err)
	for range workload.TableWindows {
		require.NoError(b, job.Call())
	}
	return job
}

func BenchmarkSparseWrapper(b *testing.B) {
	needMemory(b, 2)
	table := workload.NewTable(workload.TableRows)
	set := table.Set()
	job, err := workload.NewStep(set, table.MostlyZero(), workload.Adam())
	require.NoError(b, err)
	sparse, err := opt.NewSparse(job.Adam, opt.DefaultSparse())
	require.NoError(b, err)
	job.Params.SetWorkers(1)
	step := rounds.Work{Call: func() error { return sparse.Step(job.Gradients, workload.LearningRate) }}
	duel{
		subject:  contestant{"sparse", step, set.Elements()},
		baseline: oneThread("adam", job, set.Elements()),
		bytes:    4, // the scan
		speedup:  true,
	}.run(b)
}
