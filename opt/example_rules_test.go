package opt_test

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// Muon takes the matrix and AdamW the bias, at one learning rate.
func ExampleMuon() {
	var ps grad.Params[float32]
	w, err := ps.Add("w", make([]float32, 4), 2, 2)
	check(err)
	b, err := ps.Add("b", make([]float32, 2))
	check(err)

	type param = grad.Param[float32, grad.Dyn]
	matrices := ps.Select(func(p param) bool { return len(p.Shape()) > 1 })
	others := ps.Select(func(p param) bool { return len(p.Shape()) <= 1 })

	cfg := opt.DefaultMuon()
	cfg.AdjustLR = opt.AdjustMatchRMSAdamW // Both rules can then take one learning rate.
	muon, err := opt.NewMuon(matrices, cfg)
	check(err)
	adamW, err := opt.NewAdamW(others, opt.DefaultAdamW())
	check(err)
	optimizer, err := opt.Join(muon, adamW)
	check(err)

	// The gradient is 20 times as large in one direction, but the steps are alike.
	g := grad.NewGradients(&ps)
	check(g.Set(w.Dense([]float32{20, 0, 0, 1}), b.Dense([]float32{1, -1})))
	check(optimizer.Step(g, 1))
	fmt.Printf("%.1f %.1f\n", w.Data(), b.Data())
	// Output: [-0.2 0.0 0.0 -0.2] [-1.0 1.0]
}

// Schedule-free AdamW finds the minimum of (w − 3)² at a constant rate.
func ExampleScheduleFree() {
	weights := []float64{0}
	var ps grad.Params[float64]
	w, err := ps.Add("w", weights)
	check(err)
	evaluate := func() error {
		_, err := fmt.Printf("%.1f\n", weights[0])
		return err
	}

	g := grad.NewGradients(&ps)
	optimizer, err := opt.NewScheduleFree(&ps, opt.DefaultScheduleFree())
	check(err)
	schedule := opt.Warmup(10, opt.Constant(0.3))
	for step := range 500 {
		check(g.Set(w.Dense([]float64{2 * (weights[0] - 3)})))
		check(optimizer.Step(g, schedule(step)))
	}
	check(optimizer.WithAverage(evaluate))
	// Output: 3.0
}
