package opt

import (
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// AdagradConfig holds the settings of [Adagrad]. Start from [DefaultAdagrad].
type AdagradConfig struct {
	_ [0]func()

	// An InitialSum given to SetConfig is for the rows that Rebind adds from then on.
	Eps, LRDecay, WeightDecay, InitialSum float64

	// RowWise keeps one sum for each row, of the mean of the row's g², which
	// makes the state of an embedding table far smaller than the table. A row
	// of which Blocks cover only a part counts as touched, with zeros in the rest.
	// SetConfig cannot change it.
	RowWise bool
}

// DefaultAdagrad returns an Eps of 1e-10, and everything else off.
func DefaultAdagrad() AdagradConfig { return AdagradConfig{Eps: 1e-10} }

// Adagrad scales each element by its own history. In a parameter's step t:
//
//	g ← g + WeightDecay·w
//	s ← s + g²                  (s starts at InitialSum)
//	w ← w − lr/(1 + (t−1)·LRDecay) · g/(√s + Eps)
//
// It refuses, with [grad.ErrNonFinite], a gradient whose squared norm overflows A.
type Adagrad[A grad.Float] struct {
	_       [0]func()
	adagrad engine[A]
}

func adagradRule[A grad.Float](cfg AdagradConfig) rule.Rule[A] {
	floor := rootFloor[A](FullPrecision, 1)
	constants := func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		op.Enable(kernels.AdagradL2, cfg.WeightDecay > 0)
		op.Enable(kernels.AdagradFloored, cfg.Eps < floor)
		op.Set(kernels.AdagradDecay, cfg.WeightDecay)
		op.Set(kernels.AdagradEps, cfg.Eps)
		op.Set(kernels.AdagradFloor, floor)
		op.Set(kernels.AdagradRate, lr/(1+float64(float64(c.Step-1)*cfg.LRDecay)))
	}
	sum, pass := rule.Array{Name: "sum", Initial: cfg.InitialSum}, rule.Elementwise(kernels.OpAdagrad, constants)
	if cfg.RowWise {
		sum.Shape, pass = rowSumsShape, rowWisePass(constants)
	}
	return rule.Rule[A]{
		Name: "adagrad",
		Invalid: errors.Join(
			checkEps[A](cfg.Eps, "DefaultAdagrad"),
			rule.Amount[A]("LRDecay", cfg.LRDecay),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
			rule.Amount[A]("InitialSum", cfg.InitialSum),
		),
		Fixed:   fmt.Sprintf("RowWise must stay %t, since it decides the shape of the sums", cfg.RowWise),
		Arrays:  []rule.Array{sum},
		Squares: true,
		Passes:  []rule.Pass[A]{pass},
	}
}
