package opt_test

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/opt"
)

// With products and bfloat16 moments, a parameter takes 12 bytes in all.
func ExamplePrecision() {
	var ps grad.Params[float32]
	w, err := ps.Add("w", make([]float32, 2), 2, 1)
	check(err)
	acc, err := grad.NewAccumulator(&ps, grad.Config{Steps: 1, Mode: grad.MeanOfSums})
	check(err)
	x, dy := matrix.Of([]float32{1, -2, 3, -4}, 2, 2), matrix.Of([]float32{1, 1}, 2, 1)

	cfg := opt.DefaultAdamW()
	cfg.Moments = opt.BFloat16
	adamW, err := opt.NewAdamW(&ps, cfg)
	check(err)
	check(acc.Add(2, w.Product(x.T(), dy))) // Add computes it straight into the sum.

	g, err := acc.Take()
	check(err)
	check(adamW.Step(g, 0.1))
	fmt.Printf("%.3f\n", w.Data())
	// Output: [-0.100 0.100]
}
