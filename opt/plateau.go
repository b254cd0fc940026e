package opt

import (
	"errors"
	"fmt"
	"math"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/state"
)

// PlateauConfig holds the settings of [Plateau]. Start from [DefaultPlateau].
type PlateauConfig struct {
	_ [0]func()

	// Factor multiplies the rate at each reduction. It is above 0 and below 1.
	Factor float64
	// Patience is how many values in a row may fail to improve. The next one reduces the rate.
	Patience int
	// Cooldown is how many values after a reduction do not count against Patience.
	Cooldown int

	// Maximize is for a metric such as accuracy, of which more is better.
	Maximize bool
	// Threshold is by how much a value must beat the best one to be an improvement. It
	// is a share of the best one's magnitude, or with Absolute a plain difference.
	Threshold float64
	Absolute  bool

	// MinLR is the rate below which reductions do not go.
	MinLR float64
}

// DefaultPlateau returns a Factor of 0.1, a Patience of 10 and a Threshold of 1e-4.
func DefaultPlateau() PlateauConfig { return PlateauConfig{Factor: 0.1, Patience: 10, Threshold: 1e-4} }

// Plateau lowers the learning rate when a metric stops improving, as PyTorch's
// ReduceLROnPlateau does. Give each validation's result to Observe, and pass each
// step's rate through Rate. Unlike a [Schedule] it has state, so save it with the run.
//
// It learns of a warmup from the rates that pass through Rate. While those are still
// climbing to new highs, a value that fails to improve does not count.
type Plateau struct {
	_   [0]func()
	cfg PlateauConfig
	plateauProgress
	rates rateHistory
}

type plateauProgress struct {
	scale    float64 // the product of all reductions
	best     float64 // negated under Maximize, so that less is always better
	bad      int     // how many values in a row have not improved
	cooldown int     // how many are still to be ignored
}

// rateHistory is what a Plateau knows of the rates that it is given.
type rateHistory struct {
	// floor is the MinLR that has held up the reductions so far. They stay held up if
	// the run goes on with a lower one.
	floor float64

	latest, highest float64
	calls           int // of Rate, since the one that brought the highest rate and including it

	// riseEvery is how many calls lay between the last two new highs, or 0 if there
	// has been no new high since the last Observe.
	riseEvery int
}

func (h *rateHistory) record(lr float64) {
	if lr > h.highest {
		h.highest, h.riseEvery, h.calls = lr, h.calls, 0
	}
	h.latest = lr
	h.calls = min(h.calls, math.MaxInt32-1) + 1
}

// warmingUp reports whether the rate has risen lately, and is not yet overdue to rise again.
func (h *rateHistory) warmingUp() bool { return h.riseEvery > 0 && h.calls <= h.riseEvery }

// NewPlateau returns a Plateau that has seen no value.
func NewPlateau(cfg PlateauConfig) (*Plateau, error) {
	if err := errors.Join(
		require(cfg.Factor > 0 && cfg.Factor < 1, "Factor", "above 0 and below 1", cfg.Factor),
		require(cfg.Patience >= 0, "Patience", "at least 0", cfg.Patience),
		require(cfg.Cooldown >= 0, "Cooldown", "at least 0", cfg.Cooldown),
		check.Amount("Threshold", cfg.Threshold),
		check.Amount("MinLR", cfg.MinLR),
	); err != nil {
		return nil, err
	}
	return &Plateau{cfg: cfg, plateauProgress: plateauProgress{scale: 1, best: math.Inf(1)}}, nil
}

// Config returns the settings, which are all zero unless p came from [NewPlateau].
func (p *Plateau) Config() PlateauConfig { return orZero(p).cfg }

func (p *Plateau) initialized() bool { return p.Config().Factor != 0 }

// Observe records the metric of one validation, and reports whether that has
// reduced the rate. A NaN or an infinity is never an improvement.
func (p *Plateau) Observe(metric float64) (reduced bool) {
	if !p.initialized() {
		return false
	}
	if p.cfg.Maximize {
		metric = -metric
	}
	switch {
	case p.improves(metric):
		p.best, p.bad = metric, 0
	case !p.rates.warmingUp():
		p.bad++
	}
	p.rates.riseEvery = 0
	if p.cooldown > 0 {
		p.cooldown, p.bad = p.cooldown-1, 0
	}
	if p.bad <= p.cfg.Patience {
		return false
	}
	p.cooldown, p.bad = p.cfg.Cooldown, 0
	return p.reduce()
}

