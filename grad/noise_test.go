package grad_test

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
	"github.com/gradfold/gradfold/matrix"
)

// noisy makes gradients whose samples are 1 plus normal noise in each element,
// so that the noise scale is the variance.
type noisy struct {
	*grad.Accumulator[float32]
	ps       *grad.Params[float32]
	w        grad.Param[float32, grad.Dyn]
	random   *rand.Rand
	variance float64
	form     int
}

const noisyElements = 512

func newNoisy(cfg grad.Config, variance float64, seed uint64) *noisy {
	ps, w := single[float32](1, noisyElements)
	return &noisy{Accumulator: must(grad.NewAccumulator(ps, cfg)), ps: ps, w: w, random: rand.New(rand.NewPCG(seed, 1)), variance: variance}
}

// add adds a micro-batch of some samples.
func (n *noisy) add(samples float64) {
	values, factor := make([]float32, noisyElements), samples
	if n.Config().Mode == grad.Mean {
		factor = 1
	}
	for i := range values {
		values[i] = float32(factor * (1 + n.random.NormFloat64()*math.Sqrt(n.variance/samples)))
	}
	row := matrix.Of(values, 1, noisyElements)
	forms := []grad.Grad[float32]{n.w.Dense(values), n.w.Rows([]int{0}, values), n.w.Product(matrix.Of([]float32{1}, 1, 1), row)}
	check(n.Add(samples, forms[n.form]))
}

// window fills and closes a window of micro-batches of 8, and returns its weight.
func (n *noisy) window() float64 {
	for !n.Ready() {
		n.add(8)
	}
	weight := n.Weight()
	must(n.Take())
	return weight
}

func estimate[A grad.Float](t *testing.T, acc *grad.Accumulator[A]) float64 {
	t.Helper()
	scale, ok := acc.NoiseScale()
	require.True(t, ok)
	return scale
}

func TestTheNoiseScaleOfOneWindowByHand(t *testing.T) {
	acc, add := scalarWindow(grad.Config{Steps: 3, TrackNoise: true, Scale: 7, MaxNorm: 1, MaxValue: 1})
	check(add(2, 5))
	must(acc.Take())
	check(add(0, math.NaN()))
	check(add(2, 5))
	check(add(6, 11./3))
	_, ok := acc.NoiseScale()
	assert.False(t, ok, "after a window of one micro-batch")
	must(acc.Take())
	// The means are 5 over 2 samples and 4 over 8: tr(Σ) = (25-16)/(1/2-1/8) and |G|² = (8·16-2·25)/(8-2).
	assert.InEpsilon(t, 24./13, estimate(t, acc), 1e-12)
}

func TestTheNoiseScaleFindsKnownNoiseWithUnevenWeights(t *testing.T) {
	for mode := grad.Mean; mode <= grad.Sum; mode++ {
		for form, variance := range []float64{200, 30, 2} {
			if testing.Short() && form != int(mode) {
				continue
			}
			n := newNoisy(grad.Config{Steps: 4, Mode: mode, TrackNoise: true}, variance, 1)
			n.form = form
			for range 100 {
				for !n.Ready() {
					n.add([]float64{1, 3, 10, 40}[n.random.IntN(4)])
				}
				must(n.Take())
			}
			assert.InEpsilon(t, variance, estimate(t, n.Accumulator), 0.1, "%v, form %d", mode, form)
		}
	}
}

func TestTrackingNoiseChangesNoBit(t *testing.T) {
	for form := range 3 {
		plain, tracked := newNoisy(grad.Config{Steps: 3, MaxNorm: 1}, 5, 1), newNoisy(grad.Config{Steps: 3, MaxNorm: 1, TrackNoise: true}, 5, 1)
		plain.form, tracked.form = form, form
		for batches := 1; batches <= 4; batches++ {
			for i := range batches {
				plain.add(float64(3 + i))
				tracked.add(float64(3 + i))
			}
			require.True(t, slices.Equal(must(must(plain.Take()).MarshalBinary()), must(must(tracked.Take()).MarshalBinary())))
		}
		_, ok := plain.NoiseScale()
		assert.False(t, ok)
	}
}

func TestBadWindowsDoNotSpoilTheNoiseScale(t *testing.T) {
	n := newNoisy(grad.Config{Steps: 2, TrackNoise: true}, 20, 1)
	for range 20 {
		n.window()
	}
	before := estimate(t, n.Accumulator)
	n.add(8)
	check(n.Add(8, n.w.Blocks(1, []int{0}, []float32{float32(math.NaN())})))
	require.ErrorIs(t, errOf(n.Take()), grad.ErrNonFinite)
	n.add(8)
	n.Reset()
	assert.Equal(t, before, estimate(t, n.Accumulator))

	check(n.Add(8, n.w.Blocks(1, []int{0}, []float32{1e18})))
	for range 300 {
		n.window()
	}
	assert.InEpsilon(t, 20, estimate(t, n.Accumulator), 0.25)
}

