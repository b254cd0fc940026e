package state

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/internal/check"
)

// Part is anything with state. State names that state in r, and must leave the
// part as it is: changes belong in [Registry.OnLoad]. A part that wraps
// another calls its State method with the same r.
type Part interface{ State(r *Registry) }

// partFunc is a Part that is skipped once the save or load has failed.
type partFunc func(r *Registry)

func (f partFunc) State(r *Registry) {
	if r.open() {
		f(r)
	}
}

// Prefix puts a part's names under prefix + ".", so that two of a kind can
// share a file.
func Prefix(prefix string, part Part) Part {
	return partFunc(func(r *Registry) {
		if prefix == "" {
			r.Fail(errors.New("state.Prefix needs a prefix that is not empty"))
		}
		outer := r.prefix
		r.prefix += prefix + "."
		r.visit(part)
		r.prefix = outer
	})
}

// Binary makes a Part of a small value, such as a *rand.PCG. The value must
// round-trip: a load unmarshals it more than once, to try it and to undo.
func Binary(name string, value interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}) Part {
	return partFunc(func(r *Registry) {
		failOn := func(err error) {
			if err != nil {
				r.Fail(fmt.Errorf("%q: %w", r.prefix+name, err))
			}
		}
		if check.Nil(value) {
			failOn(errors.New("the value is nil"))
			return
		}
		current, err := value.MarshalBinary()
		failOn(err)
		// A marshaler may return its own memory, which the trial would overwrite.
		current = append([]byte{}, current...)
		stored := Slice(r, name, current)
		if r.Loading() && r.open() {
			failOn(errors.Join(value.UnmarshalBinary(stored), value.UnmarshalBinary(current)))
			r.OnLoad(func() { failOn(value.UnmarshalBinary(stored)) })
		}
	})
}

// Optional marks a part that older files may lack, because it was added to a
// program after they were saved. A load leaves it as it is if the file has none
// of its names. A file that has only some of them is still [ErrMismatch].
func Optional(part Part) Part { return optional(part, nil) }

// OptionalNames is [Optional] for a part of which only some is new. A name that
// isNew accepts may be missing from the file. Its tensor is then left as it is,
// and [Value] and [Slice] return what was passed in.
func OptionalNames(part Part, isNew func(name string) bool) Part {
	if isNew == nil {
		return part
	}
	return optional(part, isNew)
}

// optionalScope is an optional part while a load visits it.
type optionalScope struct {
	isNew   func(name string) bool // nil if the part is optional as a whole
	prefix  string                 // of the registry when the visit began
	missing error                  // for the first name that the source lacks
}

func optional(part Part, isNew func(name string) bool) partFunc {
	return func(r *Registry) {
		scope := &optionalScope{isNew: isNew, prefix: r.prefix}
		found, onLoad := r.found, len(r.onLoad)
		r.optional = append(r.optional, scope)
		r.visit(part)
		r.optional = r.optional[:len(r.optional)-1]
		switch {
		case isNew != nil || scope.missing == nil:
		case r.found > found:
			r.Fail(scope.missing)
		default:
			r.onLoad = r.onLoad[:onLoad]
		}
	}
}

// missing fails the load with err, unless an optional part covers the name.
func (r *Registry) missing(name string, err error) {
	for _, scope := range slices.Backward(r.optional) {
		if scope.isNew == nil || scope.isNew(strings.TrimPrefix(name, scope.prefix)) {
			scope.missing = cmp.Or(scope.missing, err)
			return
		}
	}
	r.Fail(err)
}
