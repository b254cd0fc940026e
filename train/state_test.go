package train_test

import (
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// check runs a property that many times from a fixed seed, unless -rapid.checks or
// -rapid.seed say otherwise. With -short, rapid runs a fifth of them.
func check(t *testing.T, times int, property func(*rapid.T)) {
	for name, value := range map[string]int{"rapid.seed": 1, "rapid.checks": times} {
		if f := flag.Lookup(name); f.Value.String() == f.DefValue {
			require.NoError(t, f.Value.Set(fmt.Sprint(value)))
			defer func() { require.NoError(t, f.Value.Set(f.DefValue)) }()
		}
	}
	rapid.Check(t, property)
}

func drawWindow(t *rapid.T) grad.Config {
	return windows[rapid.SampledFrom(slices.Sorted(maps.Keys(windows))).Draw(t, "window")]
}

func drawData(t *rapid.T) []batch {
	data := uneven(rapid.IntRange(1, 12).Draw(t, "batches"), rapid.Uint64().Draw(t, "seed"))
	if spoiled := rapid.IntRange(0, 20).Draw(t, "spoiled"); spoiled < len(data) {
		data[spoiled].g = nan
	}
	return data
}

func TestStoppingAtAnyEventAndResumingOnOtherDevicesChangesNothing(t *testing.T) {
	dir := t.TempDir()
	check(t, 60, func(t *rapid.T) {
		acc, data, maxSteps := drawWindow(t), train.Slice(drawData(t)), rapid.IntRange(0, 8).Draw(t, "MaxSteps")
		build := func() *rig {
			r := network(acc, data).devices(rapid.IntRange(1, 5).Draw(t, "devices"))
			r.cfg.MaxSteps = maxSteps
			return r
		}
		want := build()
		summaries := want.mustFit(t)

		first, left := build(), rapid.IntRange(1, len(want.events)).Draw(t, "stop")
		first.on = func(train.Event) error {
			if left--; left == 0 {
				return train.ErrStop
			}
			return nil
		}
		got := first.mustFit(t)
		second := build()
		clear(second.w) // the frozen weight must come from the file too
		got = append(got, first.handOver(t, dir, second).mustFit(t)...)

		assert.Equal(t, want.w, second.w)
		assert.Equal(t, text(summaries...), text(got...))
		assert.Equal(t, story(want), story(first, second))
	})
}

func TestAnOpenWindowSurvivesASave(t *testing.T) {
	build := func() *rig { return scalar(3, slice(1, 2, 6)) }
	first, path := build(), filepath.Join(t.TempDir(), "x")
	first.on = at(train.BatchDone, 2, func() error { return checkpoint.Save(path, first.trainer()) })
	first.mustFit(t)

	second := build()
	require.NoError(t, checkpoint.Load(path, second.trainer()))
	assert.Equal(t, []train.Summary{{Steps: 1, Loss: 3}}, second.mustFit(t))
	assert.Equal(t, -3.0, second.w[0])
	assert.Equal(t, []string{"BatchDone 0/3/0", "StepDone 0/3/1", "EpochDone 1/0/1"}, trace(second.events))
}

// faults has, for each place where a user's code runs, a way to make it call
// fail once in the middle of a run of network.
var faults = map[string]func(r *rig, data []batch, fail func() error){
	"model": func(r *rig, _ []batch, fail func() error) {
		fail = once(1, fail)
		r.before = func(_ context.Context, _, batch int) error {
			if batch == 2 {
				return fail()
			}
			return nil
		}
	},
	"evaluator": func(r *rig, _ []batch, fail func() error) {
		var mu sync.Mutex
		fail = once(2, fail)
		for i, device := range r.cfg.Devices {
			r.cfg.Devices[i] = model{device.TrainStep, func(ctx context.Context, b batch) (output, error) {
				mu.Lock()
				defer mu.Unlock()
				if err := fail(); err != nil {
					return output{}, err
				}
				return device.(model).valid(ctx, b)
			}}
		}
	},
	"loader": func(r *rig, data []batch, fail func() error) {
		fail = once(4, fail)
		r.cfg.Train = tapped(data, func(context.Context, int) error { return fail() })
	},
	"schedule": func(r *rig, _ []batch, fail func() error) {
		schedule := r.cfg.Schedule
		fail = once(2, fail)
		r.cfg.Schedule = func(step int) float64 {
			if fail() != nil {
				return nan
			}
			return schedule(step)
		}
	},
	"optimizer": func(r *rig, _ []batch, fail func() error) { r.cfg.Optimizer = flaky{r.cfg.Optimizer, once(2, fail)} },

	"observer of EpochStarted": observerFault(train.EpochStarted, 2),
	"observer of BatchDone":    observerFault(train.BatchDone, 2),
	"observer of StepDone":     observerFault(train.StepDone, 1),
	"observer of EpochDone":    observerFault(train.EpochDone, 1),
}

func observerFault(kind train.EventKind, n int) func(*rig, []batch, func() error) {
	return func(r *rig, _ []batch, fail func() error) { r.on = at(kind, n, fail) }
}

// variants counts to n, so that each bit can choose something. With -short it
// gives only the last, which has every bit set.
func variants(n int) (all []int) {
	if testing.Short() {
		return []int{n - 1}
	}
	for i := range n {
		all = append(all, i)
	}
	return all
}

func faultError(fault string) error {
	if fault == "schedule" {
		return grad.ErrConfig
	}
	return errBoom
}

func TestAfterAFailureTheNextCallGoesOnWithNothingLostOrRepeated(t *testing.T) {
	acc, data, dir := grad.Config{Steps: 2, MaxNorm: 0.1}, batches(0.1, 0.9, 0.3, 0.2, 0.7), t.TempDir()
	want := network(acc, train.Slice(data))
	summaries := want.mustFit(t)

	for name, inject := range faults {
		for _, variant := range variants(8) {
			devices, panics, saved := 1+variant&1*2, variant&2 != 0, variant&4 != 0
			t.Run(fmt.Sprintf("%s/devices=%d,panics=%t,saved=%t", name, devices, panics, saved), func(t *testing.T) {
				r := network(acc, train.Slice(data)).devices(devices)
				var got []train.Summary
				if panics {
					inject(r, data, func() error { panic("boom") })
					assert.PanicsWithValue(t, "boom", func() { _, _ = r.fit() })
				} else {
					inject(r, data, returning(errBoom))
					var err error
					got, err = r.fit()
					require.ErrorIs(t, err, faultError(name))
				}
				rigs := []*rig{r}
				if saved {
					r = r.handOver(t, dir, network(acc, train.Slice(data)))
					rigs = append(rigs, r)
				}
				if got = append(got, r.mustFit(t)...); !panics {
					assert.Equal(t, summaries, got)
				}
				assert.Equal(t, want.w, r.w)
				assert.Equal(t, story(want), story(rigs...))
			})
		}
	}
	goleak.VerifyNone(t)
}

func TestEveryObserverGetsAnEventThatAnotherFailsOn(t *testing.T) {
	r := scalar(1, slice(3))
	other := errors.New("other")
	r.cfg.Observers = []train.Observer{at(train.EpochDone, 1, returning(errBoom)), r.cfg.Observers[0], at(train.EpochDone, 1, returning(other))}
	summary, err := r.epoch()
	assert.ErrorIs(t, err, errBoom)
	assert.ErrorIs(t, err, other)
	assert.Equal(t, train.Summary{Steps: 1, Loss: 3}, summary)
	_, err = r.epoch()
	assert.ErrorIs(t, err, train.ErrDone)
	assert.Len(t, r.of(train.EpochDone), 1)
}

func TestAContextThatHasEndedStartsNothing(t *testing.T) {
	ctx, cancel := interrupt(t)
	_ = cancel()
	r := scalar(1, slice(1))
	_, err := r.trainer().Fit(ctx)
	assert.Equal(t, context.Canceled, err)
	assert.Empty(t, r.events)
}

func TestAnInterruptedValidationGoesOnFromItsBatch(t *testing.T) {
	ctx, cancel := interrupt(t)
	r := scalar(1, slice(1))
	r.cfg.Valid = slice(1, 2, 6)
	calls, m := 0, r.cfg.Devices[0].(model)
	r.cfg.Devices[0] = model{m.train, func(ctx context.Context, b batch) (output, error) {
		if calls++; calls == 2 {
			_ = cancel()
		}
		return m.valid(ctx, b)
	}}
	_, err := r.trainer().Fit(ctx)
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, []train.Summary{{Steps: 1, Loss: 1, ValidLoss: 3}}, r.mustFit(t))
	assert.Equal(t, 3, calls)
}

