package train

import (
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/finite"
)

// weights is the parameters, their optimizer and their average, without the element type.
type weights struct {
	finite.Trained
	all     state.Part // the whole set, of which the optimizer may have a view
	bits    int        // in an element
	list    func() []parameter
	average opt.Averager // nil if the training weights are evaluated
}

type parameter struct {
	name    string
	shape   []int
	trained bool
}

// names returns those of the parameters that keep accepts.
func (w *weights) names(keep func(parameter) bool) []string {
	names := []string{}
	for _, p := range w.list() {
		if keep(p) {
			names = append(names, p.name)
		}
	}
	return names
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
	err := w.Check(within)
	if errors.As(err, new(finite.Error)) {
		return fmt.Errorf("train: the run has diverged by step %d, and is not saved: %w", step, err)
	}
	return err
}
