package opt

import (
	"errors"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rule"
)

// AdafactorConfig holds the settings of [Adafactor]. Start from [DefaultAdafactor].
type AdafactorConfig struct {
	_ [0]func()

	// Beta2Decay, which is at most 0, sets how fast the averages lengthen.
	Beta2Decay float64

	// Eps1 is the least root of v. Its default depends on the element type, so 0
	// stands for that type's machine epsilon, as None does in PyTorch.
	Eps1 float64

	// Eps2 is the least that the weights' root mean square counts for.
	Eps2 float64

	// D, which is at least 1, is the root mean square to which an update is clipped.
	D float64

	WeightDecay float64
}

// DefaultAdafactor returns a Beta2Decay of −0.8, the machine epsilon for Eps1, an
// Eps2 of 1e-3, a D of 1 and no weight decay.
func DefaultAdafactor() AdafactorConfig { return AdafactorConfig{Beta2Decay: -0.8, Eps2: 1e-3, D: 1} }

// Adafactor keeps a matrix's mean squares only by row and by column, and so needs
// almost no state (Shazeer and Stern 2018). It has PyTorch's arithmetic. In a
// parameter's step t, with γ = t^Beta2Decay:
//
//	r ← (1−γ)·r + γ·(each row's mean g²)
//	c ← (1−γ)·c + γ·(each column's mean g²)
//	v ← r·cᵀ/max(mean r, Eps1)
//	u ← g/max(√v, Eps1)
//	w ← w·(1 − lr·WeightDecay) − min(lr, 1/√t)·max(Eps2, RMS(w)) · u/max(1, RMS(u)/D)
//
// A vector keeps v ← (1−γ)·v + γ·g² in full. A parameter of more than two axes is a
// stack of matrices on its last two.
//
// The rows of a sparse gradient are updated as if they were the whole parameter. A
// row of which Blocks cover only a part counts as touched, with zeros in the rest.
// Adafactor refuses, with [grad.ErrNonFinite], a gradient whose squared norm
// overflows A.
type Adafactor[A grad.Float] struct {
	_         [0]func()
	adafactor engine[A]
}

func adafactorRule[A grad.Float](cfg AdafactorConfig) rule.Rule[A] {
	p := &adafactorPasses[A]{cfg: cfg}
	return rule.Rule[A]{
		Name: "adafactor",
		Invalid: errors.Join(
			require(cfg.Beta2Decay <= 0 && !math.IsInf(cfg.Beta2Decay, 0), "Beta2Decay", "finite and at most 0", cfg.Beta2Decay),
			rule.Amount[A]("Eps1", cfg.Eps1),
			rule.Amount[A]("Eps2", cfg.Eps2),
			require(cfg.D >= 1 && !math.IsInf(cfg.D, 0), "D", "finite and at least 1, as in opt.DefaultAdafactor()", cfg.D),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
		),
		Arrays: []rule.Array{
			variance:       {Name: "variance", Shape: unlessMatrix},
			rowVariance:    {Name: "row_var", Shape: collapsing(1)},
			columnVariance: {Name: "col_var", Shape: collapsing(2)},
		},
		Squares: true,
		Passes:  []rule.Pass[A]{rule.Each(p.square), rule.Each(p.factor), rule.Each(p.measure), rule.Each(p.descend)},
	}
}

// The places of Adafactor's arrays.
const (
	variance = iota
	rowVariance
	columnVariance
)

func unlessMatrix(param []int) []int {
	if len(param) >= 2 {
		return nil
	}
	return param
}

// collapsing gives the shape of a matrix's means along one axis, counted from the end.
func collapsing(axis int) func(param []int) []int {
	return func(param []int) []int {
		if len(param) < 2 {
			return nil
		}
		shape := slices.Clone(param)
		shape[len(shape)-axis] = 1
		return shape
	}
}
