package bench_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
)

// Each ratio is of the time for one item, among ten times as many and among the
// given number. Work that grows with the square gives 10.
func BenchmarkTenfold(b *testing.B) {
	for _, c := range []struct {
		name  string
		items int
		job   func(b *testing.B, items int) func() error
	}{
		{"add-parameters", 200_000, addShuffledParameters},
		{"first-gradients", 4_000, addFirstGradients},
		{"short-blocks", 200_000, addShortBlocks},
		{"views", 2_000, readThroughViews},
	} {
		b.Run(c.name, func(b *testing.B) {
			needMemory(b, 2)
			duel{
				subject:  contestant{"tenfold", rounds.Work{Call: c.job(b, 10*c.items)}, 10 * c.items},
				baseline: contestant{"base", rounds.Work{Call: c.job(b, c.items)}, c.items},
			}.run(b)
		})
	}
}

// addShuffledParameters builds a set from slices whose addresses do not rise.
func addShuffledParameters(_ *testing.B, n int) func() error {
	data, order, names := make([]float32, n), rand.New(rand.NewPCG(1, 1)).Perm(n), make([]string, n)
	for i := range names {
		names[i] = workload.TensorName(i)
	}
	return func() error {
		var ps grad.Params[float32]
		for i, at := range order {
			if _, err := ps.Add(names[i], data[at:at+1]); err != nil {
				return err
			}
		}
		return nil
	}
}

// tinyTensors returns a set of n vectors of 16 elements, and a gradient for each.
func tinyTensors(b *testing.B, n int) (*grad.Params[float32], []grad.Grad[float32]) {
	set := workload.Uniform("tiny", n, 16)
	ps, err := workload.NewParams(set, workload.Weights[float32](set))
	require.NoError(b, err)
	return ps, workload.Grads(ps, workload.Weights[float32](set))
}

// addFirstGradients gives each tensor its first gradient in an Add of its own.
func addFirstGradients(b *testing.B, n int) func() error {
	ps, grads := tinyTensors(b, n)
	return func() error {
		acc, err := grad.NewAccumulator(ps, grad.Config{Steps: n})
		for i := 0; i < n && err == nil; i++ {
			err = acc.Add(1, grads[i])
		}
		return err
	}
}

// addShortBlocks fills a window block by block, on a size that is no multiple of the width.
func addShortBlocks(b *testing.B, n int) func() error {
	values := []float32{1, 2, 3, 4}
	var ps grad.Params[float32]
	p, err := ps.Add("p", make([]float32, n*len(values)+1))
	require.NoError(b, err)
	grads := make([]grad.Grad[float32], n)
	for i := range grads {
		grads[i] = p.Blocks(len(values), []int{i}, values)
	}
	return windowOf(b, &ps, slices.Collect(slices.Chunk(grads, 1))...)
}

// windowOf returns the job that adds some micro-batches and takes their mean.
func windowOf(b *testing.B, ps *grad.Params[float32], batches ...[]grad.Grad[float32]) func() error {
	acc, err := grad.NewAccumulator(ps, grad.Config{Steps: len(batches)})
	require.NoError(b, err)
	ps.SetWorkers(1)
	return func() error {
		for _, batch := range batches {
			if err := acc.Add(1, batch...); err != nil {
				return err
			}
		}
		_, err := acc.Take()
		return err
	}
}

// readThroughViews has a view of each parameter find its entry in a gradient for all.
func readThroughViews(b *testing.B, n int) func() error {
	ps, grads := tinyTensors(b, n)
	g := grad.NewGradients(ps)
	require.NoError(b, g.Set(grads...))
	views := make([]*grad.Params[float32], n)
	for i := range views {
		views[i] = ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p.Index() == i })
	}
	return func() error {
		for _, view := range views {
			entries, err := g.For(view)
			if err != nil {
				return err
			}
			for range entries {
				continue // Finding the entry is the work.
			}
		}
		return nil
	}
}

// The ratio is of a window of rows at a fixed stride and one of random rows. A
// Fibonacci number is the worst stride for the usual multiplicative hash.
func BenchmarkStridedRows(b *testing.B) {
	const stride = 28_657
	for _, n := range []int{4_000, 40_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			needMemory(b, 5)
			var ps grad.Params[float32]
			table, err := ps.Add("table", make([]float32, n*stride))
			require.NoError(b, err)
			values, random := slices.Repeat([]float32{1}, n), rand.New(rand.NewPCG(1, 1))
			strided, scattered := make([]int, n), make([]int, n)
			for i := range n {
				strided[i], scattered[i] = i*stride, random.IntN(n*stride)
			}
			side := func(name string, index []int) contestant {
				return contestant{name, rounds.Work{Call: windowOf(b, &ps, []grad.Grad[float32]{table.Rows(index, values)})}, n}
			}
			duel{subject: side("strided", strided), baseline: side("random", scattered), bytes: addBytes}.run(b)
		})
	}
}
