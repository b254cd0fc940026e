package bench_test

import (
	"testing"

	"github.com/gradfold/gradfold/bench/internal/workload"
)

// Each ratio is of the window's time per element, and should be near 1.
func BenchmarkFlat(b *testing.B) {
	many := workload.Uniform("20000x256", 20_000, 256)
	for _, c := range []struct {
		name     string
		from, to workload.Set
		gib      int
	}{
		{"tenfold", workload.Large, workload.Uniform("tenfold", 16, 10<<21), 8},
		{"tensors-same-total", workload.Uniform("200x25600", 200, 25_600), many, 1},
		{"small-same-total", workload.Uniform("one", 1, workload.Small.Elements()), workload.Small, 1},
		{"tensors-same-size", workload.Uniform("200x256", 200, 256), many, 1},
	} {
		b.Run(c.name, func(b *testing.B) {
			needMemory(b, c.gib)
			duel{
				subject:  oneThread(c.to.Name, windowOn(b, c.to, workload.Repeated[float32]), c.to.Elements()),
				baseline: oneThread(c.from.Name, windowOn(b, c.from, workload.Repeated[float32]), c.from.Elements()),
				bytes:    windowBytes,
			}.run(b)
		})
	}
}
