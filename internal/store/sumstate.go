package store

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/state"
)

func (s *sum[A]) State(r *state.Registry, prefix string) {
	r.OnLoad(s.Reset)
	for i, b := range s.params.All() {
		r.OwnedBy(b.Name(), state.Other, func() { s.cellState(r, prefix+b.Name(), int32(s.params.Place(i)), b) })
	}
}

func (s *sum[A]) cellState(r *state.Registry, name string, place int32, b *params.Binding) {
	if rows := state.Value(r, name+".rows", b.Rows()); rows != b.Rows() {
		r.Fail(fmt.Errorf("%q has %d rows, and had %d when the window was saved", b.Name(), b.Rows(), rows))
	}
	switch stored := state.Value(r, name+".content", s.cells[place].content); stored {
	case absent:
	case dense:
		s.denseState(r, name, place, b)
	case sparse:
		s.sparseState(r, name, place, b)
	default:
		r.Fail(fmt.Errorf("the window of %q is of the unknown kind %d", b.Name(), stored))
	}
}

func (s *sum[A]) denseState(r *state.Registry, name string, place int32, b *params.Binding) {
	c, covered := &s.cells[place], b.Rows()
	if b.Row() > 0 {
		covered = len(c.buffer) / b.Row()
	}
	covered = state.Value(r, name+".covered", covered)
	if covered < 0 || covered > b.Rows() || covered == 0 && b.Def.Scalar {
		r.Fail(fmt.Errorf("the window of %q covers %d of its %d rows", b.Name(), covered, b.Rows()))
	}
	if r.Err() != nil {
		return
	}
	buffer := mem.Grown(c.buffer[:0], covered*b.Row())
	state.Tensor(r, name+".sum", buffer, b.ShapeWith(covered)...)
	r.OnLoad(func() {
		s.setBuffer(c, buffer)
		s.setContent(c, place, dense)
		c.measured = false
	})
}

func (s *sum[A]) sparseState(r *state.Registry, name string, place int32, b *params.Binding) {
	e, _ := s.Entry(b.Def.Index)
	size := state.Value(r, name+".size", e.Size)
	e.Param, e.Width = b.Def.Index, state.Value(r, name+".width", e.Width)
	e.Index, e.Values = state.Slice(r, name+".index", e.Index), state.Slice(r, name+".sum", e.Values)
	if size < 1 || size > b.Size || size%b.Row() != 0 {
		r.Fail(fmt.Errorf("the window of %q is for %d of its %d elements", b.Name(), size, b.Size))
	}
	r.Fail(checkBlocks(b, &e.Runs, len(e.Values), size))
	if len(e.Values) > 0 {
		r.OnLoad(func() { s.addEntry(place, &e, 1) })
	}
}
