package train

import (
	"context"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/train/internal/pipeline"
)

// Model is one replica of your model. Replicas share the parameters, which do
// not change during a call, and each has its own scratch memory. One replica
// never gets two calls at once.
//
// A batch may be run more than once: after a failure or an interruption, or
// when several Devices overshot an accumulation Target. So seed dropout from
// [BatchOf], not from a counter.
type Model[A grad.Float, B any] interface {
	TrainStep(ctx context.Context, batch B) (Output[A], error)
}

// Evaluator is what every [Model] must also be when Config.Valid is set. The
// Grads of its Output are ignored.
type Evaluator[A grad.Float, B any] interface {
	ValidStep(ctx context.Context, batch B) (Output[A], error)
}

// Output is the result of one micro-batch. The Trainer is done with its slices
// and its map before the replica's next call, which may reuse them.
type Output[A grad.Float] struct {
	_     [0]func()
	Grads []grad.Grad[A]

	// Weight is the number of samples or tokens in the micro-batch. At 0 the
	// other fields count for nothing, and a whole epoch of that is an error.
	Weight float64

	// Loss and Metrics are means over Weight. A metric that only some
	// micro-batches report is averaged over those.
	Loss    float64
	Metrics map[string]float64

	// MetricWeights is for a metric that is a mean over something other than
	// Weight, such as the share of sentences that are right in a batch that is
	// weighted by tokens. A metric of weight 0 counts for nothing.
	MetricWeights map[string]float64
}

func checkWeights(o *pipeline.Result) error {
	if err := check.Amount("Output.Weight", o.Weight); err != nil || o.Weight == 0 || len(o.MetricWeights) == 0 {
		return err
	}
	for name, weight := range o.MetricWeights {
		if err := check.Amount("each of Output.MetricWeights", weight); err != nil {
			return fmt.Errorf("%w for %q", err, name)
		}
	}
	return nil
}

// Func makes a Model of a function. It is not an [Evaluator].
func Func[A grad.Float, B any](step func(ctx context.Context, batch B) (Output[A], error)) Model[A, B] {
	if step == nil {
		return nil
	}
	return stepFunc[A, B](step)
}

func (f stepFunc[A, B]) TrainStep(ctx context.Context, batch B) (Output[A], error) {
	return f(ctx, batch)
}

// BatchOf says which micro-batch a Model is being called for, counted from 0.
// Validation has its own count, and so has each process of a job. Ask during
// the call: the replica's next one reuses ctx. Any other context gives 0, 0.
func BatchOf(ctx context.Context) (epoch, batch int) { return pipeline.BatchOf(ctx) }
