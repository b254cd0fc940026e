package workload

import (
	"fmt"
	"slices"
)

// Set is the shapes of a model's parameters.
type Set struct {
	Name   string
	Shapes [][]int
}

// The three standard sets.
var (
	// Small is bound by the cost of a call.
	Small = Uniform("small", 200, 256)

	// MLP is a 784-256-128-100-10 network, which fits the last cache.
	MLP = Set{"mlp", [][]int{{784, 256}, {256}, {256, 128}, {128}, {128, 100}, {100}, {100, 10}, {10}}}

	// Large is bound by memory.
	Large = Uniform("large", 16, 1<<21)
)

// Uniform returns a set of vectors of one size.
func Uniform(name string, tensors, size int) Set {
	return Set{name, slices.Repeat([][]int{{size}}, tensors)}
}

// Sizes returns the number of elements in each tensor.
func (s Set) Sizes() []int {
	sizes := make([]int, len(s.Shapes))
	for i, shape := range s.Shapes {
		sizes[i] = 1
		for _, n := range shape {
			sizes[i] *= n
		}
	}
	return sizes
}

// Elements returns the number of elements in all tensors together.
func (s Set) Elements() int {
	total := 0
	for _, n := range s.Sizes() {
		total += n
	}
	return total
}

// TensorName names the i-th parameter of a set.
func TensorName(i int) string { return fmt.Sprintf("p%d", i) }
