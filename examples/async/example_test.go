package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// The uses of opt.Delayed that docs/delayed.md shows and the program does not need.
func Example_queue() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	var ps grad.Params[float32]
	w, err := ps.Add("w", []float32{0})
	check(err)
	sgd, err := opt.NewSGD(&ps, opt.SGDConfig{})
	check(err)

	cfg := opt.DefaultDelayed()
	cfg.Compensation = opt.StaleInverse
	delayed, err := opt.NewDelayed(sgd, cfg)
	check(err)

	g := grad.NewGradients(&ps)
	check(g.Set(w.Dense([]float32{8})))
	check(delayed.Add(g, 2)) // two updates old: half the rate
	check(delayed.Add(g, 4)) // four: a quarter
	applied, err := delayed.Apply(1)
	check(err)
	fmt.Println(applied, w.Data()) // 2 [-6]

	dir, err := os.MkdirTemp("", "async")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	check(delayed.Do(func() error {
		return checkpoint.Save(filepath.Join(dir, "run.safetensors"), &ps, delayed)
	}))
	// Output: 2 [-6]
}
