package modeltest

import (
	"math"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

// These actions give valid gradients that lie in unusual memory, or have unusual sizes.

// feedBack hands a result's own memory to the call that is about to overwrite it.
func (s *scenario[A]) feedBack() {
	if s.oneIn(2) {
		s.set()
		s.step(s.setTo(s.gradsIn(s.direct)))
	} else if g := s.takeAndStep(); g != nil {
		grads, terms := s.gradsIn(g)
		s.ok(s.accumulator.Add(3, grads...))
		s.window.add(3, terms)
	}
}

// setFewRows sets a few rows in any order, and at last the result from before the latest.
func (s *scenario[A]) setFewRows() {
	set := func() (*grad.Gradients[A], gradient) {
		grads, terms := make([]grad.Grad[A], pick(s.random, 1, 2, 3, 8, 9)), make([]term, 9)
		for i := range grads {
			grads[i], terms[i] = s.drawGrad(pick(s.random, s.tensors...), "Rows")
		}
		return s.setTo(grads, terms)
	}
	set()
	grads, terms := s.gradsIn(s.direct)
	s.step(set())
	first, firstTerm := s.drawGrad(s.tensors[0], "Rows") // Its rows go where the old ones lie.
	s.step(s.setTo(append([]grad.Grad[A]{first}, grads...), append(terms, firstTerm)))
}

// outgrow adds a table's new last row, and then a gradient from before it had that row.
func (s *scenario[A]) outgrow() {
	t := pick(s.random, s.tensors...)
	if len(t.shape) == 0 || t.shape[0] == 0 {
		return
	}
	old, oldTerm := s.drawGrad(t, pick(s.random, "Dense", "Product", "Blocks"))
	s.rebind(t)
	row := term{tensor: t, width: t.rowSize(), index: []int{t.shape[0] - 1}, values: s.values(t.rowSize()), size: t.size()}
	s.ok(s.accumulator.Add(3, s.rowsOf(s.handle(t), row)))
	s.window.add(3, []term{row})
	s.ok(s.accumulator.Add(3, old))
	s.window.add(3, []term{oldTerm})
	s.takeIfReady()
}

// gradsIn returns one or two gradients for each entry of g, which lie in its memory.
func (s *scenario[A]) gradsIn(g *grad.Gradients[A]) (grads []grad.Grad[A], terms []term) {
	for e := range must(g.For(s.params)) {
		t, p := s.tensors[e.Param.Index()], e.Param
		m := term{tensor: t, width: e.Width, index: convert[int](e.Index), values: convert[float64](e.Values), size: t.size()}
		for range 1 + s.IntN(2) {
			switch {
			case e.Width == t.rowSize() && len(t.shape) > 0:
				grads, terms = append(grads, p.Rows(e.Index, e.Values)), append(terms, m)
			case e.Width > 0:
				grads, terms = append(grads, p.Blocks(e.Width, e.Index, e.Values)), append(terms, m)
			case len(e.Values) == t.size():
				g := pick(s.random, p.Dense(e.Values), p.ColumnSums(matrix.Of(e.Values, 1, t.size())))
				grads, terms = append(grads, g), append(terms, denseTerm(t, m.values))
			}
		}
	}
	return grads, terms
}

// setParameters makes each parameter its own gradient, which the step then overwrites.
func (s *scenario[A]) setParameters() {
	var tensors []grad.Tensor[A, grad.Dyn]
	want := gradient{}
	for _, t := range s.tensors {
		tensors = append(tensors, must(grad.Wrap(s.handle(t).Data(), t.shape)))
		want.add(s.tensors, 1, []term{denseTerm(t, t.weights)})
	}
	s.ok(grad.SetTensors(s.direct, tensors))
	s.step(s.adjust(s.direct, want), want)
	for t, e := range want {
		if values, _ := s.direct.Values(t.name); s.direct.Scale() == 1 {
			s.checkValues(t, values, e)
		}
	}
}

// maxExp returns the exponent of the largest power of two in A.
func maxExp[A grad.Float]() int {
	if huge := math.MaxFloat64; float64(A(huge)) == huge {
		return 1023
	}
	return 127
}

// extreme sums values near an end of the range in an accumulator of its own, whose
// weight and Scale bring them back. Being powers of two, these change no rounding.
func (s *scenario[A]) extreme() {
	top := maxExp[A]()
	exps := pick(s.random, [2]int{top - 30, 0}, [2]int{50 - top, 0}, [2]int{top - 30, top}, [2]int{50 - top, -top - 2})
	t, weight := pick(s.random, s.tensors...), math.Ldexp(1, exps[1])
	m := denseTerm(t, s.values(t.size()))
	values := make([]A, t.size())
	for i, x := range m.values {
		values[i] = A(math.Ldexp(x, exps[0]))
	}
	acc := must(grad.NewAccumulator(s.params, grad.Config{Steps: 1, Scale: math.Ldexp(1, exps[1]-exps[0])}))
	p := s.handle(t)
	s.ok(acc.Add(weight, pick(s.random, p.Dense(values), p.ColumnSums(matrix.Of(values, 1, len(values)))).Summed()))
	g, want := must(acc.Take()), gradient{}
	want.add(s.tensors, 1, []term{m})
	s.checkGradient(g, want)
	if norm, _ := want.norm(); norm > 2 && exps == [2]int{top - 30, 0} {
		s.ok(g.Rescale(math.Ldexp(1, top))) // No value is above 1, so none overflows, though the norm does.
		require.ErrorIs(s.t, g.Rescale(0x1p30), grad.ErrNonFinite)
		return
	}
	s.step(g, want)
}

func countTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}
