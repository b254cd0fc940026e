package train

import (
	"context"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/finite"
	"github.com/gradfold/gradfold/train/internal/pipeline"
)

// accumulator has those methods of grad.Accumulator that name no element type.
type accumulator interface {
	state.Part
	Pending() int
	Weight() float64
	Target() float64
	Windows() int
	Ready() bool
	Reset()
	NoiseScale() (float64, bool)
	AllReduce(context.Context, grad.Collective) error
}

// learner moves gradients from the devices through the accumulator to the optimizer.
// Taking a window's gradient cannot be undone, so it is held until a step succeeds.
type learner interface {
	add(results []*pipeline.Result) error // all of them or none
	take() error
	held() store.AnyGradients // or nil
	hold(g store.AnyGradients)
	check(lr float64) error
	step(lr float64) error
	emptyWindow() state.Part // the accumulator as it would be after Reset
}

// typedLearner is the learner for one element type.
type typedLearner[A grad.Float] struct {
	optimizer opt.Optimizer[A]
	acc       *grad.Accumulator[A]
	gradient  *grad.Gradients[A]
	finished  []grad.Batch[A] // by device, its latest gradients
	together  []grad.Batch[A] // scratch memory of add
}

func (l *typedLearner[A]) add(results []*pipeline.Result) (err error) {
	l.together = l.together[:0]
	for _, result := range results {
		l.together = append(l.together, l.finished[result.Device])
	}
	err = l.acc.AddAll(l.together...)
	// The gradients must not keep the memory of a tape that is dropped.
	clear(l.together)
	if err == nil {
		for _, result := range results {
			l.finished[result.Device].Grads = nil
		}
	}
	return err
}

func (l *typedLearner[A]) take() (err error) {
	l.gradient, err = l.acc.Take()
	return err
}

func (l *typedLearner[A]) held() store.AnyGradients {
	if l.gradient == nil {
		return nil
	}
	return (*store.Gradients[A])(l.gradient).Untyped()
}

func (l *typedLearner[A]) hold(g store.AnyGradients) {
	l.gradient = nil
	if g != nil {
		l.gradient = (*grad.Gradients[A])(store.Typed[A](g))
	}
}

func (l *typedLearner[A]) check(lr float64) error { return l.optimizer.Check(l.gradient, lr) }
func (l *typedLearner[A]) step(lr float64) error  { return l.optimizer.Step(l.gradient, lr) }

func (l *typedLearner[A]) emptyWindow() state.Part {
	empty := l.acc.Clone()
	empty.Reset()
	return empty
}

// weights is the parameters, their optimizer and their average, without the element type.
type weights struct {
	trained     *params.Params // the optimizer's view
	elementSize int
	optimizer   state.Part
	average     opt.Averager // nil if the training weights are evaluated
}

// names returns those of the parameters, frozen ones too, that keep accepts.
func (w *weights) names(keep func(name string) bool) []string {
	names := []string{}
	for _, p := range w.trained.Whole().All() {
		if keep(p.Name()) {
			names = append(names, p.Name())
		}
	}
	return names
}

func (w *weights) isTrained(name string) bool {
	_, ok := w.trained.Lookup(name)
	return ok
}

// withAverage runs f while the parameters hold the weights for evaluation.
func (w *weights) withAverage(f func() error) error {
	if w.average == nil {
		return f()
	}
	return w.average.WithAverage(f)
}

// checkFinite fails if the run has diverged.
func (w *weights) checkFinite(step int, averageToo bool) error {
	var within func(func() error) error
	if averageToo && w.average != nil {
		within = w.average.WithAverage
	}
	err := finite.Trained{Weights: w.trained, Optimizer: w.optimizer}.Check(within)
	if errors.As(err, new(finite.Error)) {
		return fmt.Errorf("train: the run has diverged by step %d, and is not saved: %w", step, err)
	}
	return err
}

// terms lists the parameters, which all processes of a job must have in common.
func (w *weights) terms() []string {
	terms := []string{fmt.Sprintf("float%d parameters", 8*w.elementSize)}
	roles := map[bool]string{true: "trained", false: "frozen"}
	for _, p := range w.trained.Whole().All() {
		terms = append(terms, fmt.Sprintf("the %s parameter %q of shape %v", roles[w.isTrained(p.Name())], p.Name(), p.Shape()))
	}
	return terms
}
