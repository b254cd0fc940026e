package train_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// The parameter sets here are too small to start grad's persistent workers, so
// any goroutine that is left is the Trainer's.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	errBoom = errors.New("boom")
	nan     = math.NaN()
)

// batch is a gradient g of the given weight. Its loss is also g.
type batch struct{ g, weight float64 }

func batches(gs ...float64) []batch {
	bs := make([]batch, len(gs))
	for i, g := range gs {
		bs[i] = batch{g, 1}
	}
	return bs
}

func slice(gs ...float64) train.Loader[batch] { return train.Slice(batches(gs...)) }

// streamOf hides l's kind and length, so that it is read on a goroutine.
func streamOf(l train.Loader[batch]) train.Loader[batch] { return train.Stream(l.Batches) }

type (
	config  = train.Config[float64, batch]
	trainer = train.Trainer[float64, batch]
	output  = train.Output[float64]
	stepper = func(context.Context, batch) (output, error)
)

type model struct{ train, valid stepper }

func (m model) TrainStep(ctx context.Context, b batch) (output, error) { return m.train(ctx, b) }
func (m model) ValidStep(ctx context.Context, b batch) (output, error) { return m.valid(ctx, b) }

// rig is a run under test. Change cfg, and then call its methods.
type rig struct {
	cfg     config
	params  *grad.Params[float64]
	w       []float64
	events  []train.Event
	replica func() model

	// These may be nil. before runs at the start of each TrainStep.
	before func(ctx context.Context, epoch, batch int) error
	on     train.Observer

	built *trainer
}

func (r *rig) setUp(optimizer opt.Optimizer[float64], err error) *rig {
	if err != nil {
		panic(err)
	}
	r.cfg.Optimizer, r.cfg.Epochs = optimizer, 1
	r.cfg.Observers = []train.Observer{func(e train.Event) error {
		r.events = append(r.events, e)
		if r.on == nil {
			return nil
		}
		return r.on(e)
	}}
	return r.devices(1)
}

