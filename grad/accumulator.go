package grad

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/allreduce"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// Accumulator sums a window of micro-batches. Its memory is one copy of the
// dense gradients, and for a parameter that only gets rows, the rows touched.
// Once warm it allocates nothing. It is for one goroutine.
type Accumulator[A Float] struct {
	_     [0]func()
	core  accumulator
	taken *Gradients[A] // wraps core.taken
}

// accumulator does an Accumulator's work. It is not generic, so it is compiled only once.
type accumulator struct {
	cfg    Config
	window window
	noise  noise
	sum    store.Sum
	taken  store.AnyGradients // what Take returns; its entries lie in sum
	joiner allreduce.Joiner   // AllReduce's scratch, made on first use
}

// unmade stands for a nil Accumulator. Like a zero one, it is never changed.
var unmade accumulator

func (a *Accumulator[A]) get() *accumulator {
	if a == nil {
		return &unmade
	}
	return &a.core
}

// accumulatorOf completes an accumulator that lacks only what Take returns.
func accumulatorOf[A Float](core accumulator) *Accumulator[A] {
	core.taken = store.NewAnyGradients(core.sum.Params(), kernels.Size[A]())
	return &Accumulator[A]{core: core, taken: gradientsOf[A](core.taken)}
}

// NewAccumulator returns an accumulator for ps with an empty window.
func NewAccumulator[A Float](ps *Params[A], cfg Config) (*Accumulator[A], error) {
	if ps == nil {
		return nil, fmt.Errorf("%w: an accumulator needs Params, got nil", ErrConfig)
	}
	if err := cfg.check(); err != nil {
		return nil, err
	}
	return accumulatorOf[A](accumulator{cfg: cfg, sum: store.NewSum(ps.core(), kernels.Size[A]())}), nil
}

// Add adds one micro-batch, whole or not at all. Its weight is the number of
// samples or tokens in it. You may reuse the slices as soon as Add returns.
//
// A parameter that is left out contributes zero. Gradients for one parameter
// add up, dense and sparse alike. With weight 0 the micro-batch counts, but its
// values are not read. A window that is ready may be added to.
func (a *Accumulator[A]) Add(weight float64, gs ...Grad[A]) error {
	return a.get().add(1, func(int) float64 { return weight }, func(p store.Plan, _ int) error { return p.Append(rawGrads(gs)) })
}

