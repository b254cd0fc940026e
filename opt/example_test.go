package opt_test

import (
	"fmt"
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
