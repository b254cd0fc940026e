// Package grad holds a model's parameters, and turns the gradients of several
// micro-batches into the one gradient that an optimizer applies.
//
// Register the slices that hold your weights in a [Params]. Each gives a
// [Param], a handle that wraps what your backward pass computes as a [Grad]:
// dense, only some rows of a table, or the two factors of a product that is
// computed straight into the sum. An [Accumulator] adds those up, and
// [Accumulator.Take] returns their weighted mean, clipped, as [Gradients] for
// an optimizer of package opt:
//
//	var ps grad.Params[float32]
//	w, _ := ps.Add("w", weights, 784, 10)
//	acc, _ := grad.NewAccumulator(&ps, grad.Config{Steps: 8, MaxNorm: 1})
//	adam, _ := opt.NewAdamW(&ps, opt.DefaultAdamW())
//
//	for batch := range batches {
//		acc.Add(float64(len(batch)), w.Dense(backward(batch)))
//		if acc.Ready() {
//			g, _ := acc.Take()
//			adam.Step(g, 1e-3)
//		}
//	}
//
// Without accumulation, [Gradients.Set] makes a step's gradient directly.
//
// A call that returns an error has changed nothing, unless its comment says
// what it drops. Results have the same bits on every CPU and for any number of
// workers. No type here is safe for concurrent use unless it says so, but
// goroutines may share a sealed Params and each have their own Accumulator or
// Gradients.
package grad

import (
	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/kernels"
)

// Float is an element type: float32, float64, or a type defined as one of them.
type Float interface{ constraints.Float }

// Kernels names the instruction set in use: "avx512", "avx2", "neon" or "go".
// It is the widest that the CPU has, unless the environment variable
// GRADFOLD_KERNELS names a narrower one or the build has the tag purego. A
// value of the variable that is none of these names selects "go".
func Kernels() string { return kernels.Active().String() }
