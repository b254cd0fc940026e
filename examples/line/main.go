// Line fits y = 2x + 1 from micro-batches of uneven size.
package main

import (
	"fmt"
	"log"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func main() {
	weights := []float32{0, 0} // slope and intercept; gradfold updates them in place
	var ps grad.Params[float32]
	w, err := ps.Add("w", weights)
	check(err)
	acc, err := grad.NewAccumulator(&ps, grad.Config{Steps: 2, MaxNorm: 1})
	check(err)
	adam, err := opt.NewAdamW(&ps, opt.DefaultAdamW())
	check(err)
	rate := opt.Cosine(0.1, 0, 300)

	for step := range 300 {
		for _, xs := range [][]float32{{-1, 0, 1}, {2}} {
			mean := make([]float32, 2) // the backward pass is yours
			for _, x := range xs {
				miss := (weights[0]*x + weights[1] - (2*x + 1)) / float32(len(xs))
				mean[0], mean[1] = mean[0]+miss*x, mean[1]+miss
			}
			check(acc.Add(float64(len(xs)), w.Dense(mean)))
		}
		g, err := acc.Take() // the mean over all four samples, clipped
		check(err)
		check(adam.Step(g, rate(step)))
	}
	fmt.Printf("y = %.2fx + %.2f\n", weights[0], weights[1])
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
