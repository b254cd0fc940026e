package opt

import (
	"errors"
	"fmt"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
)

// MuonConfig holds the settings of [Muon]. Start from [DefaultMuon].
type MuonConfig struct {
	_ [0]func()

	Momentum, WeightDecay float64
	Nesterov              bool

	// Eps is the least norm by which the momentum is divided.
	Eps float64

	// NSSteps is the number of Newton-Schulz iterations, below 100. Each maps a
	// singular value s to a·s + b·s³ + c·s⁵, where NSCoefficients is a, b and c.
	NSSteps        int
	NSCoefficients [3]float64

	// AdjustLR scales the learning rate by each parameter's shape.
	AdjustLR LRAdjustment
}

// DefaultMuon returns Nesterov momentum of 0.95, a WeightDecay of 0.1, an Eps of
// 1e-7, and 5 iterations with the coefficients 3.4445, −4.7750 and 2.0315.
func DefaultMuon() MuonConfig {
	return MuonConfig{
		Momentum: 0.95, Nesterov: true, WeightDecay: 0.1, Eps: 1e-7,
		NSSteps: 5, NSCoefficients: [3]float64{3.4445, -4.7750, 2.0315},
	}
}

// LRAdjustment is the factor by which [Muon] multiplies the learning rate of a matrix.
type LRAdjustment int

const (
	// AdjustOriginal is √max(1, rows/cols). It suits a matrix with a row for each
	// output, as PyTorch stores it.
	AdjustOriginal LRAdjustment = iota

	// AdjustMatchRMSAdamW is 0.2·√max(rows, cols), with which a rate and a decay
	// that were tuned for AdamW carry over.
	AdjustMatchRMSAdamW

	// AdjustTransposed is √max(1, cols/rows): AdjustOriginal for a matrix with a
	// row for each input, as in y = x·W.
	AdjustTransposed
)

func (a LRAdjustment) factor(rows, cols float64) float64 {
	switch a {
	case AdjustMatchRMSAdamW:
		return 0.2 * math.Sqrt(max(rows, cols))
	case AdjustTransposed:
		return math.Sqrt(max(1, cols/rows))
	default:
		return math.Sqrt(max(1, rows/cols))
	}
}

// Muon moves each matrix along its momentum, with all singular values of that
// brought near 1 (Jordan et al. 2024):
//
//	m ← Momentum·m + (1−Momentum)·g
//	x ← m, or with Nesterov Momentum·m + (1−Momentum)·g
//	x ← x/max(‖x‖, Eps)
//	x ← a·x + b·(x·xᵀ)·x + c·(x·xᵀ)²·x          (NSSteps times)
//	w ← w·(1 − lr·WeightDecay) − lr·AdjustLR·x
//
// It is meant for the hidden matrices of a network, with the other parameters
// under AdamW. A parameter of more than two axes counts as shape[0] rows. The
// products are computed in A, where PyTorch uses bfloat16.
//
// The rows that a sparse gradient leaves out count as zero, so each step moves the
// whole matrix. Muon refuses, with [grad.ErrNonFinite], a gradient whose squared
// norm overflows A.
type Muon[A grad.Float] struct {
	_    [0]func()
	muon engine[A]
}

// NewMuon returns Muon for ps, in which each parameter must have at least two axes.
func NewMuon[A grad.Float](ps *grad.Params[A], cfg MuonConfig) (*Muon[A], error) {
	if err := requireMatrices(paramsOf(ps)); err != nil {
		return nil, err
	}
	o := new(Muon[A])
	return start(o, &o.muon, ps, cfg)
}

func requireMatrices(view *params.Params) error {
	for _, p := range view.All() {
		if len(p.Shape()) < 2 {
			return fmt.Errorf("%w: Muon needs parameters of at least two axes, and %q has the shape %v; "+
				"split the set with Params.Select, and pass NewMuon(matrices, …) and NewAdamW(others, …) to opt.Join",
				grad.ErrConfig, p.Name(), p.Shape())
		}
	}
	return nil
}

func muonRule[A grad.Float](cfg MuonConfig) rule.Rule[A] {
	update := func(s *rule.Step[A], u *rule.Update[A]) {
		if u.Param.Size == 0 {
			return
		}
		if s.Scratch == nil {
			s.Scratch = new(newtonSchulz[A])
		}
		ns := s.Scratch.(*newtonSchulz[A])
		rows, cols, momentum := u.Param.Rows(), u.Param.Row(), u.Array(0)
		x := ns.begin(s, rows, cols)
		ns.run(kernels.GradientOp[A](kernels.OpScale, s.Scale), u.Grad.Values, x)
		ns.blend(momentum, cfg.Momentum, x, 1-cfg.Momentum)
		if cfg.Nesterov {
			ns.blend(x, 1-cfg.Momentum, momentum, cfg.Momentum)
		} else {
			ns.run(kernels.NewOp[A](kernels.OpCopy, 1), momentum, x)
		}
		x = ns.orthogonalize(&cfg)
		rate := s.LR * cfg.AdjustLR.factor(float64(rows), float64(cols))
		ns.blend(u.Weights, 1-float64(s.LR*cfg.WeightDecay), x, -rate)
	}
	return rule.Rule[A]{
		Name: "muon",
		Invalid: errors.Join(
			checkBeta("Momentum", cfg.Momentum),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
			checkEps[A](cfg.Eps, "DefaultMuon"),
			checkIteration(cfg.NSSteps, cfg.NSCoefficients),
			require(cfg.AdjustLR >= AdjustOriginal && cfg.AdjustLR <= AdjustTransposed,
				"AdjustLR", "AdjustOriginal, AdjustMatchRMSAdamW or AdjustTransposed", int(cfg.AdjustLR)),
		),
		Arrays:  []rule.Array{{Name: "momentum_buffer"}},
		Squares: true,
		Passes:  rule.Dense(rule.Each(update)),
	}
}
