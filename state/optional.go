package state

import (
	"slices"
	"strings"
)

// Optional marks a part that older files may lack, because it was added to a
// program after they were saved. A load leaves it as it is if the file has none
// of its names. A file that has only some of them is still [ErrMismatch].
func Optional(part Part) Part { return optional{part: part} }

// OptionalNames is [Optional] for a part of which only some is new. A name that
// isNew accepts may be missing from the file. Its tensor is then left as it is,
// and [Value] and [Slice] return what was passed in.
func OptionalNames(part Part, isNew func(name string) bool) Part {
	if isNew == nil {
		return part
	}
	return optional{part, isNew}
}

type optional struct {
	part  Part
	isNew func(name string) bool // nil if the part is optional as a whole
}

// optionalScope is an optional part while a load visits it.
type optionalScope struct {
	isNew   func(name string) bool
	prefix  string // of the registry when the visit began
	missing error  // for the first name that the source lacks
}

func (o optional) State(r *Registry) {
	if !r.open() || !r.Loading() {
		r.visit(o.part)
		return
	}
	scope := &optionalScope{isNew: o.isNew, prefix: r.prefix}
	found, onLoad := r.found, len(r.onLoad)
	r.optional = append(r.optional, scope)
	r.visit(o.part)
	r.optional = r.optional[:len(r.optional)-1]
	switch {
	case o.isNew != nil || scope.missing == nil:
	case r.found > found:
		r.Fail(scope.missing)
	default:
		r.onLoad = r.onLoad[:onLoad]
	}
}

// missing fails the load with err, unless an optional part covers the name.
func (r *Registry) missing(name string, err error) {
	for _, scope := range slices.Backward(r.optional) {
		if scope.isNew == nil || scope.isNew(strings.TrimPrefix(name, scope.prefix)) {
			if scope.missing == nil {
				scope.missing = err
			}
			return
		}
	}
	r.Fail(err)
}
