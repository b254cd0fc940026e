package train_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

var windows = map[string]grad.Config{
	"Steps":     {Steps: 4, MaxNorm: 1},
	"Ramp":      {Ramp: func(window int) int { return 1 + window%5 }},
	"Target":    {Target: 6},
	"MaxTarget": {Target: 3, MaxTarget: 9},
	"SkipBatch": {Steps: 3, NonFinite: grad.SkipBatch},
}

func TestAnyNumberOfDevicesGivesTheSameBits(t *testing.T) {
	data := uneven(17, 1)
	data[6] = batch{nan, 1}
	for name, acc := range windows {
		want := network(acc, train.Slice(data))
		summaries := want.mustFit(t)
		for _, devices := range []int{2, 5} {
			got := network(acc, streamOf(train.Slice(data))).devices(devices)
			got.before = func(context.Context, int, int) error {
				time.Sleep(rand.N(200 * time.Microsecond))
				return nil
			}
			assert.Equal(t, summaries, got.mustFit(t), name)
			assert.Equal(t, want.w, got.w, name)
			assert.Equal(t, story(want), story(got), name)
		}
	}
}

func TestDevicesRunSideBySide(t *testing.T) {
	r := scalar(3, slice(1, 2, 3)).devices(3)
	r.cfg.Valid = slice(1, 2, 3)
	var training, validation sync.WaitGroup
	training.Add(3)
	validation.Add(3)
	for i, device := range r.cfg.Devices {
		meeting := func(all *sync.WaitGroup) stepper {
			return func(ctx context.Context, b batch) (output, error) {
				all.Done()
				all.Wait()
				return device.TrainStep(ctx, b)
			}
		}
		r.cfg.Devices[i] = model{meeting(&training), meeting(&validation)}
	}
	assert.Equal(t, []train.Summary{{Steps: 1, Loss: 2, ValidLoss: 2}}, r.mustFit(t))
}

func TestLoadingOverlapsWithCompute(t *testing.T) {
	loadingThird := make(chan struct{})
	r := scalar(1, tapped(batches(1, 2, 3), func(_ context.Context, i int) error {
		if i == 2 {
			close(loadingThird)
		}
		return nil
	}))
	r.before = func(context.Context, int, int) error { <-loadingThird; return nil }
	r.mustFit(t)
	assert.Equal(t, -6.0, r.w[0])
}

func TestALongStreamArrivesWholeAndASlowOneIsNotReadFarAhead(t *testing.T) {
	for _, c := range []struct {
		batches, ahead int
		loading        time.Duration
	}{{3000, 256 + 1, 0}, {24, 8 + 1, 250 * time.Microsecond}} {
		var loaded atomic.Int32
		r := scalar(1, tapped(slices.Repeat(batches(1), c.batches), func(_ context.Context, i int) error {
			time.Sleep(c.loading)
			loaded.Store(int32(i))
			return nil
		}))
		r.cfg.Observers = nil
		r.before = func(_ context.Context, _, batch int) error {
			if batch%2000 == 0 {
				time.Sleep(30 * time.Millisecond) // time enough to load everything
			}
			if lead := int(loaded.Load()) - batch; lead > c.ahead {
				return fmt.Errorf("the loader is %d batches ahead", lead)
			}
			return nil
		}
		r.mustFit(t)
		assert.Equal(t, -float64(c.batches), r.w[0])
	}
}

func TestAModelSeesTheValuesOfTheCallersContext(t *testing.T) {
	type key struct{}
	r := scalar(1, slice(1))
	var got any
	r.before = func(ctx context.Context, _, _ int) error { got = ctx.Value(key{}); return nil }
	must(r.trainer().Fit(context.WithValue(t.Context(), key{}, 7)))
	assert.Equal(t, 7, got)
}

func TestABatchThatOvershootsATargetIsRunAgainOnTheNewWeights(t *testing.T) {
	r := scalar(0, train.Slice([]batch{{1, 2}, {2, 2}, {4, 2}})).devices(3)
	r.cfg.Accumulation.Target = 2
	var mu sync.Mutex
	saw := map[int][]float64{}
	r.before = func(_ context.Context, _, batch int) error {
		mu.Lock()
		defer mu.Unlock()
		if saw[batch] = append(saw[batch], r.w[0]); batch == 2 && r.w[0] == 0 {
			return errBoom // one device would never have run it on these weights
		}
		return nil
	}
	r.mustFit(t)
	// Once a weight is known, the Trainer stops starting more than will fit.
	assert.Equal(t, map[int][]float64{0: {0}, 1: {0, -1}, 2: {0, -3}}, saw)
	assert.Len(t, r.of(train.BatchDone), 3)
	assert.Equal(t, -7.0, r.w[0])
}

