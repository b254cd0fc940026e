package opt_test

import (
	"fmt"
	"strings"
	"sync"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// AdamW finds the minimum of (w − 3)².
func ExampleAdam() {
	weights := []float64{0}
	var ps grad.Params[float64]
	w, err := ps.Add("w", weights)
	check(err)

	cfg := opt.DefaultAdamW()
	cfg.WeightDecay = 0
	adam, err := opt.NewAdamW(&ps, cfg)
	check(err)
	schedule := opt.Warmup(10, opt.Cosine(0.3, 0, 190))

	g := grad.NewGradients(&ps)
	for step := range 200 {
		check(g.Set(w.Dense([]float64{2 * (weights[0] - 3)})))
		check(adam.Step(g, schedule(step)))
	}
	fmt.Printf("%.2f\n", weights[0])
	// Output: 3.00
}

// Matrices decay, and biases do not and learn twice as fast.
func ExampleJoin() {
	var ps grad.Params[float32]
	w, err := ps.Add("w", []float32{1}, 1, 1)
	check(err)
	b, err := ps.Add("b", []float32{1})
	check(err)

	type param = grad.Param[float32, grad.Dyn]
	matrices := ps.Select(func(p param) bool { return len(p.Shape()) > 1 })
	biases := ps.Select(func(p param) bool { return len(p.Shape()) <= 1 })

	decaying, err := opt.NewAdamW(matrices, opt.DefaultAdamW())
	check(err)
	plain, err := opt.NewAdam(biases, opt.DefaultAdam())
	check(err)
	faster, err := opt.ScaleLR(plain, 2)
	check(err)
	optimizer, err := opt.Join(decaying, faster)
	check(err)

	g := grad.NewGradients(&ps)
	check(g.Set(w.Dense([]float32{1}), b.Dense([]float32{1})))
	check(optimizer.Step(g, 0.1))
	fmt.Printf("%.3f %.3f\n", w.Data(), b.Data())
	// Output: [0.899] [0.800]
}

// Only the larger half of the rows is applied, and the rest is held back until
// it has added up.
func ExampleSparse() {
	table := make([]float32, 2*2)
	var ps grad.Params[float32]
	_, err := ps.Add("table", table, 2, 2)
	check(err)
	sgd, err := opt.NewSGD(&ps, opt.SGDConfig{})
	check(err)

	cfg := opt.DefaultSparse()
	cfg.KeepTop = 0.5
	sparse, err := opt.NewSparse(sgd, cfg)
	check(err)
	for range 2 {
		check(sparse.Submit(map[string][]float32{"table": {3, 3, 2, 2}}, 1))
		fmt.Println(table)
	}

	stats, _ := sparse.ParamStats("table")
	fmt.Println(stats.Updates, stats.MeanSparsity)
	// Output:
	// [-3 -3 0 0]
	// [-3 -3 -4 -4]
	// 2 0.5
}

// Compressing before sending makes the encoded gradient small.
func ExampleSparseManager() {
	var ps grad.Params[float32]
	w, err := ps.Add("w", make([]float32, 1000*8), 1000, 8)
	check(err)
	manager, err := opt.NewSparseManager(&ps, opt.SparseConfig{KeepTop: 0.01})
	check(err)

	g := grad.NewGradients(&ps)
	check(g.Set(w.Dense(noise[float32](1, 1000*8))))
	kept, err := manager.Compress(g)
	check(err)
	data, err := kept.MarshalBinary()
	check(err)
	fmt.Println(len(data) < 400, manager.Stats().Compression)
	// Output: true 80
}

// Four workers minimise (w − 3)², and none waits for another's gradient.
func ExampleDelayed() {
	weights := []float64{0}
	var ps grad.Params[float64]
	w, err := ps.Add("w", weights)
	check(err)
	sgd, err := opt.NewSGD(&ps, opt.SGDConfig{})
	check(err)
	delayed, err := opt.NewDelayed(sgd, opt.DelayedConfig{MaxDelay: 1000, Capacity: 1, Compensation: opt.StaleInverse})
	check(err)

	var workers sync.WaitGroup
	for range 4 {
		workers.Add(1)
		go func() {
			defer workers.Done()
			var snapshot opt.Snapshot[float64]
			g := grad.NewGradients(&ps)
			for range 250 {
				check(delayed.Pull(&snapshot))
				mine, _ := snapshot.Params().Lookup("w")
				check(g.Set(w.Dense([]float64{2 * (mine.Data()[0] - 3)})))
				check(delayed.Push(&snapshot, g, 0.1))
			}
		}()
	}
	workers.Wait()
	fmt.Printf("%.2f after %d updates\n", weights[0], delayed.Stats().Applied)
	// Output: 3.00 after 1000 updates
}

// The head learns ten times as fast as the body, and only matrices decay.
func ExampleGroups() {
	var ps grad.Params[float32]
	body, err := ps.Add("body.weight", []float32{1}, 1, 1)
	check(err)
	head, err := ps.Add("head.bias", []float32{1})
	check(err)

	optimizer, err := opt.Groups(&ps, func(p grad.Param[float32, grad.Dyn]) opt.Group {
		group := opt.Group{LRFactor: 1}
		if strings.HasPrefix(p.Name(), "body.") {
			group.LRFactor = 0.1
		}
		if len(p.Shape()) > 1 {
			group.WeightDecay = 0.1
		}
		return group
	}, func(view *grad.Params[float32], decay float64) (*opt.Adam[float32], error) {
		cfg := opt.DefaultAdamW()
		cfg.WeightDecay = decay
		return opt.NewAdamW(view, cfg)
	})
	check(err)

	g := grad.NewGradients(&ps)
	check(g.Set(body.Dense([]float32{1}), head.Dense([]float32{1})))
	check(optimizer.Step(g, 0.1))
	fmt.Printf("%.3f %.3f\n", body.Data(), head.Data())
	// Output: [0.989] [0.900]
}

// At this rate the weight jumps from one side of its optimum, 3, to the other. Its
// average is far closer.
func ExampleEMA() {
	weights := []float64{2}
	var ps grad.Params[float64]
	w, err := ps.Add("w", weights)
	check(err)
	inner, err := opt.NewSGD(&ps, opt.SGDConfig{})
	check(err)
	evaluate := func() error {
		_, err := fmt.Printf("%.3f\n", weights[0])
		return err
	}

	ema, err := opt.NewEMA(inner, opt.EMAConfig{Decay: 0.99})
	check(err)

	g := grad.NewGradients(&ps)
	for range 1000 {
		check(g.Set(w.Dense([]float64{2 * (weights[0] - 3)})))
		check(ema.Step(g, 1))
	}
	check(evaluate())
	check(ema.WithAverage(evaluate))
	// Output:
	// 2.000
	// 2.995
}

func ExampleSequence() {
	schedule := opt.Sequence(
		opt.Phase{Steps: 100, Schedule: opt.Linear(0, 3e-4, 100)},
		opt.Phase{Steps: 700, Schedule: opt.Constant(3e-4)},
		opt.Phase{Schedule: opt.Cosine(3e-4, 3e-5, 200)},
	)
	fmt.Printf("%.3g %.3g %.3g %.3g\n", schedule(50), schedule(500), schedule(900), schedule(5000))
	// Output: 0.00015 0.0003 0.000165 3e-05
}

// The second validation in a row without a new best loss halves the rate.
func ExamplePlateau() {
	cfg := opt.DefaultPlateau()
	cfg.Factor, cfg.Patience = 0.5, 1
	plateau, err := opt.NewPlateau(cfg)
	check(err)
	for _, loss := range []float64{3, 2, 2.1, 2.2} {
		plateau.Observe(loss)
		fmt.Println(plateau.Rate(0.1)) // the rate for the steps until the next validation
	}
	// Output:
	// 0.1
	// 0.1
	// 0.1
	// 0.05
}