// add adds n micro-batches, or none. Describe puts the gradients of one in the plan.
func (a *accumulator) add(n int, weight func(i int) float64, describe func(p store.Plan, i int) error) error {
	goal, err := a.goal()
	if err != nil || n == 0 {
		return err
	}
	next, options := a.window, store.Options{Several: n > 1, RefuseNonFinite: a.cfg.NonFinite == SkipBatch}
	err = store.Add(a.sum, options, func(p store.Plan) error {
		for i := range n {
			err := next.begin(p, weight(i), &a.cfg, goal)
			if err == nil {
				err = describe(p, i)
			}
			if err != nil && n > 1 {
				return fmt.Errorf("micro-batch %d: %w", i, err)
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		a.commit(&next)
	}
	return err
}

// commit takes the counts that go with the sums after an Add.
func (a *accumulator) commit(next *window) {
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
func (a *accumulator) goal() (goal, error) {
	if a.sum == nil {
		return goal{}, check.Uninitialized("Accumulator")
	}
	g := goal{a.target(), a.steps()}
	if g.steps < 1 && a.cfg.Ramp != nil {
		return g, fmt.Errorf("%w: Ramp must give at least 1, got %d for window %d", ErrConfig, g.steps, a.window.closed)
	}
	return g, nil
}

// steps returns the micro-batches that fill the open window, if there is no Target.
func (a *accumulator) steps() int {
	if a.cfg.Ramp != nil {
		return a.cfg.Ramp(a.window.closed)
	}
	return a.cfg.Steps
}

// Ready reports whether the window has reached its Steps, Ramp or Target.
func (a *Accumulator[A]) Ready() bool {
	c := a.get()
	return c.window.pending > 0 && goal{c.target(), c.steps()}.reachedBy(&c.window)
}

// Pending returns the number of micro-batches in the open window.
func (a *Accumulator[A]) Pending() int { return a.get().window.pending }

// Weight returns the sum of their weights.
func (a *Accumulator[A]) Weight() float64 { return a.get().window.weight }

// Windows returns the number of gradients that Take has returned. Before a Take,
// it is the step to ask a schedule for.
func (a *Accumulator[A]) Windows() int { return a.get().window.closed }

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
	if err := a.get().take(); err != nil {
		return nil, err
	}
	return a.taken, nil
}

func (a *accumulator) take() error {
	if a.sum == nil {
		return check.Uninitialized("Accumulator")
	}
	defer a.drop()
	if a.window.weight == 0 {
		return fmt.Errorf("%w: the window has %d micro-batches and no weight", ErrEmpty, a.window.pending)
	}
	a.taken.Expire()
	norm, err := a.taken.Take(a.sum, a.window.scale(&a.cfg), a.cfg.MaxValue, a.cfg.MaxNorm)
	if err != nil {
		return fmt.Errorf("%w; the window of %d micro-batches is dropped", err, a.window.pending)
	}
	if a.cfg.tracksNoise() {
		a.noise.observe(&a.window, &a.cfg, norm)
	}
	a.window.closed++
	return nil
}

func (a *accumulator) drop() {
	a.sum.Reset()
	a.window = window{closed: a.window.closed}
}

// Reset drops the open window.
func (a *Accumulator[A]) Reset() { a.get().reset() }

func (a *accumulator) reset() {
	if a.sum != nil {
		a.taken.Expire()
		a.drop()
	}
}

// Peek returns a copy of what Take would give for one parameter, before
// clamping, clipping and the check for NaN, and leaves the window open. It is
// false if the parameter has had no gradient in this window.
func (a *Accumulator[A]) Peek(name string) ([]A, bool) {
	c := a.get()
	if c.sum == nil {
		return nil, false
	}
	values, ok := c.sum.Values(name, c.window.scale(&c.cfg))
	return mem.Typed[A](values), ok
}

// Config returns the settings in use.
func (a *Accumulator[A]) Config() Config { return a.get().cfg }

// SetConfig replaces the settings, for the open window too. Mode can only
// change while no window is open.
func (a *Accumulator[A]) SetConfig(cfg Config) error { return a.get().setConfig(cfg) }

func (a *accumulator) setConfig(cfg Config) error {
	if a.sum == nil {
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
	c := a.get()
	if c.sum == nil {
		return &Accumulator[A]{}
	}
	return accumulatorOf[A](accumulator{cfg: c.cfg, window: c.window, noise: c.noise, sum: c.sum.Clone()})
}

// String describes the open window, for logs.
func (a *Accumulator[A]) String() string { return a.get().String() }

func (a *accumulator) String() string {
	if a.sum == nil {
		return "Accumulator(not made)"
	}
	w := &a.window
	fill := fmt.Sprintf("%d micro-batches, weight %g/%g", w.pending, w.weight, a.target())
	if a.cfg.Target == 0 {
		fill = fmt.Sprintf("%d/%d micro-batches, weight %g", w.pending, a.steps(), w.weight)
	}
	return fmt.Sprintf("Accumulator(%v, %d parameters, window %d: %s)", a.cfg.Mode, a.sum.Params().Len(), w.closed, fill)
}

// State makes the open window, the count of windows and the estimate of the
// noise a [state.Part].
func (a *Accumulator[A]) State(r *state.Registry) { a.get().stateUnder(r, "gradfold.window.") }

func (a *accumulator) stateUnder(r *state.Registry, prefix string) {
	if a.sum == nil {
		r.Fail(check.Uninitialized("Accumulator"))
		return
	}
	stored := a.window.state(r, prefix, a.cfg.Mode)
	r.OnLoad(func() {
		a.reset()
		a.window = stored
	})
	a.noiseState(r, prefix)
	if stored.weight > 0 {
		a.sum.State(r, prefix)
	}
}
