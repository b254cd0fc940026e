package train

import (
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/finite"
)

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

func (w *weights) updated() finite.Trained {
	return finite.Trained{Weights: w.trained, Optimizer: w.optimizer}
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
	err := w.updated().Check(within)
	if errors.As(err, new(finite.Error)) {
		return fmt.Errorf("train: the run has diverged by step %d, and is not saved: %w", step, err)
	}
	return err
}
