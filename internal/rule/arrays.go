package rule

import (
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
)

// State is what a rule keeps for one parameter.
type State[A kernels.Float] struct {
	Clock
	Scratch any // as Step.Scratch, for this parameter

	size     int               // of the parameter, when the arrays were last fitted to it
	plain    kernels.Arrays[A] // the arrays again, if all have the parameter's type and size
	arrays   []array[A]        // in the order of Rule.Arrays
	pages    []region          // nil unless the arrays are large and on small pages
	huge     bool              // whether they have moved to huge pages
	nameHash uint64
	changes  [maxBetas]int // for each β, the step at which its power was last recomputed
	spare    []array[A]    // what a load brought for unused arrays, by their places; usually nil
	expanded *expansion[A] // nil until a pass of Dense needs it
}

// array holds its elements in one of the two slices, or in neither if it is unused.
type array[A kernels.Float] struct {
	full []A
	half []kernels.BFloat16
}

func (a *array[A]) len() int { return len(a.full) + len(a.half) }

// extend gives the array n elements, of which the new ones are at their initial value.
func (a *array[A]) extend(declared *Array, n int, huge bool) {
	if declared.BFloat16 {
		a.half = grown(a.half, n, huge)
		return
	}
	before := len(a.full)
	a.full = grown(a.full, n, huge || declared.Initial != 0)
	initialize(declared, a.full[before:])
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
func length(a *Array, b *params.Binding) int {
	if a.Shape == nil {
		return b.Size
	}
	shape := a.Shape(b.Shape())
	if shape == nil {
		return 0
	}
	n, _ := check.Elements(shape) // It is no larger than the parameter.
	return n
}

// allocate gives every parameter the arrays that have come into use, and drops those
// that have gone out of use. Old is nil at first.
func (e *Engine[A]) allocate(old []Array) {
	changed := old == nil
	for i, declared := range e.rule.Arrays {
		if old == nil || declared.Unused != old[i].Unused {
			e.allocateArray(i)
			changed = true
		}
	}
	for place := 0; changed && place < len(e.states); place++ {
		s := &e.states[place]
		s.refresh()
		if s.huge {
			s.useHugePages()
		}
	}
}

func (e *Engine[A]) allocateArray(number int) {
	declared, lengths := &e.rule.Arrays[number], make([]int, len(e.states))
	for place := range e.states {
		lengths[place], e.states[place].arrays[number] = length(declared, e.binding(place)), array[A]{}
	}
	if declared.Unused {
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
	for place := range e.states {
		if s := &e.states[place]; s.spare != nil {
			copy(s.arrays[number].full, s.spare[number].full)
			copy(s.arrays[number].half, s.spare[number].half)
			s.spare[number] = array[A]{}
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
func (e *Engine[A]) grow(s *State[A], b *params.Binding) {
	for i := range s.arrays {
		declared := &e.rule.Arrays[i]
		if n := length(declared, b); n > 0 && !declared.Unused {
			s.arrays[i].extend(declared, n, s.huge)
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
