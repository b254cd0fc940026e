package store

import (
	"slices"
	"sync/atomic"

	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/sweep"
)

// def is a parameter's definition: what never changes about it. Clones share it, so its address
// says whether a handle fits a set.
type def struct {
	name   string
	index  int
	scalar bool
	tail   []int // the shape after the first axis
	row    int   // the elements in that shape

	initialSize int // before any growth
}

// Binding is a parameter at one time: Rebind makes a new one.
type Binding[A Float] struct {
	def  *def
	rows int
	Size int
	Data []A // nil where only the shape is known
}

// Name returns the parameter's name.
func (b *Binding[A]) Name() string { return b.def.name }

// Row returns the elements in one slice along the first axis.
func (b *Binding[A]) Row() int { return b.def.row }

// Rows returns the length of the first axis, which is 1 for a scalar.
func (b *Binding[A]) Rows() int { return b.rows }

// Rank returns the number of axes.
func (b *Binding[A]) Rank() int {
	if b.def.scalar {
		return 0
	}
	return 1 + len(b.def.tail)
}

// Shape returns the shape in a new slice, which is never nil.
func (b *Binding[A]) Shape() []int { return b.shapeWith(b.rows) }

func (b *Binding[A]) shapeWith(rows int) []int {
	if b.def.scalar {
		return []int{}
	}
	return append([]int{rows}, b.def.tail...)
}

// HasShape reports whether the parameter has that shape.
func (b *Binding[A]) HasShape(shape []int) bool {
	return len(shape) == b.Rank() && (b.def.scalar || shape[0] == b.rows && slices.Equal(shape[1:], b.def.tail))
}

// table is where a set's parameters lie. Rebind replaces it whole, so that
// asynchronous workers may make gradients while a table grows.
type table[A Float] struct {
	bindings []Binding[A]
	memory   mem.Ranges // of their data
}

// family is shared by a set and its clones.
type family struct{ _ byte }

// set is what a Params and its views have in common.
type set[A Float] struct {
	family      *family
	table       atomic.Pointer[table[A]]
	byName      map[string]int
	whole       *Params[A]
	base        string // the fingerprint of frozen values outside the set
	sealed      atomic.Bool
	parallelism sweep.Parallelism
	loads       atomic.Int64
}

func (s *set[A]) bindings() []Binding[A] { return s.table.Load().bindings }

// Handle names one parameter of one set. The zero value names none.
type Handle[A Float] struct {
	set *set[A]
	def *def
}

// Binding returns the parameter as it is now, or nil for the zero Handle.
func (h Handle[A]) Binding() *Binding[A] {
	if h.def == nil {
		return nil
	}
	return &h.set.bindings()[h.def.index]
}

// Index returns the parameter's place in the whole set, or -1.
func (h Handle[A]) Index() int {
	if h.def == nil {
		return -1
	}
	return h.def.index
}
