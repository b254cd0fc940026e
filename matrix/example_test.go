package matrix_test

import (
	"fmt"
	"log"

	"github.com/gradfold/gradfold/matrix"
)

// A linear layer, y = x·W + bias, and the gradient of its input, dy·Wᵀ.
func Example() {
	x := matrix.Of([]float32{1, 2, 3, 4, 5, 6}, 2, 3) // two samples
	w := matrix.Of([]float32{1, 0, 0, 1, 1, 1}, 3, 2)

	y := []float32{10, 20, 10, 20} // the bias, in each row
	if err := matrix.MulAdd(matrix.Of(y, 2, 2), x, w); err != nil {
		log.Fatal(err)
	}
	fmt.Println(y)

	dy, dx := matrix.Of([]float32{1, 0, 0, 2}, 2, 2), make([]float32, 6)
	if err := matrix.Mul(matrix.Of(dx, 2, 3), dy, w.T()); err != nil {
		log.Fatal(err)
	}
	fmt.Println(dx)
	// Output:
	// [14 25 20 31]
	// [1 0 1 0 2 2]
}

// The attention scores of the second of two heads, each two columns wide.
func ExampleStrided() {
	q := []float32{0, 0, 1, 2, 0, 0, 3, 4}
	k := []float32{0, 0, 1, 0, 0, 0, 1, 1}
	scores := make([]float32, 4)
	err := matrix.Mul(matrix.Of(scores, 2, 2), matrix.Strided(q[2:], 2, 2, 4), matrix.Strided(k[2:], 2, 2, 4).T())
	fmt.Println(scores, err)
	// Output: [1 3 3 7] <nil>
}
