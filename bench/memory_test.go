package bench_test

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
)

func BenchmarkAccumulatorMemory(b *testing.B) {
	for _, set := range []workload.Set{workload.Small, workload.MLP, workload.Large} {
		b.Run(set.Name, func(b *testing.B) {
			ps, err := workload.NewParams(set, workload.Zeros[float32](set))
			require.NoError(b, err)
			batch := workload.Grads(ps, workload.Weights[float32](set))
			var held float64
			for b.Loop() {
				held = accumulatorBytes(b, ps, batch, batch, batch, batch)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(held, "B-held")
			b.ReportMetric(held/float64(4*set.Elements()), "copies")
		})
	}

	// The same rows in two sizes of table tell apart what a row of the table
	// costs and what a row that is touched costs.
	b.Run("table", func(b *testing.B) {
		needMemory(b, 3)
		table := workload.NewTable(workload.TableRows)
		weights := make([]float32, 10*table.Rows*workload.TableWidth)
		bytesWith := func(rows int) float64 {
			var ps grad.Params[float32]
			p, err := ps.Add("table", weights[:rows*workload.TableWidth], rows, workload.TableWidth)
			require.NoError(b, err)
			var window [][]grad.Grad[float32]
			for k, values := range table.Values {
				window = append(window, []grad.Grad[float32]{p.Rows(table.Index[0][k], values)})
			}
			return accumulatorBytes(b, &ps, window...)
		}
		var held, tenfold float64
		for b.Loop() {
			held, tenfold = bytesWith(table.Rows), bytesWith(10*table.Rows)
		}
		forTable := (tenfold - held) / 9
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(held, "B-held")
		b.ReportMetric(forTable/float64(table.Rows), "B/table-row")
		b.ReportMetric((held-forTable)/float64(4*workload.TableWidth*table.Touched(0)), "copies-of-touched-rows")
	})
}

// accumulatorBytes returns the heap that an accumulator holds after a window.
func accumulatorBytes(b *testing.B, ps *grad.Params[float32], window ...[]grad.Grad[float32]) float64 {
	before := liveHeap()
	acc, err := grad.NewAccumulator(ps, grad.Config{Steps: len(window), MaxNorm: workload.MaxNorm})
	require.NoError(b, err)
	for _, batch := range window {
		require.NoError(b, acc.Add(1, batch...))
	}
	_, err = acc.Take()
	require.NoError(b, err)
	after := liveHeap()
	runtime.KeepAlive(acc)
	runtime.KeepAlive(window)
	return after - before
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // what a sync.Pool or a finalizer held goes in the second
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// needMemory skips a benchmark that would not fit. It also hands back what
// earlier ones left, which the runtime would otherwise do during the timing.
func needMemory(b *testing.B, gib int) {
	b.Helper()
	if gib > 1 && (testing.Short() || strconv.IntSize < 64) {
		b.Skipf("needs %d GiB", gib)
	}
	debug.FreeOSMemory()
	info, _ := os.ReadFile("/proc/meminfo") // only Linux says what is free
	_, line, _ := strings.Cut(string(info), "MemAvailable:")
	var kib int
	if _, err := fmt.Sscan(line, &kib); err == nil && kib>>20 < gib {
		b.Skipf("needs %d GiB, and %d are free", gib, kib>>20)
	}
}
