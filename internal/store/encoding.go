package store

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/wire"
)

func (g *gradients[A]) Encode() ([]byte, error) {
	if err := g.usable(); err != nil {
		return nil, err
	}
	bindings, entries := g.params.Bindings(), make([]wire.Entry[A], len(g.entries))
	for i, e := range g.entries {
		b := &bindings[e.Param]
		rows := b.Rows()
		if e.Size != b.Size {
			rows = e.Size / b.Row()
		}
		entries[i] = wire.Entry[A]{Runs: e.Runs, Name: b.Name(), Shape: b.ShapeWith(rows), Values: e.Values}
	}
	return wire.Encode(wire.Scales{Pending: g.scale, Unclipped: g.unclipped}, entries), nil
}

func (g *gradients[A]) Decode(data []byte, anyRows bool) error {
	if err := g.made(); err != nil {
		return err
	}
	var entries []Entry[A]
	scales, err := wire.Decode(data, func(e wire.Entry[A]) error {
		param, err := g.findEncoded(e.Name, e.Shape, anyRows)
		if err == nil && g.params.Has(param) {
			entries = append(entries, Entry[A]{Runs: e.Runs, Param: param, Values: e.Values})
		}
		return err
	})
	if err != nil {
		return err
	}
	describe := func(Plan) error {
		for _, e := range entries {
			g.spare.Append(e)
		}
		return nil
	}
	if err := g.set(scales.Pending, describe); err != nil {
		return err
	}
	g.unclipped = scales.Unclipped
	if anyRows {
		// Keep the sizes from before a table grew, so that a resumed run saves the same bytes.
		for _, e := range entries {
			g.entries[searchEntries(g.entries, e.Param)].Size = e.Size
		}
	}
	return nil
}

// findEncoded returns the index of an encoded entry's parameter.
func (g *gradients[A]) findEncoded(name string, shape []int, anyRows bool) (int, error) {
	param, ok := g.params.Find(name)
	if !ok {
		return 0, fmt.Errorf("%w: the encoded gradients are for %q, which is not in the set", check.ErrParam, name)
	}
	b := &g.params.Bindings()[param]
	grown := len(shape) > 0 && shape[0] < b.Rows() && slices.Equal(shape, b.ShapeWith(shape[0])) &&
		(anyRows || shape[0]*b.Row() >= b.Def.InitialSize)
	if !grown && !b.HasShape(shape) && g.params.Has(param) {
		return 0, fmt.Errorf("%w: %q has the shape %v, got an encoded gradient of the shape %v", check.ErrShape, name, b.Shape(), shape)
	}
	return param, nil
}
