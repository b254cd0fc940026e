package opt_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/mem/memtest"
	"github.com/gradfold/gradfold/opt"
)

func TestTheMomentsOfATableTakeMemoryOnlyWhereItIsTouched(t *testing.T) {
	if testing.Short() {
		t.Skip("emulators and the race detector have memory of their own")
	}
	const rows, width, touched = 1 << 20, 16, 100
	index := make([]int, touched)
	for i := range index {
		index[i] = i * (rows / touched)
	}
	for _, moments := range []opt.Precision{opt.FullPrecision, opt.BFloat16} {
		ps, w := single(make([]float32, rows*width), rows, width)
		g := gradients(ps, w.Rows(index, noise[float32](1, touched*width)))
		check(plainSGD(ps).Step(g, 0.1)) // This makes the weights' pages resident.
		before := memtest.Resident(t)
		adam := must(opt.NewAdam(ps, opt.AdamConfig{Beta1: 0.9, Beta2: 0.9, Eps: 1e-8, Moments: moments}))
		for range 500 { // Steps on the same rows must not count as more of the table.
			check(adam.Step(g, 0.1))
		}
		assert.Less(t, memtest.Resident(t)-before, int64(16<<20), "%v moments, which are 64 MiB or more in all", moments)
		runtime.KeepAlive(adam)
	}
}

func TestJoiningManyRulesTakesLinearMemory(t *testing.T) {
	bytesFor := func(rules int) float64 {
		ps, parts := new(grad.Params[float32]), make([]opt.Optimizer[float32], rules)
		for i := range rules {
			must(ps.Add(fmt.Sprint(i), make([]float32, 1)))
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		for i := range parts {
			view := ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p.Index() == i })
			parts[i] = must(opt.NewAdam(view, opt.DefaultAdam()))
		}
		must(opt.Join(parts...))
		runtime.ReadMemStats(&after)
		return float64(after.TotalAlloc - before.TotalAlloc)
	}
	assert.Less(t, bytesFor(1000)/bytesFor(100), 15.0)
}
