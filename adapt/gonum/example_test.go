package gonum_test

import (
	"fmt"
	"log"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/gradfold/gradfold/adapt/gonum"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Least squares: find the weights that turn x into y.
func Example() {
	x := mat.NewDense(3, 2, []float64{1, 0, 0, 1, 1, 1})
	y := mat.NewDense(3, 1, []float64{2, -1, 1})

	var ps grad.Params[float64]
	weights := mat.NewDense(2, 1, nil)
	w, err := gonum.AddMatrix(&ps, "weights", weights)
	check(err)
	sgd, err := opt.NewSGD(&ps, opt.SGDConfig{})
	check(err)

	g := grad.NewGradients(&ps)
	var residual, gradient mat.Dense
	for range 50 {
		residual.Mul(x, weights)
		residual.Sub(&residual, y)
		gradient.Mul(x.T(), &residual)
		check(g.Set(gonum.Matrix(w, &gradient)))
		check(sgd.Step(g, 0.5)) // updates weights
	}
	fmt.Printf("%.3f\n", mat.Formatted(weights.T()))
	// Output: [ 2.000  -1.000]
}

func ExampleBLAS() {
	defer blas64.Use(blas64.Implementation())

	blas64.Use(gonum.BLAS{}) // and blas32.Use(gonum.BLAS{}) for float32

	var product mat.Dense
	a := mat.NewDense(2, 2, []float64{1, 2, 3, 4})
	product.Mul(a, a.T())
	fmt.Println(product.RawMatrix().Data)
	// Output: [5 11 11 25]
}
