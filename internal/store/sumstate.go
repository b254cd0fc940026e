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
		name, c := prefix+b.Name(), &s.cells[i]
		if rows := state.Value(r, name+".rows", b.rows); rows != b.rows {
			r.Fail(fmt.Errorf("%q has %d rows, and had %d when the window was saved", b.Name(), b.rows, rows))
		}
		switch stored := state.Value(r, name+".content", c.content); stored {
		case absent:
		case dense:
			s.denseState(r, name, c, b)
		case sparse:
			s.sparseState(r, name, i, b)
		default:
			r.Fail(fmt.Errorf("the window of %q is of the unknown kind %d", b.Name(), stored))
		}
	}
}

func (s *Sum[A]) denseState(r *state.Registry, name string, c *cell[A], b *Binding[A]) {
	covered := b.rows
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
		c.content, c.measured, c.buffer, s.ownedStale = dense, false, buffer, true
	})
}

func (s *Sum[A]) sparseState(r *state.Registry, name string, param int, b *Binding[A]) {
	e, _ := s.Entry(param)
	piece := Piece[A]{
		form:   blocksForm,
		size:   state.Value(r, name+".size", e.Size),
		width:  state.Value(r, name+".width", e.Width),
		index:  state.Slice(r, name+".index", e.Index),
		values: state.Slice(r, name+".sum", e.Values),
	}
	if piece.size < 1 || piece.size > b.Size || piece.size%b.Row() != 0 {
		r.Fail(fmt.Errorf("the window of %q is for %d of its %d elements", b.Name(), piece.size, b.Size))
	}
	runs, ok, err := piece.runs(b)
	if r.Fail(err); ok {
		r.OnLoad(func() { s.addAlone(&Entry[A]{Runs: runs, Param: param, Values: piece.values}, 1) })
	}
}
