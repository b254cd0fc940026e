package train

import (
	"context"
	"iter"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/pipeline"
	"github.com/gradfold/gradfold/train/internal/replicas"
)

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
