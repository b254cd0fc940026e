package grad

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/allreduce"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// Accumulator sums a window of micro-batches. Its memory is one copy of the
// dense gradients, and for a parameter that only gets rows, the rows touched.
// Once warm it allocates nothing. It is for one goroutine.
type Accumulator[A Float] struct {
	_      [0]func()
	cfg    Config
	window window
	noise  noise
	sum    *store.Sum[A]
	taken  *store.Gradients[A]  // what Take returns; its entries lie in sum
	joiner *allreduce.Joiner[A] // AllReduce's scratch, made on first use
}

// NewAccumulator returns an accumulator for ps with an empty window.
func NewAccumulator[A Float](ps *Params[A], cfg Config) (*Accumulator[A], error) {
	if ps == nil {
		return nil, fmt.Errorf("%w: an accumulator needs Params, got nil", ErrConfig)
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return &Accumulator[A]{cfg: cfg, sum: store.NewSum(ps.core()), taken: store.NewGradients(ps.core())}, nil
}

func (a *Accumulator[A]) made() bool { return a != nil && a.sum != nil }

// counts returns the window, which is empty for a nil accumulator.
func (a *Accumulator[A]) counts() window {
	if a == nil {
		return window{}
	}
	return a.window
}

// Add adds one micro-batch, whole or not at all. Its weight is the number of
// samples or tokens in it. You may reuse the slices as soon as Add returns.
//
// A parameter that is left out contributes zero. Gradients for one parameter
// add up, dense and sparse alike. With weight 0 the micro-batch counts, but its
// values are not read. A window that is ready may be added to.
func (a *Accumulator[A]) Add(weight float64, gs ...Grad[A]) error {
	return a.add(weight, func(p *store.Plan[A]) error { return p.Append(rawGrads(gs)) })
}

// add adds the one micro-batch whose gradients describe puts in the plan.
func (a *Accumulator[A]) add(weight float64, describe func(*store.Plan[A]) error) error {
	goal, err := a.goal()
	if err != nil {
		return err
	}
	next := a.window
	err = a.sum.Add(a.options(false), func(p *store.Plan[A]) error {
		if err := begin(p, &next, weight, &a.cfg, goal); err != nil {
			return err
		}
		return describe(p)
	})
	if err == nil {
		a.commit(&next)
	}
	return err
}

func (a *Accumulator[A]) options(several bool) store.Options {
	return store.Options{Several: several, RefuseNonFinite: a.cfg.NonFinite == SkipBatch}
}

// commit takes the counts that go with the sums after an Add.
func (a *Accumulator[A]) commit(next *window) {
	if p := &next.probe; p.Count > a.window.probe.Count {
		// The sums held weight/unit times the mean, in the unit that a first micro-batch sets.
		unit := 1.0
		if a.cfg.Mode == Mean {
			unit = unitFor(p.Weight)
		}
		p.Squares = a.sum.ProbeSquares() * (unit / p.Weight) * unit
	}
	a.taken.Expire()
	a.window = *next
}

// goal returns what fills the open window. Ramp is the caller's code and may
// panic, so a call asks it here, before anything changes.
func (a *Accumulator[A]) goal() (goal, error) {
	if !a.made() {
		return goal{}, check.Uninitialized("Accumulator")
	}
	g := goal{a.Target(), a.steps()}
	if g.steps < 1 && a.cfg.Ramp != nil {
		return g, fmt.Errorf("%w: Ramp must give at least 1, got %d for window %d", ErrConfig, g.steps, a.window.closed)
	}
	return g, nil
}

// steps returns the micro-batches that fill the open window, if there is no Target.
func (a *Accumulator[A]) steps() int {
	if a.cfg.Ramp != nil {
		return a.cfg.Ramp(a.window.closed)
	}
	return a.cfg.Steps
}

// Ready reports whether the window has reached its Steps, Ramp or Target.
func (a *Accumulator[A]) Ready() bool {
	return a.Pending() > 0 && goal{a.Target(), a.steps()}.reachedBy(&a.window)
}

// Pending returns the number of micro-batches in the open window.
func (a *Accumulator[A]) Pending() int { return a.counts().pending }

// Weight returns the sum of their weights.
func (a *Accumulator[A]) Weight() float64 { return a.counts().weight }

// Windows returns the number of gradients that Take has returned. Before a Take,
// it is the step to ask a schedule for.
func (a *Accumulator[A]) Windows() int { return a.counts().closed }

// Take closes the window and returns its gradient: combined, scaled, clamped
// and clipped. The window need not be ready, so a short last one is exact too.
//
// The result lies in the accumulator's memory. After the next Add or Reset it
// is refused with [ErrExpired], and the next Take may return the same pointer,
// so Clone what you keep.
//
// A window with no weight is [ErrEmpty], and one that holds a NaN or an
// infinity is [ErrNonFinite]. Both are dropped, and the next one starts clean.
func (a *Accumulator[A]) Take() (*Gradients[A], error) {
	if !a.made() {
		return nil, check.Uninitialized("Accumulator")
	}
	defer a.drop()
	if a.window.weight == 0 {
		return nil, fmt.Errorf("%w: the window has %d micro-batches and no weight", ErrEmpty, a.window.pending)
	}
	a.taken.Expire()
	norm, err := a.taken.AdoptClamped(a.sum.Entries(), a.window.scale(&a.cfg), a.cfg.MaxValue, a.cfg.MaxNorm)
	if err != nil {
		return nil, fmt.Errorf("%w; the window of %d micro-batches is dropped", err, a.window.pending)
	}
	if a.cfg.tracksNoise() {
		a.noise.observe(&a.window, &a.cfg, norm)
	}
	a.window.closed++
	return (*Gradients[A])(a.taken), nil
}

func (a *Accumulator[A]) drop() {
	a.sum.Reset()
	a.window = window{closed: a.window.closed}
}

// Reset drops the open window.
func (a *Accumulator[A]) Reset() {
	if a.made() {
		a.taken.Expire()
		a.drop()
	}
}

// Peek returns a copy of what Take would give for one parameter, before
// clamping, clipping and the check for NaN, and leaves the window open. It is
// false if the parameter has had no gradient in this window.
func (a *Accumulator[A]) Peek(name string) ([]A, bool) {
	if !a.made() {
		return nil, false
	}
	ps := a.sum.Params()
	if param, ok := ps.Lookup(name); ok {
		if e, ok := a.sum.Entry(param); ok {
			return e.Expand(ps.Bindings()[param].Size, a.window.scale(&a.cfg)), true
		}
	}
	return nil, false
}

// Config returns the settings in use.
func (a *Accumulator[A]) Config() Config {
	if a == nil {
		return Config{}
	}
	return a.cfg
}

// SetConfig replaces the settings, for the open window too. Mode can only
// change while no window is open.
func (a *Accumulator[A]) SetConfig(cfg Config) error {
	if !a.made() {
		return check.Uninitialized("Accumulator")
	}
	if err := cfg.check(); err != nil {
		return err
	}
	if cfg.Mode != a.cfg.Mode && a.window.pending > 0 {
		return fmt.Errorf("%w: cannot change Mode from %v to %v with %d micro-batches in the window", ErrConfig, a.cfg.Mode, cfg.Mode, a.window.pending)
	}
	a.cfg = cfg
	return nil
}

// Clone returns an independent accumulator on the same parameters, with a copy
// of the open window and of the estimate of the noise.
func (a *Accumulator[A]) Clone() *Accumulator[A] {
	if !a.made() {
		return &Accumulator[A]{}
	}
	return &Accumulator[A]{cfg: a.cfg, window: a.window, noise: a.noise, sum: a.sum.Clone(), taken: store.NewGradients(a.sum.Params())}
}

// String describes the open window, for logs.
func (a *Accumulator[A]) String() string {
	if !a.made() {
		return "Accumulator(not made)"
	}
	w := &a.window
	fill := fmt.Sprintf("%d micro-batches, weight %g/%g", w.pending, w.weight, a.Target())
	if a.cfg.Target == 0 {
		fill = fmt.Sprintf("%d/%d micro-batches, weight %g", w.pending, a.steps(), w.weight)
	}
	return fmt.Sprintf("Accumulator(%v, %d parameters, window %d: %s)", a.cfg.Mode, a.sum.Params().Len(), w.closed, fill)
}

// State makes the open window, the count of windows and the estimate of the
// noise a [state.Part].
func (a *Accumulator[A]) State(r *state.Registry) {
	if !a.made() {
		r.Fail(check.Uninitialized("Accumulator"))
		return
	}
	a.stateUnder(r, "gradfold.window.")
}

func (a *Accumulator[A]) stateUnder(r *state.Registry, prefix string) {
	stored := a.window.state(r, prefix, a.cfg.Mode)
	r.OnLoad(func() {
		a.Reset()
		a.window = stored
	})
	a.noiseState(r, prefix)
	if stored.weight > 0 {
		a.sum.State(r, prefix)
	}
}
