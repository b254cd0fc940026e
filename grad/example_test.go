package grad_test

import (
	"errors"
	"fmt"
	"log"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

// Micro-batches of uneven size give the gradient of the whole batch.
func ExampleAccumulator() {
	var ps grad.Params[float32]
	w, err := ps.Add("w", make([]float32, 1))
	check(err)

	acc, err := grad.NewAccumulator(&ps, grad.Config{Target: 4})
	check(err)
	check(acc.Add(1, w.Dense([]float32{8}))) // the mean over 1 token
	check(acc.Add(3, w.Dense([]float32{4}))) // the mean over 3 tokens
	g, err := acc.Take()
	check(err)
	fmt.Println(g.Values("w")) // 5, where the mean of the two means is 6

	// Output: [5] true
}

// With SkipBatch, a NaN costs one micro-batch instead of the window.
func ExampleNonFinite() {
	var ps grad.Params[float64]
	w, err := ps.Add("w", make([]float64, 1))
	check(err)
	acc, err := grad.NewAccumulator(&ps, grad.Config{Steps: 2, NonFinite: grad.SkipBatch})
	check(err)

	for _, x := range []float64{2, math.NaN(), 6} {
		if err := acc.Add(1, w.Dense([]float64{x})); errors.Is(err, grad.ErrNonFinite) {
			fmt.Println("skipped:", err)
		} else if err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(acc.Peek("w"))
	// Output:
	// skipped: gradient is not finite: "w" has NaN at element 0
	// [4] true
}

// A view freezes what it leaves out.
func ExampleParams() {
	var ps grad.Params[float32]
	backbone, err := ps.Add("backbone", make([]float32, 2))
	check(err)
	head, err := ps.Add("head", make([]float32, 2), 1, 2)
	check(err)

	trained := ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p != backbone })
	g := grad.NewGradients(trained)
	check(g.Set(backbone.Dense([]float32{100, 100}), head.Dense([]float32{3, 4})))
	fmt.Println(trained.Len(), g.Norm())
	// Output: 1 5
}

// An embedding table costs only the rows that a batch touches, and may grow.
func ExampleParam_Rows() {
	var ps grad.Params[float32]
	table, err := ps.Add("table", make([]float32, 3*2), 3, 2)
	check(err)
	acc, err := grad.NewAccumulator(&ps, grad.Config{Steps: 2, Mode: grad.Sum})
	check(err)

	// Rows 2, 0 and 2 again: repeats add up.
	check(acc.Add(3, table.Rows([]int{2, 0, 2}, []float32{1, 1, 5, 5, 2, 2})))

	// A new item arrives, in the middle of the window.
	check(ps.Rebind("table", append(table.Data(), 0.1, -0.1)))
	check(acc.Add(1, table.Rows([]int{3}, []float32{7, 7})))

	fmt.Println(acc.Peek("table"))
	// Output: [5 5 0 0 3 3 7 7] true
}

// Gradients without accumulation, clipped and sent as bytes.
func ExampleGradients() {
	var ps grad.Params[float64]
	w, err := ps.Add("w", make([]float64, 2))
	check(err)
	g := grad.NewGradients(&ps)
	check(g.Set(w.Dense([]float64{6, 8})))
	check(g.Clip(5))
	data, err := g.MarshalBinary()
	check(err)

	received := grad.NewGradients(&ps)
	check(received.UnmarshalBinary(data))
	values, _ := received.Values("w")
	fmt.Println(values, received.UnclippedNorm())
	// Output: [3 4] 10
}

// The rank is part of the type, so a gradient of another rank does not compile.
func ExampleTensor() {
	weights, err := grad.Zeros[float32]([2]int{784, 10})
	check(err)
	var ps grad.Params[float32]
	w, err := grad.Define(&ps, "w", weights)
	check(err)

	transposed, err := grad.Zeros[float32]([2]int{10, 784})
	check(err)
	fmt.Println(grad.NewGradients(&ps).Set(w.Grad(transposed)))
	// Output: shape mismatch: "w" has the shape [784 10], got a gradient of the shape [10 784]
}

func ExampleMicroBatchTrainer() {
	trainer, err := grad.NewMicroBatchTrainer[float32, [1]int](32, 100, grad.Mean)
	check(err)
	for !trainer.ReadyForStep() {
		samples := trainer.NextSize()
		gradient, err := grad.Wrap([]float32{float32(samples)}, [1]int{1}) // your backward pass
		check(err)
		check(trainer.ProcessSized(samples, []grad.Tensor[float32, [1]int]{gradient}))
		fmt.Print(samples, " ")
	}
	gradients, err := trainer.AccumulatedGradients()
	check(err)
	fmt.Printf("%.2f\n", gradients[0].Data())
	// Output: 32 32 32 4 [30.88]
}

// The accumulator computes a layer's weight gradient straight into its sum.
func ExampleParam_Product() {
	var ps grad.Params[float32]
	w, err := ps.Add("w", make([]float32, 2*3), 2, 3)
	check(err)
	bias, err := ps.Add("bias", make([]float32, 3))
	check(err)
	acc, err := grad.NewAccumulator(&ps, grad.Config{Steps: 1, Mode: grad.MeanOfSums})
	check(err)

	// For y = x·W + bias, with a row of x and of dy for each of 2 samples:
	x := matrix.Of([]float32{1, 2, 3, 4}, 2, 2)
	dy := matrix.Of([]float32{1, 0, 2, 1, 2, 0}, 2, 3)
	check(acc.Add(2, w.Product(x.T(), dy), bias.ColumnSums(dy)))

	fmt.Println(acc.Peek("w"))
	fmt.Println(acc.Peek("bias"))
	// Output:
	// [2 3 1 3 4 2] true
	// [1 1 1] true
}

// The window's weight follows the noise of the gradients.
func ExampleAccumulator_NoiseScale() {
	var ps grad.Params[float64]
	w, err := ps.Add("w", make([]float64, 1))
	check(err)

	acc, err := grad.NewAccumulator(&ps, grad.Config{Target: 16, MaxTarget: 1024})
	check(err)
	check(acc.AddAll(
		grad.Batch[float64]{Weight: 8, Grads: []grad.Grad[float64]{w.Dense([]float64{5})}},
		grad.Batch[float64]{Weight: 8, Grads: []grad.Grad[float64]{w.Dense([]float64{3})}},
	))
	_, err = acc.Take()
	check(err)

	if scale, ok := acc.NoiseScale(); ok {
		fmt.Printf("noise scale %.1f, next window %.1f\n", scale, acc.Target())
	}
	// Output: noise scale 20.6, next window 20.6
}
