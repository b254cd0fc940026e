package train

import (
	"cmp"
	"context"
	"runtime"
	"sync/atomic"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/train/internal/pipeline"
	"github.com/gradfold/gradfold/train/internal/replicas"
)

// tapeModel makes Config.Forward a Model and an Evaluator. One tape serves for both.
type tapeModel[A grad.Float, B any] struct {
	forward func(*nn.Tape[A], B) nn.Loss[A]
	trained *grad.Params[A]
	tape    atomic.Pointer[nn.Tape[A]] // nil until it is needed, and once the plan has no more use for it
	*replica
}

func tapeModels[A grad.Float, B any](cfg *Config[A, B], s *settings, workers int) ([]Model[A, B], *replicas.Plan) {
	var models []Model[A, B]
	cores := cmp.Or(workers, runtime.GOMAXPROCS(0))
	plan := replicas.NewPlan(s.Replicas, cores, func(i int) { models[i].(*tapeModel[A, B]).tape.Store(nil) })
	for range cmp.Or(s.Replicas, cores) {
		own := &replica{plan: plan, seed: s.Seed, rank: s.rank, metrics: map[string]float64{}, weights: map[string]float64{}}
		models = append(models, &tapeModel[A, B]{forward: cfg.Forward, trained: cfg.Optimizer.Params(), replica: own})
	}
	return models, plan
}

func (m *tapeModel[A, B]) TrainStep(ctx context.Context, batch B) (Output[A], error) {
	return m.run(ctx, batch, m.trained)
}

func (m *tapeModel[A, B]) ValidStep(ctx context.Context, batch B) (Output[A], error) {
	return m.run(ctx, batch, nil)
}

func (m *tapeModel[A, B]) run(ctx context.Context, batch B, trained *grad.Params[A]) (out Output[A], err error) {
	tape := m.tape.Load()
	if tape == nil {
		tape = nn.NewTape(trained)
		m.tape.Store(tape)
	}
	epoch, number, sideBySide := pipeline.BatchOf(ctx)
	tape.SetTrained(trained)
	tape.SetWorkers(m.plan.Workers(sideBySide))
	tape.Reset(m.seedOf(epoch, number))
	loss := m.forward(tape, batch)
	if err := tape.Check(loss); err != nil {
		return out, err
	}
	out.Weight, out.Loss = loss.Weight, loss.Mean() // The backward pass frees the terms.
	if trained != nil {
		out.Grads, err = tape.BackwardAndFree(loss)
		if err == nil && out.Weight > 0 && len(out.Grads) == 0 {
			err = configError("the loss depends on no parameter of the Optimizer: is that another model's, or a copy's? If only this batch has nothing to train, give its loss the Weight 0")
		}
	}
	m.plan.Record(trained != nil, replicas.Size(batch), tape.Bytes())
	out.Metrics, out.MetricWeights = m.means(tape.Metrics())
	return out, err
}

// replica is the part of a tapeModel that has no type parameter.
type replica struct {
	plan             *replicas.Plan
	seed             uint64
	rank             int
	metrics, weights map[string]float64
}

// seedOf returns the seed of a micro-batch's dropout. Each number goes through SplitMix64's mixer.
func (s *replica) seedOf(epoch, batch int) (seed uint64) {
	for _, n := range [...]uint64{s.seed, uint64(epoch), uint64(batch), uint64(s.rank)} {
		seed = exact.SplitMix(seed+n, 1)
	}
	return seed
}

// means returns a tape's metrics as an Output has them. A name that was reported
// several times gets the weighted mean.
func (s *replica) means(reported []nn.Metric) (metrics, weights map[string]float64) {
	clear(s.metrics)
	clear(s.weights)
	for _, m := range reported {
		if m.Weight == 0 {
			continue
		}
		mean, before := m.Mean, s.weights[m.Name]
		if before > 0 {
			mean = (float64(s.metrics[m.Name]*before) + float64(m.Mean*m.Weight)) / (before + m.Weight)
		}
		s.metrics[m.Name], s.weights[m.Name] = mean, before+m.Weight
	}
	return s.metrics, s.weights
}
