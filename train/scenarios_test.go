package train_test

import (
	"context"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// The runs in this file also wrote testdata/release1, so they must stay as they
// are, and use only the API of the first release.

// overflowing has w = 1e306, gradient w and one step an epoch. At rate 5 each
// step multiplies w by −4, so the fourth overflows.
func overflowing(dir string, rate float64, epochs int) *rig {
	r := scalar(1, slice(0))
	step := r.cfg.Devices[0].TrainStep
	r.cfg.Devices[0] = model{train: func(ctx context.Context, _ batch) (output, error) { return step(ctx, batch{r.w[0], 1}) }}
	r.w[0], r.cfg.Schedule, r.cfg.Epochs, r.cfg.Checkpoints.Dir = 1e306, opt.Constant(rate), epochs, dir
	return r
}

// fineTuning has the weights "head" and "body.0", which always get a gradient of
// 1. Those that are named are trained by SGD at rate 1 with a momentum of 0.5,
// in epochs of two windows of two batches.
func fineTuning(dir string, epochs int, trained ...string) *rig {
	r := &rig{params: new(grad.Params[float64]), w: []float64{0, 0}}
	head, body := must(r.params.Add("head", r.w[:1])), must(r.params.Add("body.0", r.w[1:]))
	r.replica = func() model {
		return model{train: func(context.Context, batch) (output, error) {
			return output{Weight: 1, Grads: []grad.Grad[float64]{head.Dense([]float64{1}), body.Dense([]float64{1})}}, nil
		}}
	}
	r.cfg = config{Schedule: opt.Constant(1), Accumulation: grad.Config{Steps: 2}, Train: slice(0, 0, 0, 0)}
	view := r.params.Select(func(p grad.Param[float64, grad.Dyn]) bool { return slices.Contains(trained, p.Name()) })
	r.setUp(opt.NewSGD(view, opt.SGDConfig{Momentum: 0.5}))
	r.cfg.Epochs, r.cfg.Checkpoints.Dir = epochs, dir
	return r
}

// withSkips is a job of network on 11 batches, of which one is NaN.
func withSkips(dir string, processes int) *job {
	data := uneven(11, 7)
	data[2] = batch{nan, 1}
	j := networks(processes, grad.Config{Steps: 2, MaxNorm: 1}, data, dir)
	j.rigs[0].cfg.Checkpoints.Keep = 1
	return j
}

func stopAt(kind train.EventKind, n int) train.Observer { return at(kind, n, returning(train.ErrStop)) }
