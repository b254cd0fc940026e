package modeltest

import (
	"math"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
)

// gradient is the model of a window's sum, and of a grad.Gradients.
type gradient map[*tensor]*entry

// entry is one parameter's gradient. It is shorter than a parameter that has grown since.
type entry struct {
	values     []float64
	touched    []bool
	magnitudes []float64 // Each is the sum of the magnitudes of what was added to a value.
	dense      bool      // This says how the library holds it, which matters to Sparse.
}

// add adds the terms that belong to some tensors, times weight unless they are summed.
func (g gradient) add(tensors []*tensor, weight float64, terms []term) {
	for _, m := range terms {
		if len(m.index) == 0 || !slices.Contains(tensors, m.tensor) {
			continue
		}
		if g[m.tensor] == nil {
			g[m.tensor] = &entry{}
		}
		e, factor := g[m.tensor], weight
		if m.summed {
			factor = 1
		}
		e.values, e.touched, e.magnitudes = extended(e.values, m.size), extended(e.touched, m.size), extended(e.magnitudes, m.size)
		for run, index := range m.index {
			start := index * m.width
			for i, x := range m.values[run*m.width:][:min(m.width, m.size-start)] {
				e.values[start+i] += factor * x
				e.magnitudes[start+i] += factor * (math.Abs(x) + m.magnitude)
				e.touched[start+i] = true
			}
		}
	}
}

func (e *entry) clone() *entry {
	return &entry{slices.Clone(e.values), slices.Clone(e.touched), slices.Clone(e.magnitudes), e.dense}
}

func (e *entry) scale(factor float64) *entry {
	for i := range e.values {
		e.values[i] *= factor
		e.magnitudes[i] *= factor
	}
	return e
}

func (g gradient) scale(factor float64) {
	for _, e := range g {
		e.scale(factor)
	}
}

// outgrown reports whether a parameter has grown since its entry was made.
func (g gradient) outgrown() bool {
	for t, e := range g {
		if len(e.values) < t.size() {
			return true
		}
	}
	return false
}

// norm returns the norm, and the magnitude that its rounding error is in proportion to.
func (g gradient) norm() (norm, magnitude float64) {
	for _, e := range g {
		for i, x := range e.values {
			norm += x * x
			magnitude += e.magnitudes[i] * e.magnitudes[i]
		}
	}
	return math.Sqrt(norm), math.Sqrt(magnitude)
}

func (g gradient) clamp(maxValue float64) {
	for _, e := range g {
		for i, x := range e.values {
			if maxValue > 0 && math.Abs(x) > maxValue {
				e.values[i] = math.Copysign(maxValue, x)
			}
		}
	}
}

func (g gradient) clip(maxNorm float64) {
	if norm, _ := g.norm(); maxNorm > 0 && norm > maxNorm {
		g.scale(maxNorm / norm)
	}
}

func (s *scenario[A]) checkNorm(got float64, want gradient) {
	norm, magnitude := want.norm()
	require.True(s.t, s.near(got, norm, magnitude), "the norm is %v, and the model has %v", got, norm)
}

// checkValues compares a whole parameter's gradient with an entry.
func (s *scenario[A]) checkValues(t *tensor, got []A, want *entry) {
	require.Len(s.t, got, t.size())
	for i, x := range got {
		var value, magnitude float64
		if i < len(want.values) {
			value, magnitude = want.values[i], want.magnitudes[i]
		}
		if !s.near(float64(x), value, magnitude) {
			s.t.Fatalf("element %d of the gradient of %v is %v, and the model has %v", i, t, x, value)
		}
	}
}

// checkGradient compares the norm, the values and which elements are touched.
// The model then takes over the library's values.
func (s *scenario[A]) checkGradient(got *grad.Gradients[A], want gradient) {
	s.checkNorm(got.Norm(), want)
	for _, t := range s.tensors {
		values, ok := got.Values(t.name)
		require.Equal(s.t, want[t] != nil, ok, "whether %v has a gradient", t)
		_, hasNorm := got.NormOf(t.name)
		require.Equal(s.t, ok, hasNorm, "whether %v has a norm", t)
		if ok {
			s.checkValues(t, values, want[t])
			want[t].values = convert[float64](values[:len(want[t].values)])
		}
	}
	for e := range must(got.For(s.params)) {
		t := s.tensors[e.Param.Index()]
		touched := make([]bool, len(want[t].touched))
		for offset, values := range e.Runs() {
			for i := range values {
				touched[offset+i] = true
			}
		}
		require.True(s.t, slices.Equal(touched, want[t].touched), "other elements of %v are touched than in the model", t)
		want[t].dense = e.Width == 0
		if want[t].dense {
			want[t].values = want[t].values[:len(e.Values)]
		}
	}
}

// set makes a gradient without the accumulator.
func (s *scenario[A]) set() (*grad.Gradients[A], gradient) {
	s.reclaim()
	grads, terms := s.drawBatch()
	return s.setTo(grads, terms)
}

func (s *scenario[A]) setTo(grads []grad.Grad[A], terms []term) (*grad.Gradients[A], gradient) {
	s.ok(s.direct.Set(grads...))
	want := gradient{}
	want.add(s.tensors, 1, terms)
	return s.adjust(s.direct, want), want
}

// adjust may rescale, clip, copy or encode a gradient, and then checks it.
func (s *scenario[A]) adjust(g *grad.Gradients[A], want gradient) *grad.Gradients[A] {
	switch s.IntN(8) {
	case 0:
		s.note("    Rescale")
		s.ok(g.Rescale(0.3))
		want.scale(0.3)
	case 1:
		s.note("    Clip")
		s.ok(g.Clip(2))
		want.clip(2)
	case 2:
		s.note("    Clone")
		g = g.Clone()
	case 3:
		if s.loads > 0 && want.outgrown() {
			break // A resumed set does not know its earlier sizes, and refuses them in an encoding.
		}
		s.note("    MarshalBinary")
		encoded := must(g.MarshalBinary())
		g = grad.NewGradients(pick(s.random, s.params, s.params.Clone()))
		s.ok(g.UnmarshalBinary(encoded))
	}
	s.checkGradient(g, want)
	return g
}

func (r random) rate() float64 { return pick(r, 0.1, 0.1, 0.03, 0.03, 0.03, 0) }

func (s *scenario[A]) step(g *grad.Gradients[A], want gradient) {
	lr := s.rate()
	s.note("    Step at %v", lr)
	if s.oneIn(4) {
		s.ok(s.optimizer.Check(g, lr))
	}
	s.ok(s.optimizer.Step(g, lr))
	s.tree.step(want, lr)
	s.checkWeights()
}
