package train_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"weak"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

type tape = nn.Tape[float64]

// forwarding has r run forward in place of its devices.
func forwarding(r *rig, forward func(*tape, batch) nn.Loss[float64]) *rig {
	r.cfg.Devices, r.cfg.Forward = nil, forward
	return r
}

// squares is scalar with the loss (w − g)², once for each unit of a batch's weight.
func squares(k int, data train.Loader[batch]) *rig {
	r := scalar(k, data)
	w, _ := r.params.Lookup("w")
	return forwarding(r, func(t *tape, b batch) nn.Loss[float64] {
		n := int(b.weight)
		targets := t.Input(slices.Repeat([]float64{b.g}, n), n, 1)
		t.Metric("g", b.g, 1)
		t.Metric("g", 0, 3)
		t.Metric("never", nan, 0)
		return nn.SquaredError(nn.Add(t.Input(make([]float64, n), n, 1), t.Param(w)), targets)
	})
}

// withDropout is a classifier of two layers, of which the first bias is frozen.
func withDropout(acc grad.Config, data train.Loader[batch]) *rig {
	r := &rig{params: new(grad.Params[float64])}
	b := nn.NewBuilder(r.params, 1)
	hidden, out := b.Linear("hidden", 3, 8), b.Linear("out", 8, 2)
	r.w, r.replica = hidden.Weight.Data(), func() model { return model{} }
	r.cfg = config{Schedule: opt.Constant(0.05), Accumulation: acc, Train: data, Valid: slice(0.1, 0.7, 0.4), Seed: 5}
	trained := r.params.Select(func(p grad.Param[float64, grad.Dyn]) bool { return p.Name() != "hidden.bias" })
	averaged(r.setUp(opt.NewAdamW(trained, opt.DefaultAdamW()))).cfg.Epochs = 2
	return forwarding(r, func(t *tape, b batch) nn.Loss[float64] {
		random := rand.New(rand.NewPCG(uint64(b.g*1e6), 0))
		x, values := t.NewInput(int(b.weight), 3)
		labels := make([]int, int(b.weight))
		for i := range values {
			values[i], labels[i/3] = random.Float64(), random.IntN(2)
		}
		return nn.CrossEntropy(out.Forward(nn.Dropout(nn.Tanh(hidden.Forward(x)), 0.5)), labels)
	})
}

func TestForwardTrainsAndValidatesUnderEveryModeAndWithDelayed(t *testing.T) {
	// The gradients of the four terms at w = 0 are −16, −8, −8 and −8.
	for mode, want := range map[grad.Mode]float64{grad.Mean: 1.25, grad.MeanOfSums: 1.25, grad.Sum: 5} {
		for _, delayed := range []bool{false, true} {
			r := squares(3, train.Slice([]batch{{8, 1}, {9, 0}, {4, 3}}))
			r.cfg.Accumulation.Mode, r.cfg.Schedule, r.cfg.Valid = mode, opt.Constant(0.125), slice(want+2)
			if delayed {
				r.cfg.Optimizer = must(opt.NewDelayed(r.cfg.Optimizer, opt.DefaultDelayed()))
			}
			assert.Equal(t, []train.Summary{{
				Steps: 1, Loss: (64 + 3*16) / 4, Metrics: map[string]float64{"g": (8 + 4) / 8.0},
				ValidLoss: 4, ValidMetrics: map[string]float64{"g": (want + 2) / 4},
			}}, r.mustFit(t), mode)
			assert.Equal(t, want, r.w[0], mode)
		}
	}
}

func TestDropoutHasTheSameBitsOnAnyReplicasAndAfterAStop(t *testing.T) {
	data := train.Slice(uneven(11, 2))
	for name, acc := range windows {
		want := withDropout(acc, data)
		want.cfg.Replicas = 1
		want.mustFit(t)
		for _, replicas := range []int{0, 2, 5} {
			first, resumed := withDropout(acc, streamOf(data)), withDropout(acc, data)
			first.cfg.Replicas, first.on = replicas, stopAt(train.BatchDone, 7+replicas)
			first.mustFit(t)
			first.handOver(t, t.TempDir(), resumed).mustFit(t)
			assert.Equal(t, want.w, resumed.w, name)
			assert.Equal(t, story(want), story(first, resumed), name)
		}
	}
}

func TestDropoutDiffersBySeedEpochBatchAndRankAndIsOffInValidation(t *testing.T) {
	var mu sync.Mutex
	masks, ones := map[string]int{}, slices.Repeat([]float64{1}, 64)
	for seed := range uint64(2) {
		j := jobOf(squares(1, slice(0, 0, 0)), squares(1, slice(0, 0, 0)))
		for _, r := range j.rigs {
			loss := r.cfg.Forward
			r.cfg.Seed, r.cfg.Epochs, r.cfg.Valid = seed, 2, slice(0)
			r.cfg.Forward = func(t *tape, b batch) nn.Loss[float64] {
				mu.Lock()
				defer mu.Unlock()
				masks[fmt.Sprint(nn.Dropout(t.Input(ones, 1, 64), 0.5).Data())]++
				return loss(t, b)
			}
		}
		j.mustFit(t)
	}
	assert.Equal(t, 2*2*2, masks[fmt.Sprint(ones)])
	assert.Len(t, masks, 1+2*2*2*3)
}

