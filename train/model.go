package train

import (
	"context"
	"fmt"
	"iter"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/train/internal/pipeline"
	"github.com/gradfold/gradfold/train/internal/replicas"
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
func BatchOf(ctx context.Context) (epoch, batch int) {
	epoch, batch, _ = pipeline.BatchOf(ctx)
	return epoch, batch
}

// dataset is a loader together with the devices that run its batches, without their types.
type dataset struct {
	name    string // for errors
	loader  anyLoader
	devices int
	open    func(ctx context.Context, cfg pipeline.Config) *pipeline.Pipeline // fills in the data and the devices
}

// stepFunc is a TrainStep or a ValidStep.
type stepFunc[A grad.Float, B any] func(context.Context, B) (Output[A], error)

// devices is the only part of a Trainer that knows the type of a batch.
type devices[A grad.Float, B any] struct {
	models   []Model[A, B]
	prepare  func(B) func() error
	finished []grad.Batch[A] // gets each device's gradients
	plan     *replicas.Plan  // nil unless the models stand for Config.Forward
}

// dataset has the devices train on data, or validate it.
func (d *devices[A, B]) dataset(name string, data Loader[B], training bool) (*dataset, error) {
	var steps []stepFunc[A, B]
	for i, model := range d.models {
		if training {
			steps = append(steps, model.TrainStep)
		} else if evaluator, ok := model.(Evaluator[A, B]); ok {
			steps = append(steps, evaluator.ValidStep)
		} else {
			return nil, configError("for %s, Devices[%d] needs the ValidStep method of train.Evaluator, which %T lacks (as does any train.Func)", name, i, model)
		}
	}
	return &dataset{name, data, len(steps), func(ctx context.Context, cfg pipeline.Config) *pipeline.Pipeline {
		cfg.Devices = len(steps)
		at := setSource(&cfg, data)
		cfg.Run = func(ctx context.Context, device, batch int) (pipeline.Result, error) {
			out, err := steps[device](ctx, at(batch))
			d.finished[device] = grad.Batch[A]{Weight: out.Weight, Grads: out.Grads}
			return pipeline.Result{Weight: out.Weight, Loss: out.Loss, Metrics: out.Metrics, MetricWeights: out.MetricWeights}, err
		}
		if d.plan != nil {
			cfg.Limit = func(batch int) int { return d.plan.Limit(training, replicas.Size(at(batch))) }
		}
		if d.prepare != nil {
			cfg.Prepare = func(batch int) func() error { return d.prepare(at(batch)) }
		}
		return pipeline.Open(ctx, cfg)
	}}, checkLoader(name, data)
}

// setSource makes l the source of a pass, and returns how to get a batch that is loaded.
func setSource[B any](cfg *pipeline.Config, l Loader[B]) (at func(batch int) B) {
	epoch, first := cfg.Epoch, cfg.First
	if l, ok := l.(*loader[B]); ok && l.index != nil {
		cfg.Source.Len = l.Len()
		return l.index(epoch)
	}
	ring := make([]B, pipeline.Backlog(cfg.Devices))
	cfg.Source.Release = func(batch int) { clear(ring[batch%len(ring):][:1]) }
	cfg.Source.Stream = func(ctx context.Context) iter.Seq[error] {
		return func(yield func(error) bool) {
			next := first
			batchesOf(ctx, l.Batches, epoch, first)(func(batch B, err error) bool {
				ring[next%len(ring)] = batch
				next++
				return yield(err)
			})
		}
	}
	return func(batch int) B { return ring[batch%len(ring)] }
}
