package state

import (
	"encoding"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/internal/check"
)

// Part is anything with state. State names that state in r, and must leave the
// part as it is: changes belong in [Registry.OnLoad]. A part that wraps
// another calls its State method with the same r.
type Part interface{ State(r *Registry) }

// Prefix puts a part's names under prefix + ".", so that two of a kind can
// share a file.
func Prefix(prefix string, part Part) Part { return prefixed{prefix, part} }

type prefixed struct {
	prefix string
	part   Part
}

func (p prefixed) State(r *Registry) {
	if !r.open() {
		return
	}
	if p.prefix == "" {
		r.Fail(errors.New("state.Prefix needs a prefix that is not empty"))
		return
	}
	outer := r.prefix
	r.prefix += p.prefix + "."
	r.visit(p.part)
	r.prefix = outer
}

// Binary makes a Part of a small value, such as a *rand.PCG. The value must
// round-trip: a load unmarshals it more than once, to try it and to undo.
func Binary(name string, value interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}) Part {
	return binaryPart{name, value}
}

type binaryPart struct {
	name  string
	value interface {
		encoding.BinaryMarshaler
		encoding.BinaryUnmarshaler
	}
}

func (b binaryPart) State(r *Registry) {
	if !r.open() {
		return
	}
	fail := func(err error) { r.Fail(fmt.Errorf("%q: %w", r.prefix+b.name, err)) }
	if check.Nil(b.value) {
		fail(errors.New("the value is nil"))
		return
	}
	current, err := b.value.MarshalBinary()
	if err != nil {
		fail(err)
		return
	}
	// A marshaler may return its own memory, which the trial would overwrite.
	current = append([]byte{}, current...)
	stored := Slice(r, b.name, current)
	if !r.Loading() || !r.open() {
		return
	}
	if err := errors.Join(b.value.UnmarshalBinary(stored), b.value.UnmarshalBinary(current)); err != nil {
		fail(err)
		return
	}
	r.OnLoad(func() {
		if err := b.value.UnmarshalBinary(stored); err != nil {
			fail(err)
		}
	})
}