func TestNoModelRunsDuringAStepsOrAnEpochsEvents(t *testing.T) {
	for name, acc := range windows {
		r := network(acc, train.Slice(uneven(7, 2))).devices(4)
		r.cfg.Checkpoints = train.Checkpoints{Dir: t.TempDir(), Every: 3}
		var begun, running atomic.Int32
		for i, device := range r.cfg.Devices {
			watched := func(ctx context.Context, b batch) (output, error) {
				begun.Add(1)
				running.Add(1)
				defer running.Add(-1)
				time.Sleep(rand.N(300 * time.Microsecond))
				return device.TrainStep(ctx, b)
			}
			r.cfg.Devices[i] = model{watched, watched}
		}
		r.on = func(e train.Event) error {
			if e.Kind != train.BatchDone {
				before := begun.Load()
				assert.Zero(t, running.Load(), "%s: %v", name, e.Kind)
				runtime.Gosched()
				assert.Equal(t, before, begun.Load(), "%s: %v", name, e.Kind)
			}
			return nil
		}
		r.mustFit(t)
	}
}

func TestALoaderThatIsBlockedWhenTheContextEndsLosesNothing(t *testing.T) {
	for _, devices := range []int{1, 3} {
		for _, parting := range []error{context.Canceled, errQuiet, errBoom} {
			ctx, cancel := interrupt(t)
			block := true
			r := scalar(4, tapped(batches(1, 2, 6, 7), func(ctx context.Context, i int) error {
				if i == 2 && block {
					<-ctx.Done()
					return parting
				}
				return nil
			})).devices(devices)
			// This also shows that the waiting loader holds up no finished batch.
			r.on = at(train.BatchDone, 2, func() error { time.AfterFunc(time.Millisecond, func() { _ = cancel() }); return nil })
			_, err := r.trainer().RunEpoch(ctx)
			require.ErrorIs(t, err, context.Canceled)
			goleak.VerifyNone(t)
			assert.Equal(t, [3]int{0, 2, 0}, r.position())

			block = false
			r.mustFit(t)
			assert.Equal(t, -4.0, r.w[0])
		}
	}
}

func TestAFailureCancelsTheOtherDevicesAndTheLoader(t *testing.T) {
	r := scalar(3, tapped(batches(1, 2, 3, 4), func(ctx context.Context, i int) error {
		if i == 3 {
			<-ctx.Done()
		}
		return nil
	})).devices(3)
	r.before = func(ctx context.Context, _, batch int) error {
		if batch == 0 {
			return errBoom
		}
		<-ctx.Done()
		return ctx.Err()
	}
	_, err := r.fit()
	assert.ErrorIs(t, err, errBoom)
	assert.EqualError(t, err, "train: running training batch 0 of epoch 0: boom")
	goleak.VerifyNone(t)
}

func TestARunTimePanicKeepsTheModelsStack(t *testing.T) {
	r := scalar(2, slice(1, 2)).devices(2)
	r.before = outOfRange
	defer func() {
		fault, ok := recover().(runtime.Error)
		require.True(t, ok)
		assert.Contains(t, fault.Error(), "index out of range")
		assert.Contains(t, fault.Error(), "outOfRange")
		goleak.VerifyNone(t)
	}()
	_, _ = r.fit()
}

func outOfRange(_ context.Context, _, batch int) error { return []error{nil}[batch] }

func TestGoexitInAModelEndsTheCallersGoroutine(t *testing.T) {
	r := scalar(2, slice(1, 2)).devices(2)
	r.before = func(context.Context, int, int) error { runtime.Goexit(); return nil }
	result := make(chan string, 1)
	go func() {
		defer close(result)
		result <- fmt.Sprint(r.fit())
	}()
	assert.Empty(t, <-result)
	goleak.VerifyNone(t)
}

func TestAPanicInABatchThatOvershotIsStillRaised(t *testing.T) {
	r := scalar(0, slice(1, 2)).devices(2)
	r.cfg.Accumulation.Target = 1
	r.before = func(_ context.Context, _, batch int) error {
		if batch == 1 && r.w[0] == 0 {
			panic("overshot")
		}
		return nil
	}
	assert.PanicsWithValue(t, "overshot", func() { _, _ = r.fit() })
	r.mustFit(t)
	assert.Equal(t, -3.0, r.w[0])
}
