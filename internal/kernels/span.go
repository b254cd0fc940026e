package kernels

import (
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// Block is the most elements in a span. Sums are taken block by block, so
// changing it changes their last bits.
const Block = 8192

// perCall is the most elements that one call into assembly covers: 64 KiB of each
// operand. Assembly cannot be preempted, but each call lets the memory pipeline drain.
func perCall[A Float]() int { return Block * 8 / Size[A]() }

// Spans is dense work, cut into spans of at most one block. A model may have
// thousands of tiny tensors, so neighbours that share an Op form a group, which
// is one call into assembly. The zero value is empty.
type Spans[A Float] struct {
	spans   []asm.Span // zero beyond its length
	results []Result   // for each span; as long as spans can get
	groups  []group[A]

	// The last group takes spans of op, while they fit in room and end before limit.
	op          *Op[A]
	room, limit int
}

// group is the spans from its first to the next group's.
type group[A Float] struct {
	op            *Op[A]
	first, before int // the spans and the elements of all earlier groups
}

// Append adds op over the first n elements of each array.
func (l *Spans[A]) Append(op *Op[A], n int, arrays ...[]A) {
	for done := 0; done < n; done += Block {
		s := l.add(op, min(Block, n-done))
		for i, data := range arrays {
			if data != nil {
				_ = data[n-1]
				s.Operands[i] = unsafe.Pointer(&data[done])
			}
		}
	}
}

// AppendOperands is Append for arrays of any element type.
func (l *Spans[A]) AppendOperands(op *Op[A], n int, operands []Operand) {
	sig := &signatures[op.Kernel]
	for done := 0; done < n; done += Block {
		s := l.add(op, min(Block, n-done))
		for i, operand := range operands {
			if size := sig.elementSize(i, Size[A]()); operand.data != nil {
				s.Operands[i] = unsafe.Add(operand.holding(n*size), done*size)
			}
		}
	}
}

// add returns a new span, whose operands are nil.
func (l *Spans[A]) add(op *Op[A], width int) *asm.Span {
	at := len(l.spans)
	if op != l.op || width > l.room || at == l.limit {
		l.startGroup(op)
	}
	l.spans = l.spans[:at+1]
	l.room -= width
	l.spans[at].Width = width
	return &l.spans[at]
}

func (l *Spans[A]) startGroup(op *Op[A]) {
	l.groups = append(l.groups, group[A]{op, len(l.spans), l.Elements()})
	l.spans = slices.Grow(l.spans, 1)
	if len(l.results) < cap(l.spans) {
		l.results = make([]Result, cap(l.spans))
	}
	l.op, l.room, l.limit = op, perCall[A](), min(len(l.spans)+MaxBlockRuns, cap(l.spans))
}

// Groups returns the number of groups.
func (l *Spans[A]) Groups() int { return len(l.groups) }

// Before returns the elements in the groups before one.
func (l *Spans[A]) Before(group int) int { return l.groups[group].before }

// Elements returns the elements in all groups.
func (l *Spans[A]) Elements() int {
	if len(l.groups) == 0 {
		return 0
	}
	return l.groups[len(l.groups)-1].before + perCall[A]() - l.room
}

// Run runs the groups from first to end. Different groups may run at the same time.
func (l *Spans[A]) Run(first, end int) {
	args := asm.Args{OutStep: resultBytes}
	for i := first; i < end; i++ {
		g, last := &l.groups[i], len(l.spans)
		if i+1 < len(l.groups) {
			last = l.groups[i+1].first
		}
		args.List, args.Runs, args.Out = &l.spans[g.first], last-g.first, &l.results[g.first][0]
		execute(g.op, &args)
	}
}

// Reset empties the list, and lets go of the memory that it named.
func (l *Spans[A]) Reset() {
	clear(l.spans)
	clear(l.groups)
	l.spans, l.groups, l.op = l.spans[:0], l.groups[:0], nil
}
