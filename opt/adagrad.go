package opt

import (
	"errors"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/state"
)

// AdagradConfig holds the settings of [Adagrad]. Start from [DefaultAdagrad].
type AdagradConfig struct {
	_ [0]func()

	Eps, LRDecay, WeightDecay, InitialSum float64

	// RowWise keeps one sum for each row, of the mean of the row's g², which
	// makes the state of an embedding table far smaller than the table. A row
	// of which Blocks cover only a part counts as touched, with zeros in the rest.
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
type Adagrad[A grad.Float] engine[A]

// NewAdagrad returns Adagrad for ps.
func NewAdagrad[A grad.Float](ps *grad.Params[A], cfg AdagradConfig) (*Adagrad[A], error) {
	invalid := errors.Join(
		epsilon[A](cfg.Eps, "DefaultAdagrad"),
		amount[A]("LRDecay", cfg.LRDecay),
		amount[A]("WeightDecay", cfg.WeightDecay),
		amount[A]("InitialSum", cfg.InitialSum),
	)
	e, err := newEngine(ps, rule[A]{
		name:    "adagrad",
		kernel:  kernels.OpAdagrad,
		moments: [maxMoments]string{"sum"},
		initial: kernels.Narrow[A](cfg.InitialSum),
		squares: true,
		rowWise: cfg.RowWise,
		constants: func(op *kernels.Op[A], c clock, lr float64) {
			op.Enable(kernels.AdagradL2, cfg.WeightDecay > 0)
			op.Set(kernels.AdagradDecay, cfg.WeightDecay)
			op.Set(kernels.AdagradEps, cfg.Eps)
			op.Set(kernels.AdagradRate, lr/(1+float64(float64(c.step-1)*cfg.LRDecay)))
		},
	}, invalid)
	return (*Adagrad[A])(e), err
}

// Params returns the parameters that Step updates.
func (o *Adagrad[A]) Params() *grad.Params[A] { return (*engine[A])(o).public() }

// Check returns the error that Step would.
func (o *Adagrad[A]) Check(g *grad.Gradients[A], lr float64) error {
	return (*engine[A])(o).check(g, lr)
}

// Step applies g at the learning rate lr.
func (o *Adagrad[A]) Step(g *grad.Gradients[A], lr float64) error { return (*engine[A])(o).step(g, lr) }

// State makes the sums and the step counts a [state.Part].
func (o *Adagrad[A]) State(r *state.Registry) { (*engine[A])(o).state(r) }