// ForgetBest makes the next finite value the best one, and keeps the reductions so far.
// Call it when values stop being comparable, as on other validation data.
func (p *Plateau) ForgetBest() {
	if p.initialized() {
		p.best, p.bad = math.Inf(1), 0
	}
}

// reduce lowers the rate unless it is at MinLR, and reports whether the latest rate has fallen.
func (p *Plateau) reduce() bool {
	seen := p.rates.highest > 0 // If not, any rate may still come.
	if seen && p.reduced(p.rates.highest) <= p.cfg.MinLR {
		return false
	}
	before := p.reduced(p.rates.latest)
	p.scale *= p.cfg.Factor
	p.rates.floor = max(p.rates.floor*p.cfg.Factor, p.cfg.MinLR)
	return !seen || p.reduced(p.rates.latest) < before
}

func (p *Plateau) reduced(lr float64) float64 {
	return max(lr*p.scale, min(lr, max(p.cfg.MinLR, p.rates.floor)))
}

func (p *Plateau) improves(metric float64) bool {
	margin := p.cfg.Threshold
	if !p.cfg.Absolute && !math.IsInf(p.best, 0) {
		margin = float64(margin * math.Abs(p.best))
	}
	return metric < p.best-margin && !math.IsInf(metric, 0)
}

// Rate returns lr times the reductions so far, but no less than MinLR unless lr
// itself is. Lr may be a constant or come from a [Schedule]. A Plateau that did not
// come from [NewPlateau] gives NaN, which every optimizer refuses.
func (p *Plateau) Rate(lr float64) float64 {
	if !p.initialized() {
		return math.NaN()
	}
	if check.Amount("the rate", lr) == nil {
		p.rates.record(lr)
	}
	return p.reduced(lr)
}

const plateauPrefix = "gradfold.plateau."

// State makes the reductions, the best value and the counts a [state.Part].
func (p *Plateau) State(r *state.Registry) {
	if !p.initialized() {
		r.Fail(check.Uninitialized("Plateau"))
		return
	}
	mode := "min"
	if p.cfg.Maximize {
		mode = "max"
	}
	r.Tag(plateauPrefix+"mode", mode)
	stored := plateauProgress{
		scale:    state.Value(r, plateauPrefix+"scale", p.scale),
		best:     state.Value(r, plateauPrefix+"best", p.best),
		bad:      state.Value(r, plateauPrefix+"bad", p.bad),
		cooldown: state.Value(r, plateauPrefix+"cooldown", p.cooldown),
	}
	if sound := stored.scale >= 0 && stored.scale <= 1 && stored.best > math.Inf(-1) && stored.bad >= 0 && stored.cooldown >= 0; !sound {
		r.Fail(fmt.Errorf("the state of the Plateau makes no sense: %+v", stored))
	}
	rates := p.rates
	if r.Loading() {
		rates = rateHistory{} // This is what an older file leaves.
	}
	state.Optional(&rates).State(r)
	r.OnLoad(func() { p.plateauProgress, p.rates = stored, rates })
}

// State describes a copy of the history, which a load overwrites at once.
func (h *rateHistory) State(r *state.Registry) {
	h.floor = state.Value(r, plateauPrefix+"floor", h.floor)
	h.latest = state.Value(r, plateauPrefix+"latest_lr", h.latest)
	h.highest = state.Value(r, plateauPrefix+"highest_lr", h.highest)
	h.calls = state.Value(r, plateauPrefix+"calls", h.calls)
	h.riseEvery = state.Value(r, plateauPrefix+"rise_every", h.riseEvery)
	if check.Amount("a rate", min(h.floor, h.latest, h.highest)) != nil || min(h.calls, h.riseEvery) < 0 {
		r.Fail(fmt.Errorf("the state of the Plateau makes no sense: %+v", *h))
	}
}