// edited is a saved Trainer in which one tensor is replaced.
type edited struct {
	part state.Part
	name string
	data []byte
}

func (e edited) State(r *state.Registry) {
	r.Fail(state.Export(func(items []state.Item, tags map[string]string) error {
		for name, value := range tags {
			r.Tag(name, value)
		}
		for _, item := range items {
			if item.Name == e.name {
				if item.Data = e.data; len(item.Shape) == 1 {
					item.Shape = []int{len(e.data) / item.Type.Size()}
				}
			}
			switch shape := append([]int{}, item.Shape...); item.Type {
			case state.Uint8:
				state.Tensor(r, item.Name, item.Data, shape...)
			case state.Int64:
				state.Tensor(r, item.Name, decode[int64](item.Data), shape...)
			default:
				state.Tensor(r, item.Name, decode[float64](item.Data), shape...)
			}
		}
		return nil
	}, e.part))
}

func TestStateThatMakesNoSenseIsRefusedWhole(t *testing.T) {
	source, path := scalar(1, slice(5)), filepath.Join(t.TempDir(), "x")
	source.mustFit(t)
	for name, data := range map[string][]byte{
		"epoch":       encode(int64(-1)),
		"phase":       encode(int64(3)),
		"cursors":     encode([]int64{1, 2, 3}),
		"epoch_means": {1, 2, 3},
		"held":        {1, 2, 3},
	} {
		require.NoError(t, checkpoint.Save(path, edited{source.trainer(), "gradfold.trainer." + name, data}))
		r := scalar(1, slice(5))
		err := checkpoint.Load(path, r.trainer())
		assert.ErrorIs(t, err, checkpoint.ErrMismatch, name)
		assert.ErrorContains(t, err, name)
		assert.Zero(t, r.w[0], name)
		assert.Zero(t, r.position(), name)
	}
}

func encode[T int64 | []int64](v T) []byte { return must(binary.Append(nil, binary.NativeEndian, v)) }

func decode[T int64 | float64](b []byte) []T {
	values := make([]T, len(b)/8)
	must(binary.Decode(b, binary.NativeEndian, values))
	return values
}