func (r *rig) devices(n int) *rig {
	r.cfg.Devices = nil
	for range n {
		m := r.replica()
		step := m.train
		m.train = func(ctx context.Context, b batch) (output, error) {
			if r.before != nil {
				epoch, i := train.BatchOf(ctx)
				if err := r.before(ctx, epoch, i); err != nil {
					return output{}, err
				}
			}
			return step(ctx, b)
		}
		r.cfg.Devices = append(r.cfg.Devices, m)
	}
	return r
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// scalar is for hand arithmetic: one weight w = 0, plain SGD at rate 1, and k
// micro-batches to a window.
func scalar(k int, data train.Loader[batch]) *rig {
	r := &rig{params: new(grad.Params[float64]), w: []float64{0}}
	w := must(r.params.Add("w", r.w))
	r.replica = func() model {
		g := []float64{0}
		grads := []grad.Grad[float64]{w.Dense(g)}
		step := func(_ context.Context, b batch) (output, error) {
			g[0] = b.g
			return output{Grads: grads, Weight: b.weight, Loss: b.g}, nil
		}
		return model{step, step}
	}
	r.cfg = config{Schedule: opt.Constant(1), Accumulation: grad.Config{Steps: k}, Train: data}
	return r.setUp(opt.NewSGD(r.params, opt.SGDConfig{}))
}

// network is for comparing runs bit by bit. Its gradients depend on the
// weights and on BatchOf, one is sparse, one parameter is frozen, and its
// replicas reuse their memory.
func network(acc grad.Config, data train.Loader[batch]) *rig {
	r := &rig{params: new(grad.Params[float64]), w: []float64{0.3, -0.2, 0.1, 0.5, 0.6, 0.7, 0.8, 1.5}}
	dense := must(r.params.Add("dense", r.w[:3]))
	table := must(r.params.Add("table", r.w[3:7], 4, 1))
	must(r.params.Add("frozen", r.w[7:]))
	r.replica = func() model {
		g, row, metrics := make([]float64, 4), []int{0}, map[string]float64{}
		step := func(ctx context.Context, b batch) (output, error) {
			epoch, i := train.BatchOf(ctx)
			noise := rand.New(rand.NewPCG(uint64(epoch), uint64(i)))
			row[0] = noise.IntN(4)
			residual := r.w[0] + r.w[1] + r.w[2] + r.w[3+row[0]] - b.g*r.w[7]
			for j := range g {
				g[j] = residual * noise.Float64()
			}
			clear(metrics)
			if metrics["abs"] = math.Abs(residual); i%2 == 1 {
				metrics["odd"] = residual
			}
			grads := []grad.Grad[float64]{dense.Dense(g[:3]), table.Rows(row, g[3:])}
			return output{Grads: grads, Weight: b.weight, Loss: residual * residual, Metrics: metrics}, nil
		}
		return model{step, step}
	}
	r.cfg = config{Schedule: opt.Linear(0.1, 0.01, 20), Accumulation: acc, Train: data, Valid: slice(0.1, 0.7, 0.4), MaxSkips: 100}
	trained := r.params.Select(func(p grad.Param[float64, grad.Dyn]) bool { return p.Name() != "frozen" })
	r.setUp(opt.NewAdamW(trained, opt.DefaultAdamW()))
	r.cfg.Epochs = 2
	return r
}

// uneven makes n batches with weights from 0 to 4, the first not 0.
func uneven(n int, seed uint64) []batch {
	random := rand.New(rand.NewPCG(seed, 0))
	bs := make([]batch, n)
	for i := range bs {
		bs[i] = batch{random.Float64(), float64(random.IntN(5))}
	}
	bs[0].weight++
	return bs
}

func (r *rig) trainer() *trainer {
	if r.built == nil {
		r.built = must(train.New(r.cfg))
	}
	return r.built
}

func (r *rig) fit() ([]train.Summary, error) { return r.trainer().Fit(context.Background()) }
func (r *rig) epoch() (train.Summary, error) { return r.trainer().RunEpoch(context.Background()) }

func (r *rig) mustFit(t require.TestingT) []train.Summary {
	summaries, err := r.fit()
	require.NoError(t, err)
	return summaries
}

func (r *rig) position() [3]int {
	p := r.trainer().Position()
	return [3]int{p.Epoch, p.Batch, p.Step}
}

// handOver saves r and loads the file into next.
func (r *rig) handOver(t require.TestingT, dir string, next *rig) *rig {
	path := filepath.Join(dir, "handover.safetensors")
	require.NoError(t, checkpoint.Save(path, r.trainer()))
	require.NoError(t, checkpoint.Load(path, next.trainer()))
	return next
}

func (r *rig) of(kinds ...train.EventKind) []train.Event {
	return slices.DeleteFunc(slices.Clone(r.events), func(e train.Event) bool { return !slices.Contains(kinds, e.Kind) })
}

// trace lists events as kind and position.
func trace(events []train.Event) (lines []string) {
	for _, e := range events {
		lines = append(lines, fmt.Sprintf("%v %d/%d/%d", e.Kind, e.Position.Epoch, e.Position.Batch, e.Position.Step))
	}
	return lines
}

// story is every detail of the training events, as text in which NaN equals NaN.
func story(rigs ...*rig) (lines []string) {
	for _, r := range rigs {
		for _, e := range r.of(train.EpochStarted, train.BatchDone, train.StepDone, train.Skipped, train.EpochDone, train.ValidDone) {
			lines = append(lines, fmt.Sprint(trace([]train.Event{e}), e.Loss, e.Weight, e.LR, e.GradNorm, e.NoiseScale, e.Metrics, text(e.Summary)))
		}
	}
	return lines
}

func text(summaries ...train.Summary) string { return fmt.Sprintf("%+v", summaries) }

// at is an observer that calls f on the nth event of a kind, counted from 1.
func at(kind train.EventKind, n int, f func() error) train.Observer {
	return func(e train.Event) error {
		if e.Kind == kind {
			if n--; n == 0 {
				return f()
			}
		}
		return nil
	}
}

func returning(err error) func() error { return func() error { return err } }

// interrupt returns a context, and a function for at that ends it.
func interrupt(t testing.TB) (context.Context, func() error) {
	ctx, cancel := context.WithCancel(t.Context())
	return ctx, func() error { cancel(); return nil }
}

// tapped is a stream of bs that calls tap before each batch, and at the end.
// It ends in silence if tap returns errQuiet.
func tapped(bs []batch, tap func(ctx context.Context, i int) error) train.Loader[batch] {
	return train.Stream(func(ctx context.Context, _, skip int) iter.Seq2[batch, error] {
		return func(yield func(batch, error) bool) {
			for i := skip; ; i++ {
				if err := tap(ctx, i); err != nil {
					if !errors.Is(err, errQuiet) {
						yield(batch{}, err)
					}
					return
				}
				if i == len(bs) || !yield(bs[i], nil) {
					return
				}
			}
		}
	})
}

var errQuiet = errors.New("quiet")

// flaky is an optimizer whose Step first asks fail.
type flaky struct {
	opt.Optimizer[float64]
	fail func() error
}

func (f flaky) Step(g *grad.Gradients[float64], lr float64) error {
	if err := f.fail(); err != nil {
		return err
	}
	return f.Optimizer.Step(g, lr)
}

// once calls f on the nth call, counted from 1.
func once(n int, f func() error) func() error {
	return func() error {
		if n--; n == 0 {
			return f()
		}
		return nil
	}
}
