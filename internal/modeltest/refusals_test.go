package modeltest

import (
	"math"
	"path/filepath"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
)

// refusal is a call that must fail and change nothing.
type refusal struct {
	name string
	want error
	call func() error
}

// refusals puts each bad gradient last, so that the good ones before it have to be undone.
func (s *scenario[A]) refusals() []refusal {
	t := pick(s.random, s.window.tensors...)
	p := s.handle(t)
	after := func(bad ...grad.Grad[A]) []grad.Grad[A] {
		grads, _ := s.drawBatch()
		return append(grads, bad...)
	}
	return []refusal{
		{"a long gradient", grad.ErrShape, func() error { return s.accumulator.Add(1, after(p.Dense(make([]A, t.size()+1)))...) }},
		{"a block out of range", grad.ErrShape, func() error { return s.accumulator.Add(1, after(p.Blocks(1, []int{t.size()}, []A{1}))...) }},
		{"an unknown name", grad.ErrParam, func() error { return s.accumulator.Add(1, after(grad.Named("unknown", []A{1}))...) }},
		{"a zero Grad", grad.ErrParam, func() error { return s.accumulator.Add(1, after(grad.Grad[A]{})...) }},
		{"a negative weight", grad.ErrConfig, func() error { return s.accumulator.Add(-1, after()...) }},
		{"a product that does not fit", grad.ErrShape, func() error {
			return s.accumulator.Add(1, after(p.Product(matrix.Of(make([]A, t.size()+1), t.size()+1, 1), matrix.Of([]A{1}, 1, 1)))...)
		}},
		{"an index that would wrap around", grad.ErrShape, func() error {
			return s.accumulator.Add(1, after(grad.RowsOf(p, []uint64{1 << 63}, make([]A, t.rowSize())))...)
		}},
		{"AddAll with a bad last batch", grad.ErrParam, func() error {
			return s.accumulator.AddAll(grad.Batch[A]{Weight: 1, Grads: after()}, grad.Batch[A]{Weight: 100, Grads: after(grad.Grad[A]{})})
		}},
		{"an empty Config", grad.ErrConfig, func() error { return s.accumulator.SetConfig(grad.Config{}) }},
		{"Set of a long gradient", grad.ErrShape, func() error { return s.direct.Set(after(p.Dense(make([]A, t.size()+1)))...) }},
		{"Set of a row out of range", grad.ErrShape, func() error { return s.direct.Set(p.Rows([]int{t.size()}, make([]A, t.rowSize()))) }},
		{"a bad rate", grad.ErrConfig, func() error {
			g, _ := s.set()
			return s.optimizer.Step(g, pick(s.random, -1, math.NaN(), math.Inf(1)))
		}},
		{"expired gradients", grad.ErrExpired, func() error {
			other := must(grad.NewAccumulator(s.params, grad.Config{Steps: 1}))
			s.ok(other.Add(1, after()...))
			g := must(other.Take())
			other.Reset()
			return s.optimizer.Step(g, 0.1)
		}},
		{"gradients of another set", grad.ErrParam, func() error { return s.optimizer.Step(grad.NewGradients(s.buildParams()), 0.1) }},
		{"a checkpoint of the weights alone", checkpoint.ErrMismatch, func() error {
			other := s.params.Clone()
			for p := range other.All() {
				clear(p.Data())
			}
			s.ok(checkpoint.Save(s.path(), other))
			return checkpoint.Load(s.path(), s.parts()...)
		}},
	}
}

func (s *scenario[A]) refuse() {
	r := pick(s.random, s.refusals()...)
	s.note("    %s", r.name)
	s.requireRefusal(r.want, r.call)
}

func (s *scenario[A]) requireRefusal(want error, call func() error) {
	if s.uninterrupted {
		return
	}
	before := s.dump()
	require.ErrorIs(s.t, call(), want)
	s.reclaim()
	s.requireState(before)
}

func (s *scenario[A]) path() string {
	if s.dir == "" {
		s.dir = s.t.TempDir()
	}
	return filepath.Join(s.dir, "run.safetensors")
}
