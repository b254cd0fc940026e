package opt

import (
	"errors"
	"math"
	"strings"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
)

// AdamConfig holds the settings of [NewAdam]. Start from [DefaultAdam].
type AdamConfig struct {
	_ [0]func()

	Beta1, Beta2, Eps, WeightDecay float64

	// AMSGrad divides by the largest v so far instead of the current one.
	AMSGrad bool

	// Moments is the precision in which m and v are stored.
	Moments Precision
}

// AdamWConfig holds the settings of [NewAdamW]. Start from [DefaultAdamW]. It
// is a type of its own because WeightDecay means something else here.
type AdamWConfig AdamConfig

// DefaultAdam returns betas of 0.9 and 0.999, an Eps of 1e-8 and no decay.
func DefaultAdam() AdamConfig { return AdamConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8} }

// DefaultAdamW returns [DefaultAdam] with a WeightDecay of 0.01.
func DefaultAdamW() AdamWConfig {
	cfg := AdamWConfig(DefaultAdam())
	cfg.WeightDecay = 0.01
	return cfg
}

// Adam is Adam or AdamW. In a parameter's step t:
//
//	g ← g + WeightDecay·w           (Adam)
//	w ← w·(1 − lr·WeightDecay)      (AdamW)
//	m ← Beta1·m + (1−Beta1)·g
//	v ← Beta2·v + (1−Beta2)·g²
//	w ← w − lr/(1−Beta1ᵗ) · m/(√(v/(1−Beta2ᵗ)) + Eps)
//
// It refuses, with [grad.ErrNonFinite], a gradient whose squared norm overflows
// the type of its moments.
type Adam[A grad.Float] struct {
	_         [0]func()
	adam      engine[A]
	decoupled bool
}

// NewAdam returns Adam for ps, with the decay added to the gradient.
func NewAdam[A grad.Float](ps *grad.Params[A], cfg AdamConfig) (*Adam[A], error) {
	o := new(Adam[A])
	return start(o, &o.adam, ps, adamVariant{cfg, false})
}

// NewAdamW returns AdamW for ps, with the decay applied to the weights.
func NewAdamW[A grad.Float](ps *grad.Params[A], cfg AdamWConfig) (*Adam[A], error) {
	o := &Adam[A]{decoupled: true}
	return start(o, &o.adam, ps, adamVariant{AdamConfig(cfg), true})
}

// SetConfig changes the settings between steps. An AdamW takes an AdamConfig
// too, and its decay stays decoupled. A new beta is raised to the power of all
// steps so far, as in PyTorch. Moments cannot change.
func (o *Adam[A]) SetConfig(cfg AdamConfig) error {
	return orZero(o).adam.setConfig(adamVariant{cfg, orZero(o).decoupled})
}

// adamVariant is the config of Adam, or of AdamW if the decay is decoupled.
type adamVariant struct {
	cfg       AdamConfig
	decoupled bool
}

func (v adamVariant) rule(size int) rule.Any {
	return ruleFor(size, v, adamRule[float32], adamRule[float64])
}

func adamRule[A grad.Float](v adamVariant) rule.Rule[A] {
	cfg, decoupled := v.cfg, v.decoupled
	name := "Adam"
	if decoupled {
		name = "AdamW"
	}
	kernel := cfg.Moments.kernel(kernels.OpAdam, kernels.OpAdamBFloat16)
	return adamLike(name, cfg, rule.Elementwise(kernel, adamConstants[A](cfg, decoupled)))
}

// adamConstants is for kernels.OpAdam, and for the kernels of NAdam, RAdam and LAMB,
// which have its places.
func adamConstants[A grad.Float](cfg AdamConfig, decoupled bool) rule.Constants[A] {
	l2, decay := cfg.WeightDecay, 0.0
	if decoupled {
		l2, decay = 0, cfg.WeightDecay
	}
	floor := rootFloor[A](cfg.Moments, 1-cfg.Beta2)
	return func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		op.Enable(kernels.AdamL2, l2 > 0)
		op.Enable(kernels.AdamAMSGrad, cfg.AMSGrad)
		op.Enable(kernels.AdamFloored, cfg.Eps < floor)
		op.Set(kernels.AdamDecay, l2)
		op.Set(kernels.AdamShrink, 1-float64(lr*decay))
		op.Set(kernels.AdamBeta1, cfg.Beta1)
		op.Set(kernels.AdamGain1, 1-cfg.Beta1)
		op.Set(kernels.AdamBeta2, cfg.Beta2)
		op.Set(kernels.AdamGain2, 1-cfg.Beta2)
		// The fraction is expanded by v's correction, which saves a multiplication
		// for each element. Eps must not round to 0 on the way.
		correction := math.Sqrt(1 - c.Powers[1])
		op.Set(kernels.AdamEps, max(cfg.Eps*correction, kernels.MinPositive[A]()))
		op.Set(kernels.AdamFloor, floor*correction)
		op.Set(kernels.AdamRate, lr*correction/(1-c.Powers[0]))
	}
}

// adamLike returns a rule with Adam's settings and state.
func adamLike[A grad.Float](name string, cfg AdamConfig, passes ...rule.Pass[A]) rule.Rule[A] {
	return rule.Rule[A]{
		Name: strings.ToLower(name),
		Invalid: errors.Join(
			checkBeta("Beta1", cfg.Beta1),
			checkBeta("Beta2", cfg.Beta2),
			checkEps[A](cfg.Eps, "Default"+name),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
			cfg.Moments.check(),
		),
		Fixed: cfg.Moments.fixed(),
		Arrays: []rule.Array{
			cfg.Moments.array("exp_avg"),
			cfg.Moments.array("exp_avg_sq"),
			cfg.Moments.array("max_exp_avg_sq").If(cfg.AMSGrad),
		},
		Betas:   []float64{cfg.Beta1, cfg.Beta2},
		Squares: true,
		Passes:  passes,
	}
}
