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

	// usualForms names the forms of its gradients in most micro-batches. The
	// library's fast paths are for calls that resemble the ones before.
	usualForms []string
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
	kept, share := pick(r, tensors...), 0.67
	if len(tensors) > 50 && r.oneIn(2) {
		share = 0.02
	}
	return slices.DeleteFunc(slices.Clone(tensors), func(t *tensor) bool { return t != kept && r.Float64() >= share })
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
func (s *scenario[A]) rebind(t *tensor) {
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