func TestMaxTargetFollowsTheNoiseScaleWithinItsBounds(t *testing.T) {
	for variance, want := range map[float64]float64{1: 16, 60: 64, 1000: 96} {
		n := newNoisy(grad.Config{Target: 16, MaxTarget: 96}, variance, 1)
		assert.Equal(t, 16.0, n.window(), "with no estimate")
		for range 40 {
			n.window()
		}
		assert.Equal(t, want, n.window())
	}
}

func TestMaxTargetAdaptsWhenOneMicroBatchFillsAWindow(t *testing.T) {
	for _, target := range []float64{8, 3} {
		n := newNoisy(grad.Config{Target: target, MaxTarget: 96}, 1, 1)
		for range 10 { // With little noise, every other window has a second micro-batch.
			require.Equal(t, 8.0, n.window())
			n.Accumulator = resumed(t, n.ps, n.Accumulator)
			require.Equal(t, 16.0, n.window())
		}
		n.variance = 60
		for range 400 {
			n.window()
		}
		assert.Equal(t, 64.0, n.window())
	}
	n := newNoisy(grad.Config{Target: 4, MaxTarget: 8}, 60, 1)
	assert.Equal(t, []float64{8, 8}, []float64{n.window(), n.window()}, "where one micro-batch reaches MaxTarget")
}

func TestBadNoiseAndClampSettingsNameTheirField(t *testing.T) {
	ps, _ := single[float32](1)
	for field, configs := range map[string][]grad.Config{
		"MaxValue":  {{Steps: 1, MaxValue: -1}, {Steps: 1, MaxValue: math.NaN()}, {Steps: 1, MaxValue: math.Inf(1)}},
		"MaxTarget": {{Steps: 1, MaxTarget: 4}, {Target: 5, MaxTarget: 4}, {Target: 1, MaxTarget: -1}, {Target: 1, MaxTarget: math.NaN()}, {Target: 1, MaxTarget: math.Inf(1)}},
	} {
		for _, cfg := range configs {
			err := errOf(grad.NewAccumulator(ps, cfg))
			assert.ErrorIs(t, err, grad.ErrConfig)
			assert.ErrorContains(t, err, field)
		}
	}
}

func TestTheNoiseScaleResumesExactlyFromAnyMicroBatch(t *testing.T) {
	cfg := grad.Config{Target: 16, MaxTarget: 64}
	unbroken, broken := newNoisy(cfg, 30, 1), newNoisy(cfg, 30, 1)
	for range 16 {
		unbroken.add(8)
		broken.add(8)
		broken.Accumulator = resumed(t, broken.ps, broken.Accumulator).Clone()
		if unbroken.Ready() {
			requireSameWindows(t, unbroken.Accumulator, broken.Accumulator)
		}
	}
	require.Greater(t, broken.Target(), 16.0)

	// A file without an estimate starts it afresh.
	path := filepath.Join(t.TempDir(), "plain")
	check(checkpoint.Save(path, newNoisy(grad.Config{Steps: 1}, 1, 1)))
	check(checkpoint.Load(path, broken))
	assert.Equal(t, 16.0, broken.Target())
}

// Each process adds one micro-batch at first, so only the job sees two batch sizes.
func TestAllProcessesShareOneNoiseScaleAndSplitItsTarget(t *testing.T) {
	const variance = 90
	group := collectivetest.Group(3)
	scales, targets := make([]float64, len(group)), make([]float64, len(group))
	errs := collectivetest.Run(group, func(m *collectivetest.Member) error {
		n := newNoisy(grad.Config{Target: 1, MaxTarget: 1000}, variance, uint64(m.Rank()))
		for range 50 {
			for !n.Ready() {
				n.add(float64(4 + 9*m.Rank()))
			}
			if err := n.AllReduce(t.Context(), m); err != nil {
				return err
			}
			must(n.Take())
		}
		scales[m.Rank()], _ = n.NoiseScale()
		targets[m.Rank()] = n.Target()
		return nil
	})
	require.Equal(t, make([]error, len(group)), errs)
	assert.InEpsilon(t, variance, scales[0], 0.1)
	assert.Equal(t, slices.Repeat(scales[:1], 3), scales)
	assert.Equal(t, slices.Repeat([]float64{scales[0] / 3}, 3), targets)
}
