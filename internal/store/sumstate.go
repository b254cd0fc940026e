package store

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/state"
)

// State names the sums, under prefix. A load replaces them all.
func (s *Sum[A]) State(r *state.Registry, prefix string) {
	r.OnLoad(s.Reset)
	for i, b := range s.params.All() {
		name, place := prefix+b.Name(), int32(s.params.Place(i))
		if rows := state.Value(r, name+".rows", b.rows); rows != b.rows {
			r.Fail(fmt.Errorf("%q has %d rows, and had %d when the window was saved", b.Name(), b.rows, rows))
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
}

func (s *Sum[A]) denseState(r *state.Registry, name string, place int32, b *Binding[A]) {
	c, covered := &s.cells[place], b.rows
	if b.Row() > 0 {
		covered = len(c.buffer) / b.Row()
	}
	if covered = state.Value(r, name+".covered", covered); covered < 0 || covered > b.rows || covered == 0 && b.def.scalar {
		r.Fail(fmt.Errorf("the window of %q covers %d of its %d rows", b.Name(), covered, b.rows))
	}
	if r.Err() != nil {
		return
	}
	buffer := mem.Grown(c.buffer[:0], covered*b.Row())
	state.Tensor(r, name+".sum", buffer, b.shapeWith(covered)...)
	r.OnLoad(func() {
		s.setBuffer(c, buffer)
		s.setContent(c, place, dense)
		c.measured = false
	})
}

func (s *Sum[A]) sparseState(r *state.Registry, name string, place int32, b *Binding[A]) {
	e, _ := s.entryAt(place)
	size := state.Value(r, name+".size", e.Size)
	e.Param, e.Width = b.def.index, state.Value(r, name+".width", e.Width)
	e.Index, e.Values = state.Slice(r, name+".index", e.Index), state.Slice(r, name+".sum", e.Values)
	if size < 1 || size > b.Size || size%b.Row() != 0 {
		r.Fail(fmt.Errorf("the window of %q is for %d of its %d elements", b.Name(), size, b.Size))
	}
	if r.Fail(checkBlocks(b, &e, size)); len(e.Values) > 0 {
		r.OnLoad(func() { s.addEntry(place, &e, 1) })
	}
}
