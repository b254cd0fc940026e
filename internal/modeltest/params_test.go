package modeltest

import (
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
)

// tensor is the model of a parameter.
type tensor struct {
	name    string
	shape   []int
	weights []float64

	// slack is how far beyond rounding some weights may be off after a step, by index.
	slack map[int]float64
	// averageSlack is the largest slack of any weight that has entered a moving average.
	averageSlack float64

	// usualForm is the index of the form that most of its gradients have. The
	// library's fast paths are for calls that resemble the ones before.
	usualForm int
}

func (t *tensor) String() string { return fmt.Sprint(t.name, t.shape) }

func (t *tensor) size() int { return len(t.weights) }

// rowSize returns the elements in one slice along the first axis.
func (t *tensor) rowSize() int { return product(t.shape[min(1, len(t.shape)):]) }

func product(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}

// The sizes at which the library changes its way of working.
var (
	// Vectors and unrolled loops, and the rows that are summed in one round.
	vectorLimits = []int{1, 2, 4, 8, 16, 32, 48, 64, 128, 512}
	// A block of a sum, a call into assembly, and a worker's chunk.
	blockLimits = []int{4096, 8192, 12288, 16384}
	// A pass of this many elements is shared between goroutines.
	sharingLimit = 128 << 10
)

// drawTensors gives most seeds small tensors only, because those are quick to test.
func (s *scenario[A]) drawTensors(seed int) {
	var sizes []int
	for range 1 + s.IntN(pick(s.random, 3, 6, 20)) {
		sizes = append(sizes, pick(s.random, vectorLimits...)+s.IntN(3)-1)
	}
	switch {
	case seed%48 == 13:
		sizes = append(sizes, sharingLimit+pick(s.random, -1, 0, 1, -1000, 9000))
	case seed%4 == 1:
		for range 1 + s.IntN(2) {
			sizes = append(sizes, pick(s.random, blockLimits...)+s.IntN(3)-1)
		}
	}
	s.Shuffle(len(sizes), func(i, j int) { sizes[i], sizes[j] = sizes[j], sizes[i] })
	allDense := s.oneIn(2)
	for i, size := range sizes {
		t := &tensor{name: fmt.Sprint("p", i), shape: s.drawShape(size), slack: map[int]float64{}}
		t.weights = s.values(product(t.shape))
		if !allDense && s.oneIn(2) {
			t.usualForm = s.IntN(len(forms[A]()))
		}
		s.tensors = append(s.tensors, t)
	}
	s.note("parameters: %v", s.tensors)
}

// drawShape returns a shape of that size, or of a little more to fill its last row.
func (r random) drawShape(size int) []int {
	tail := pick(r, nil, nil, nil, []int{1}, []int{3}, []int{16}, []int{33}, []int{2, 4})
	if size == 1 && r.oneIn(2) {
		return []int{}
	}
	return append([]int{(size + product(tail) - 1) / product(tail)}, tail...)
}

func (r random) values(n int) []float64 {
	values := make([]float64, n)
	for i := range values {
		values[i] = r.value()
	}
	return values
}

// subset usually returns all the tensors, and otherwise leaves out some but not all.
func (r random) subset(tensors []*tensor) []*tensor {
	if !r.oneIn(5) {
		return tensors
	}
	kept := pick(r, tensors...)
	return slices.DeleteFunc(slices.Clone(tensors), func(t *tensor) bool { return t != kept && r.oneIn(3) })
}

// allocate returns a copy of each list of values. The copies are either separate
// or views of one flat buffer, in which they may touch and may be misaligned.
func (s *scenario[A]) allocate(lists [][]float64) [][]A {
	copies := make([][]A, len(lists))
	if s.oneIn(2) {
		for i, values := range lists {
			copies[i] = convert[A](values)
		}
		return copies
	}
	gap, total := pick(s.random, 0, 0, 1), 0
	for _, values := range lists {
		total += gap + len(values)
	}
	flat := make([]A, total)
	for i, values := range lists {
		copies[i], flat = flat[gap:gap+len(values)], flat[gap+len(values):]
		copy(copies[i], convert[A](values))
	}
	return copies
}

func (s *scenario[A]) buildParams() *grad.Params[A] {
	var weights [][]float64
	for _, t := range s.tensors {
		weights = append(weights, t.weights)
	}
	ps := new(grad.Params[A])
	for i, data := range s.allocate(weights) {
		must(grad.Define(ps, s.tensors[i].name, must(grad.Wrap(data, s.tensors[i].shape))))
	}
	return ps
}

func (s *scenario[A]) handle(t *tensor) grad.Param[A, grad.Dyn] {
	p, _ := s.params.Lookup(t.name)
	return p
}

// view returns the library's view of some tensors.
func (s *scenario[A]) view(tensors []*tensor) *grad.Params[A] {
	if len(tensors) == len(s.tensors) {
		return s.params
	}
	return s.params.Select(func(p grad.Param[A, grad.Dyn]) bool { return slices.Contains(tensors, s.tensors[p.Index()]) })
}

// rebind moves a parameter to new memory, and usually adds rows.
func (s *scenario[A]) rebind() {
	t := pick(s.random, s.tensors...)
	if len(t.shape) > 0 {
		rows := pick(s.random, 0, 1, 2, 17)
		t.weights = append(t.weights, s.values(rows*t.rowSize())...)
		t.shape[0] += rows
	}
	s.note("    to %v", t)
	s.ok(s.params.Rebind(t.name, convert[A](t.weights)))
}

// checkWeights compares all weights with the model's, which then become the library's.
func (s *scenario[A]) checkWeights() {
	if s.undecidable {
		return
	}
	for _, t := range s.tensors {
		for i, w := range s.handle(t).Data() {
			got, want := float64(w), t.weights[i]
			if !s.near(got, want, 1+math.Abs(want)) && !s.near(got, want, 1+math.Abs(want)+t.slack[i]/s.tolerance) {
				s.t.Fatalf("weight %d of %v is %v, and the model has %v", i, t, got, want)
			}
			t.weights[i] = got
		}
		clear(t.slack)
	}
}
