package gorgonia_test

import (
	"fmt"
	"log"

	"gorgonia.org/gorgonia"

	fold "github.com/gradfold/gradfold/adapt/gorgonia"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Find the w that is closest to 1, 2, 3 and 6, showing the graph one number at a time.
func ExampleSolver() {
	g := gorgonia.NewGraph()
	w := gorgonia.NewScalar(g, gorgonia.Float32, gorgonia.WithName("w"), gorgonia.WithValue(float32(0)))
	x := gorgonia.NewScalar(g, gorgonia.Float32, gorgonia.WithName("x"))
	loss := gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Sub(w, x))))
	_, err := gorgonia.Grad(loss, w)
	check(err)
	vm := gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(w))
	model := gorgonia.NodesToValueGrads(gorgonia.Nodes{w})

	// In place of: solver := gorgonia.NewAdamSolver(gorgonia.WithLearnRate(0.1))
	solver := fold.NewSolver(opt.NewAdam[float32], opt.DefaultAdam(), opt.Constant(0.1), grad.Config{Steps: 4, MaxNorm: 1})

	for range 200 {
		for _, sample := range []float32{1, 2, 3, 6} {
			check(gorgonia.Let(x, sample))
			check(vm.RunAll())
			check(solver.Step(model))
			vm.Reset()
		}
	}
	check(solver.Flush())
	check(vm.Close())
	fmt.Printf("%.2f\n", w.Value().Data())
	// Output: 3.00
}
