package store

import (
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/sweep"
	"github.com/gradfold/gradfold/state"
)

// Sum adds up gradients, for each parameter of a view. Each call costs what it
// touches, however many parameters there are. Gradients come in through [Add].
type Sum interface {
	Params() *params.Params
	// Reset empties the sum. The entries that it gave stay as they are until the next Add.
	Reset()
	Clone() Sum
	// Values returns scale times one parameter's sum, as a new dense slice.
	Values(name string, scale float64) (mem.Untyped, bool)
	// ProbeSquares returns the sum of the squares that the sums had after the latest probe.
	ProbeSquares() float64
	// ApplyScale multiplies the entries that g has taken from the sum by its pending scale.
	ApplyScale(g AnyGradients)
	// State names the sums, under prefix. A load replaces them all.
	State(r *state.Registry, prefix string)
}

// TypedSum is what a Sum is too, if A is float32 or float64 and of its element size.
type TypedSum[A Float] interface {
	Sum
	// Entry returns the sum of a parameter of the view, if it has one.
	Entry(param int) (Entry[A], bool)
	// Append is [Plan.Append] for a gradient that is known to fit the view, and is called
	// only while [Add] fills the plan. The index may repeat.
	Append(e Entry[A])
	// Drop empties one parameter's sum.
	Drop(param int)
	// Widen makes one parameter's sum dense over n elements, which must cover what
	// it holds, and returns them for the caller to change.
	Widen(param, n int) []A
}

type sum[A Float] struct {
	params *params.Params
	cells  []cell[A] // by place in the view
	used   []int32   // the places of the cells that have had content since the last Reset

	borrowed []Entry[A] // entries that are the caller's memory, for Gradients.Set
	memory   mem.Ranges // all that the cells hold

	probeSquares float64
	probed       []float64 // by place: each cell's part of the next probeSquares

	// Scratch, which each call leaves empty or overwrites.
	plan    plan[A]
	entries []Entry[A]
	op      kernels.Op[A]
	batch   sweep.Batch[A]
}

// content is the kind of sum that a cell holds. Checkpoints store these numbers.
type content uint8

const (
	absent content = iota
	dense
	sparse
)

// cell is one parameter's sum. Its memory is allocated when it is first needed,
// kept between windows, and never zeroed.
type cell[A Float] struct {
	def      *params.Def
	content  content
	listed   bool  // in Sum.used
	measured bool  // squares is that of the content
	planned  int32 // during Add: where the plan has its gradients
	squares  float64
	buffer   []A      // the sum, if dense
	rows     *Rows[A] // the sum, if sparse
}

// fits reports whether a dense gradient of n elements can go straight into the buffer.
func (c *cell[A]) fits(n int) bool { return len(c.buffer) == n && n > 0 && c.content != sparse }

// NewSum returns an empty sum of elements of that many bytes, and seals the parameters.
func NewSum(view *params.Params, elementSize int) Sum {
	if elementSize == 4 {
		return newSum[float32](view)
	}
	return newSum[float64](view)
}

func newSum[A Float](view *params.Params) *sum[A] {
	view.Seal()
	s := &sum[A]{params: view, cells: make([]cell[A], view.Len())}
	for i, b := range view.All() {
		s.cells[view.Place(i)].def = b.Def
	}
	s.plan.sum, s.plan.fused.plan = s, &s.plan
	return s
}

func (s *sum[A]) Params() *params.Params { return s.params }

// setContent is the one way to give the cell at a place content.
func (s *sum[A]) setContent(c *cell[A], place int32, kind content) {
	c.content = kind
	if !c.listed {
		c.listed, s.used = true, append(s.used, place)
	}
}

// setBuffer is the one way to give a cell a buffer.
func (s *sum[A]) setBuffer(c *cell[A], buffer []A) {
	if before, after := capacityOf(c.buffer), capacityOf(buffer); after != before {
		s.memory.Remove(before)
		s.memory.Insert(after)
	}
	c.buffer = buffer
}