// tapesOf runs batches whose weight is the MiB that they need, on eight cores. It
// returns the number of tapes that were used, and of those that the Trainer has kept.
func tapesOf(t *testing.T, replicas int, mebibytes ...float64) (used, kept int) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	var data []batch
	for _, size := range mebibytes {
		data = append(data, batch{size, 1})
	}
	r := squares(len(data), train.Slice(data))
	loss, tapes := r.cfg.Forward, map[weak.Pointer[tape]]bool{}
	var mu sync.Mutex
	r.cfg.Replicas, r.cfg.Valid = replicas, slice(0, 0, 0, 0)
	r.cfg.Forward = func(t *tape, b batch) nn.Loss[float64] {
		t.NewInput(int(b.g), 1<<17)
		mu.Lock()
		defer mu.Unlock()
		tapes[weak.Make(t)] = true
		return loss(t, b)
	}
	r.mustFit(t)
	runtime.GC()
	for pointer := range tapes {
		if pointer.Value() != nil {
			kept++
		}
	}
	runtime.KeepAlive(r)
	return len(tapes), kept
}

func TestMoreCoresRunSmallBatchesSideBySideAndDoNotMultiplyALargeOnesMemory(t *testing.T) {
	small := make([]float64, 20)
	used, _ := tapesOf(t, 0, small...)
	assert.Equal(t, 8, used)
	used, _ = tapesOf(t, 3, small...)
	assert.Equal(t, 3, used)
	used, _ = tapesOf(t, 0, 0, 33, 33, 33)
	assert.Equal(t, 1, used, "validation has the same tape")
	_, kept := tapesOf(t, 0, slices.Concat(small, []float64{33}, small)...)
	assert.Equal(t, 1, kept)
}

func TestAWindowOfOneBatchUsesOneTape(t *testing.T) {
	r := squares(1, slice(1, 2, 3))
	loss, tapes := r.cfg.Forward, map[*tape]bool{}
	r.cfg.Replicas, r.cfg.Forward = 4, func(t *tape, b batch) nn.Loss[float64] { tapes[t] = true; return loss(t, b) }
	r.mustFit(t)
	assert.Len(t, tapes, 1)
}

func TestAMistakeInForwardNamesItsBatchAndLosesNothing(t *testing.T) {
	for _, pass := range []string{"training", "validation"} {
		r := squares(1, slice(1, 2))
		loss, spoil := r.cfg.Forward, true
		r.cfg.Valid, r.cfg.Schedule = slice(1, 2), opt.Constant(0.5)
		r.cfg.Forward = func(t *tape, b batch) nn.Loss[float64] {
			if b.g == 2 && spoil && t.Training() == (pass == "training") {
				t.Input(nil, 2, 2)
			}
			return loss(t, b)
		}
		err := second(r.fit())
		assert.ErrorIs(t, err, grad.ErrShape)
		assert.ErrorContains(t, err, pass+" batch 1 of epoch 0")
		assert.ErrorContains(t, err, "forward_test.go")
		spoil = false
		assert.Equal(t, 0.5, r.mustFit(t)[0].ValidLoss)
	}
	r := forwarding(scalar(1, slice(1)), func(*tape, batch) (none nn.Loss[float64]) { return none })
	assert.Error(t, second(r.fit()))
}

func TestLargeBatchesAfterSmallOnesRunOnOneTape(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(8))
	r := squares(1, nil)
	var mu sync.Mutex
	tapes := map[int]map[*tape]bool{1: {}, 5000: {}}
	trainer := must(train.New(train.Config[float64, []int]{
		Optimizer: r.cfg.Optimizer, Schedule: r.cfg.Schedule, Epochs: 1, Accumulation: grad.Config{Steps: 28},
		Train: train.Slice(append(slices.Repeat([][]int{{0}}, 20), slices.Repeat([][]int{make([]int, 5000)}, 8)...)),
		Forward: func(t *tape, tokens []int) nn.Loss[float64] {
			t.NewInput(len(tokens), 1024)
			mu.Lock()
			defer mu.Unlock()
			tapes[len(tokens)][t] = true
			return r.cfg.Forward(t, batch{1, 1})
		},
	}))
	must(trainer.Fit(t.Context()))
	assert.Len(t, tapes[1], 8)
	assert.Len(t, tapes[5000], 1)
}

func TestAForwardThatReachesNoTrainedParameterIsAnError(t *testing.T) {
	r := squares(1, slice(1, 2))
	r.cfg.Optimizer = scalar(1, nil).cfg.Optimizer // It is another model's.
	assert.ErrorContains(t, second(r.fit()), "no parameter of the Optimizer")
}
