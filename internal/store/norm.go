package store

import (
	"fmt"
	"math"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
)

// norm is root·2^exp, so that it may exceed float64 until a scale brings it back.
type norm struct {
	root float64
	exp  int
}

func (n norm) times(scale float64) float64 {
	fraction, exp := math.Frexp(scale)
	return math.Ldexp(float64(n.root*fraction), n.exp+exp)
}

// rescaleExp is the power of two by which float64 values are scaled when their
// squares over- or underflow. It brings either end of the range well inside.
const rescaleExp = 600

// Rescaling says how to measure values again if the sum of their squares has
// left the range in which it is accurate: times 2^-exp. Float32 never needs it.
func Rescaling[A Float](squares float64) (exp int) {
	switch {
	case kernels.Size[A]() == 4:
		return 0
	case squares < 0x1p-900:
		return -rescaleExp
	case squares > math.MaxFloat64:
		return rescaleExp
	default:
		return 0
	}
}

// normOf returns the norm of the measured entries that are in a view. It is not
// finite if and only if one of their values is not.
func normOf[A Float](entries []Entry[A], view *params.Params) norm {
	squares := 0.0
	for _, e := range Within(view, entries) {
		squares += e.Squares
	}
	exp := Rescaling[A](squares)
	if exp != 0 {
		squares = 0
		for _, e := range Within(view, entries) {
			squares += kernels.Squares(e.Values, A(math.Ldexp(1, -exp)))
		}
	}
	return norm{math.Sqrt(squares), exp}
}

// measure sums the squares that no earlier pass has, and returns the norm.
func (g *gradients[A]) measure(entries []Entry[A]) (norm, error) {
	pending := false
	for i := range entries {
		if e := &entries[i]; !e.Measured {
			if !pending {
				g.op, pending = kernels.NewOp[A](kernels.OpSquares, 1), true
			}
			g.batch.AddDense(&g.op, len(e.Values), e.Values)
		}
	}
	if pending {
		g.runMeasuring(entries)
	}
	n := normOf(entries, g.params)
	for i := 0; !(n.root <= math.MaxFloat64) && i < len(entries); i++ {
		if err := findNonFinite(g.params, &entries[i]); err != nil {
			return n, err
		}
	}
	return n, nil
}

// runMeasuring runs a batch that gives the squares of each entry that lacks them.
func (g *gradients[A]) runMeasuring(entries []Entry[A]) {
	g.batch.Run(g.params.Parallelism())
	results := g.batch.Results()
	for i := range entries {
		if e := &entries[i]; !e.Measured {
			e.Squares, e.Measured = results.Next(len(e.Values)), true
		}
	}
	g.batch.Reset()
}

// checkScale refuses a scale that would make a value infinite. The values are
// read only if the norm leaves that open.
func (g *gradients[A]) checkScale(entries []Entry[A], n norm, scale float64) error {
	if !(scale <= math.MaxFloat64) {
		return fmt.Errorf("%w: its scale overflows", check.ErrNonFinite)
	}
	if scale <= 1 || n.times(scale) <= kernels.Max[A]()/2 {
		return nil
	}
	for i := range entries {
		peak := [...]A{A(kernels.Peak(entries[i].Values))}
		kernels.Scale(peak[:], peak[:], scale)
		if !kernels.Finite(peak[:]) {
			return fmt.Errorf("%w: %q overflows when it is scaled by %g", check.ErrNonFinite, g.params.Bindings()[entries[i].Param].Name(), scale)
		}
	}
	return nil
}

// clipped returns the scale at which the norm is at most maxNorm.
func (n norm) clipped(scale, maxNorm float64) float64 {
	if n.times(scale) <= maxNorm {
		return scale
	}
	fraction, exp := math.Frexp(maxNorm)
	return min(scale, math.Ldexp(fraction/n.root, exp-n.exp))
}

func (g *gradients[A]) CheckSquares(view *params.Params, largest float64) error {
	limit := math.Sqrt(largest)
	if g.Norm() < limit {
		return nil
	}
	total := normOf(g.entries, view).times(g.scale)
	if total < limit {
		return nil
	}
	var worst *Entry[A]
	for _, e := range Within(view, g.entries) {
		if worst == nil || e.Squares > worst.Squares {
			worst = e
		}
	}
	return fmt.Errorf("%w: the square of its norm, %g, overflows, most of all in %q; clip it first",
		check.ErrNonFinite, total, g.params.Bindings()[worst.Param].Name())
}
