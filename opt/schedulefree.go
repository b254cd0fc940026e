package opt

import (
	"errors"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// ScheduleFreeConfig holds the settings of [ScheduleFree]. Start from [DefaultScheduleFree].
type ScheduleFreeConfig struct {
	_ [0]func()

	Beta1, Beta2, Eps, WeightDecay float64

	// Step t has the weight lr^WeightLRPower · t^WeightStepPower in the average,
	// where lr is the highest learning rate so far.
	WeightLRPower, WeightStepPower float64
}

// DefaultScheduleFree returns betas of 0.9 and 0.999, an Eps of 1e-8, a
// WeightLRPower of 2 and no decay.
func DefaultScheduleFree() ScheduleFreeConfig {
	return ScheduleFreeConfig{Beta1: 0.9, Beta2: 0.999, Eps: 1e-8, WeightLRPower: 2}
}

// ScheduleFree is schedule-free AdamW (Defazio et al. 2024). An average x takes the
// place of a decaying learning rate, so the rate needs only a [Warmup]. The
// parameters hold y, at which gradients are taken; evaluate and export x, with
// [ScheduleFree.WithAverage]. Both x and z start as the weights. In a parameter's step t, which
// is counted for each parameter and not, as in the authors' code, for each group:
//
//	v ← Beta2·v + (1−Beta2)·g²
//	z ← z − lr·(g/(√(v/(1−Beta2ᵗ)) + Eps) + WeightDecay·y)
//	x ← x + c·(z − x)          (c is this step's share of all steps' weight)
//	y ← Beta1·x + (1−Beta1)·z
//
// The rows that a sparse gradient leaves out count as zero, because their average
// must move on too. ScheduleFree refuses, with [grad.ErrNonFinite], a gradient whose
// squared norm overflows A. Its state is v and z − x, so save it together with the parameters.
type ScheduleFree[A grad.Float] struct {
	_            [0]func()
	scheduleFree engine[A]
}

// SetConfig changes the settings between steps. A new Beta1 leaves x and z as they
// are, and moves y in the next step.
func (o *ScheduleFree[A]) SetConfig(cfg ScheduleFreeConfig) error {
	return orZero(o).scheduleFree.setConfig(cfg)
}

// ScheduleFree keeps z − x instead of z. That starts at 0, whatever the weights are
// when training starts or when a table grows. This is its place among the arrays.
const leadArray = 1

// The places of ScheduleFree's scalars.
const (
	weightSum   = iota // of all steps, in units of the latest one's, so that it cannot overflow
	highestRate        // so far
	blendBeta          // the Beta1 at which y lies between z and x
)

func scheduleFreeRule[A grad.Float](cfg ScheduleFreeConfig) rule.Rule[A] {
	advance := func(c *rule.Clock, lr float64) {
		earlier := c.Scalars[weightSum] * exact.Power(float64(c.Step-1)/float64(c.Step), cfg.WeightStepPower)
		if highest := &c.Scalars[highestRate]; lr > *highest {
			earlier, *highest = earlier*exact.Power(*highest/lr, cfg.WeightLRPower), lr
		}
		c.Scalars[weightSum] = float64(earlier) + 1
	}
	reblend := func(_ *rule.Step[A], u *rule.Update[A]) {
		if before := u.Scalars[blendBeta]; before != cfg.Beta1 && u.Step > 1 {
			kernels.Add(u.Weights, u.Array(leadArray), A(before-cfg.Beta1))
		}
		u.Scalars[blendBeta] = cfg.Beta1
	}
	floor := rootFloor[A](FullPrecision, 1-cfg.Beta2)
	constants := func(op *kernels.Op[A], c *rule.Clock, lr float64) {
		correction := math.Sqrt(1 - c.Powers[0]) // It expands the fraction, as in Adam.
		op.Enable(kernels.ScheduleFreeFloored, cfg.Eps < floor)
		op.Set(kernels.ScheduleFreeBeta1, cfg.Beta1)
		op.Set(kernels.ScheduleFreeGain1, 1-cfg.Beta1)
		op.Set(kernels.ScheduleFreeBeta2, cfg.Beta2)
		op.Set(kernels.ScheduleFreeGain2, 1-cfg.Beta2)
		op.Set(kernels.ScheduleFreeEps, cfg.Eps*correction)
		op.Set(kernels.ScheduleFreeFloor, floor*correction)
		op.Set(kernels.ScheduleFreeRate, lr*correction)
		op.Set(kernels.ScheduleFreeDecay, lr*cfg.WeightDecay)
		op.Set(kernels.ScheduleFreeShare, 1/c.Scalars[weightSum])
	}
	return rule.Rule[A]{
		Name: "schedulefree",
		Invalid: errors.Join(
			checkBeta("Beta1", cfg.Beta1),
			checkBeta("Beta2", cfg.Beta2),
			checkEps[A](cfg.Eps, "DefaultScheduleFree"),
			rule.Amount[A]("WeightDecay", cfg.WeightDecay),
			rule.Amount[A]("WeightLRPower", cfg.WeightLRPower),
			rule.Amount[A]("WeightStepPower", cfg.WeightStepPower),
		),
		Arrays:  []rule.Array{{Name: "exp_avg_sq"}, leadArray: {Name: "z_minus_x"}},
		Betas:   []float64{cfg.Beta2},
		Scalars: []rule.Scalar{weightSum: {Name: "relative_weight_sum"}, highestRate: {Name: "lr_max"}, blendBeta: {Name: "beta1"}},
		Advance: advance,
		Squares: true,
		Extend:  newScheduleFreeEngine[A],
		Passes:  rule.Dense(rule.Each(reblend), rule.Elementwise(kernels.OpScheduleFree, constants)),
	}
}

// WithAverage calls f while the parameters hold x, and then puts y back bit for bit,
// even if f panics. It holds a copy of the weights meanwhile. Inside f the optimizer
// cannot step, be saved or be loaded, and WithAverage just calls its function.
func (o *ScheduleFree[A]) WithAverage(f func() error) error {
	return orZero(o).scheduleFree.runner().(Averager).WithAverage(f)
}

// scheduleFreeEngine is an engine that can put x in the weights' place.
type scheduleFreeEngine[A grad.Float] struct{ *averaging[A] }

func newScheduleFreeEngine[A grad.Float](e *rule.Engine[A]) rule.Runner {
	install := func(place int, weights []A) {
		s := e.StateAt(place)
		kernels.Add(weights, s.Array(leadArray), A(s.Scalars[blendBeta]-1))
	}
	restart := func(place int) { clear(e.StateAt(place).Array(leadArray)) }
	return &scheduleFreeEngine[A]{newAveraging("ScheduleFree", e, install, restart)}
}

func (e *scheduleFreeEngine[A]) SetRule(r rule.Any) error {
	return e.Optimizer.(rule.Runner).SetRule(r)
}

func (e *scheduleFreeEngine[A]) Step(g store.AnyGradients, lr float64) error {
	if err := e.Check(g, lr); err != nil {
		return err
	}
	for place := range e.loads {
		e.beforeStep(place)
	}
	return e.Optimizer.Step(g, lr)
}

func (e *scheduleFreeEngine[A]) State(r *state.Registry) {
	rule.Announce(r, e, rule.Always)
	e.beforeState(r)
	e.Optimizer.State(r)
}
