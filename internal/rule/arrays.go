package rule

import (
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/store"
)

// State is what a rule keeps for one parameter.
type State[A kernels.Float] struct {
	Clock
	size     int               // of the parameter, when the arrays were last fitted to it
	plain    kernels.Arrays[A] // the arrays again, if all have the parameter's type and size
	arrays   []array[A]        // in the order of Rule.Arrays
	pages    *pageSet          // nil unless the arrays are large and on small pages
	huge     bool              // whether they have moved to huge pages
	nameHash uint64
	expanded *expansion[A] // nil until a pass of Dense needs it
}

// array holds its elements in one of the two slices, or in neither if it is unused.
type array[A kernels.Float] struct {
	full []A
	half []kernels.BFloat16
}

// Array returns the elements of one of Rule.Arrays that has the parameter's type.
func (s *State[A]) Array(number int) []A { return s.arrays[number].full }

// Operand returns one of Rule.Arrays, whatever its element type.
func (s *State[A]) Operand(number int) kernels.Operand {
	if a := &s.arrays[number]; a.half != nil {
		return kernels.OperandOf(a.half)
	}
	return kernels.OperandOf(s.arrays[number].full)
}

// length returns the elements that the array has for a parameter.
func length[A kernels.Float](a *Array, b *store.Binding[A]) int {
	if a.Name != "" && a.Shape == nil {
		return b.Size
	}
	shape, n := a.shapeFor(b.Shape()), 1
	if shape == nil {
		return 0
	}
	for _, axis := range shape {
		n *= axis
	}
	return n
}

// allocate gives every parameter new arrays in place of those whose names differ from the old ones.
func (e *Engine[A]) allocate(old []Array) {
	changed := old == nil
	for i, declared := range e.rule.Arrays {
		if old == nil || declared.Name != old[i].Name {
			e.allocateArray(i)
			changed = true
		}
	}
	for place := 0; changed && place < len(e.states); place++ {
		s := &e.states[place]
		if s.refresh(); s.huge {
			s.useHugePages()
		}
	}
}

func (e *Engine[A]) allocateArray(number int) {
	declared, lengths := &e.rule.Arrays[number], make([]int, len(e.states))
	for place := range e.states {
		lengths[place], e.states[place].arrays[number] = length(declared, e.binding(place)), array[A]{}
	}
	if declared.Name == "" {
		return
	}
	if declared.BFloat16 {
		for place, half := range carve[kernels.BFloat16](lengths, false) {
			e.states[place].arrays[number].half = half
		}
	} else {
		for place, full := range carve[A](lengths, declared.Initial != 0) {
			e.states[place].arrays[number].full = full
			initialize(declared, full)
		}
	}
}

// initialize leaves zeros untouched, so that rows which never get a gradient
// need no physical memory.
func initialize[A kernels.Float](declared *Array, fresh []A) {
	if declared.Initial != 0 {
		kernels.Fill(fresh, kernels.Narrow[A](declared.Initial))
	}
}

// grow extends a parameter's arrays to its present size.
func (e *Engine[A]) grow(s *State[A], b *store.Binding[A]) {
	for i := range s.arrays {
		declared, a := &e.rule.Arrays[i], &s.arrays[i]
		switch n := length(declared, b); {
		case n == 0:
		case declared.BFloat16:
			a.half = grown(a.half, n, s.huge)
		default:
			before := len(a.full)
			a.full = grown(a.full, n, s.huge || declared.Initial != 0)
			initialize(declared, a.full[before:])
		}
	}
	s.size = b.Size
	s.refresh()
}

// refresh brings what is derived from the arrays up to date with them.
func (s *State[A]) refresh() {
	s.watchPages()
	s.plain = kernels.Arrays[A]{}
	var plain [kernels.MaxOperands - 2][]A
	for i, a := range s.arrays {
		if i >= len(plain) || a.half != nil || a.full != nil && len(a.full) != s.size {
			return
		}
		plain[i] = a.full
	}
	s.plain = kernels.NewArrays(s.size, plain[:]...)
}