func capacityOf[E mem.Element](data []E) mem.Range { return mem.RangeOf(data[:cap(data)]) }

func (s *sum[A]) Reset() {
	for _, place := range s.used {
		s.cells[place].content, s.cells[place].listed = absent, false
	}
	s.used, s.borrowed = s.used[:0], s.borrowed[:0]
}

func (s *sum[A]) Values(name string, scale float64) (mem.Untyped, bool) {
	if param, ok := s.params.Lookup(name); ok {
		if e, ok := s.Entry(param); ok {
			return mem.Erase(expand(&e, s.params.Bindings()[param].Size, scale)), true
		}
	}
	return mem.Untyped{}, false
}

func (s *sum[A]) Entry(param int) (e Entry[A], ok bool) {
	c := &s.cells[s.params.Place(param)]
	if c.content == absent {
		return e, false
	}
	s.describe(&e, c, param)
	return e, true
}

// describe fills in e from a cell that has content.
func (s *sum[A]) describe(e *Entry[A], c *cell[A], param int) {
	e.Param, e.Squares, e.Measured = param, c.squares, c.measured
	if c.content == dense {
		e.Size, e.Width, e.Index, e.Values = len(c.buffer), 0, nil, c.buffer
		return
	}
	r := c.rows
	e.Size, e.Width, e.Index, e.Values = r.size, r.width, r.index, r.values
	// Only padding needs the size from before the parameter grew.
	if size := s.params.Bindings()[param].Size; size != e.Size && e.Size%e.Width == 0 {
		e.Size = size
	}
}

// allEntries returns the sums in order. The slice is reused by the next call.
func (s *sum[A]) allEntries() []Entry[A] {
	s.sortUsed()
	total := len(s.used) + len(s.borrowed)
	entries, borrowed, n := slices.Grow(s.entries[:0], total)[:total], s.borrowed, 0
	for _, place := range s.used {
		c, param := &s.cells[place], s.params.Index(int(place))
		for ; len(borrowed) > 0 && borrowed[0].Param < param; n++ {
			entries[n], borrowed = borrowed[0], borrowed[1:]
		}
		if c.content != absent {
			s.describe(&entries[n], c, param)
			n++
		}
	}
	s.entries = append(entries[:n], borrowed...)
	return s.entries
}

// sortUsed puts the list of used cells in order. If they are a good part of all
// cells, walking those is quicker than sorting.
func (s *sum[A]) sortUsed() {
	switch {
	case slices.IsSorted(s.used):
	case len(s.used) < len(s.cells)/16:
		slices.Sort(s.used)
	default:
		s.used = s.used[:0]
		for place := range s.cells {
			if s.cells[place].listed {
				s.used = append(s.used, int32(place))
			}
		}
	}
}

func (s *sum[A]) ApplyScale(g AnyGradients) { s.scaleEntries(g.(*gradients[A]).entries, g.Scale()) }

// scaleEntries multiplies entries that the sum gave, in place. It may have been reset since.
func (s *sum[A]) scaleEntries(entries []Entry[A], factor float64) {
	s.op = kernels.GradientOp[A](kernels.OpScale, factor)
	for i := range entries {
		e := &entries[i]
		s.batch.AddDense(&s.op, len(e.Values), e.Values, e.Values)
		s.cells[s.params.Place(e.Param)].measured = false
	}
	s.batch.Finish(s.params.Parallelism())
}

func (s *sum[A]) Clone() Sum {
	clone := newSum[A](s.params)
	_ = clone.add(Options{}, func(p Plan) error { // It fails only if this function does.
		p.Begin(Weighting{Factor: 1})
		for _, place := range s.used {
			if c := &s.cells[place]; c.content == dense {
				clone.Append(DenseEntry(c.def.Index, c.buffer))
			} else if c.content == sparse {
				clone.Append(c.rows.Entry(c.def.Index))
			}
		}
		return nil
	})
	return clone
}

func (s *sum[A]) Drop(param int) { s.cells[s.params.Place(param)].content = absent }
