// Package params holds a set of named parameters, and views of it. It is not
// generic: it keeps their values as untyped slices, and [Data] restores the type.
package params

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/sweep"
)

// Def is a parameter's definition: what never changes about it. Clones share it, so its address
// says whether a handle fits a set.
type Def struct {
	Name        string
	Index       int
	Scalar      bool
	tail        []int // the shape after the first axis
	Row         int   // the elements in that shape
	InitialSize int   // before any growth
	ElementSize int   // in bytes
}

// Binding is a parameter at one time: Rebind makes a new one.
type Binding struct {
	Def  *Def
	rows int
	Size int
	data mem.Untyped // empty where only the shape is known
}

// Data returns a parameter's values. A must be the element type of its set.
func Data[A any](b *Binding) []A { return mem.Typed[A](b.data) }

func (b *Binding) bytes() []byte {
	return unsafe.Slice((*byte)(b.data.First), b.data.Len*b.Def.ElementSize)
}

// Name returns the parameter's name.
func (b *Binding) Name() string { return b.Def.Name }

// Row returns the elements in one slice along the first axis.
func (b *Binding) Row() int { return b.Def.Row }

// Rows returns the length of the first axis, which is 1 for a scalar.
func (b *Binding) Rows() int { return b.rows }

// Rank returns the number of axes.
func (b *Binding) Rank() int {
	if b.Def.Scalar {
		return 0
	}
	return 1 + len(b.Def.tail)
}

// Shape returns the shape in a new slice, which is never nil.
func (b *Binding) Shape() []int { return b.ShapeWith(b.rows) }

// ShapeWith is Shape with another length of the first axis.
func (b *Binding) ShapeWith(rows int) []int {
	if b.Def.Scalar {
		return []int{}
	}
	return append([]int{rows}, b.Def.tail...)
}

// HasShape reports whether the parameter has that shape.
func (b *Binding) HasShape(shape []int) bool {
	return len(shape) == b.Rank() && (b.Def.Scalar || shape[0] == b.rows && slices.Equal(shape[1:], b.Def.tail))
}

// table is where a set's parameters lie. Rebind replaces it whole, so that
// asynchronous workers may make gradients while a table grows.
type table struct {
	bindings []Binding
	memory   mem.Ranges // of their data
}

// family is shared by a set and its clones.
type family struct{ _ byte }

// set is what a Params and its views have in common.
type set struct {
	family      *family
	table       atomic.Pointer[table]
	byName      map[string]int
	whole       *Params
	base        string // the fingerprint of frozen values outside the set
	sealed      atomic.Bool
	parallelism sweep.Parallelism
	loads       atomic.Int64
	loadedAt    []int64 // by index; nil before the first load
}

func (s *set) bindings() []Binding { return s.table.Load().bindings }

// Handle names one parameter of one set. The zero value names none.
type Handle struct {
	set *set
	Def *Def
}

// Binding returns the parameter as it is now, or nil for the zero Handle.
func (h Handle) Binding() *Binding {
	if h.Def == nil {
		return nil
	}
	return &h.set.bindings()[h.Def.Index]
}

// MatrixShape returns one row for a vector or a scalar, and otherwise Rows and Row.
func (h Handle) MatrixShape() (rows, cols int) {
	switch b := h.Binding(); {
	case b == nil:
		return 0, 0
	case b.Rank() < 2:
		return 1, b.Size
	default:
		return b.rows, b.Row()
	}
}

// In reports whether the definition, which may be nil, is that of one of a set's bindings.
func (d *Def) In(bindings []Binding) bool {
	return d != nil && d.Index < len(bindings) && bindings[d.Index].Def == d
}
