package opt_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/opt"
)

// sparseSGD is Sparse around plain SGD, on a vector of n zeros.
func sparseSGD(n int, cfg opt.SparseConfig) (*opt.Sparse[float64], grad.Param[float64, grad.Dyn]) {
	ps, w := single(make([]float64, n))
	return must(opt.NewSparse(plainSGD(ps), cfg)), w
}

func submit(t testing.TB, s *opt.Sparse[float64], values ...float64) {
	t.Helper()
	require.NoError(t, s.Submit(map[string][]float64{"w": values}, 1))
}

func TestAShortLastBlockLandsInItsPlace(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		data := slices.Repeat([]float64{1}, 70)
		ps, _ := single(data)
		s := must(opt.NewSparse(must(opt.NewSGD(ps, opt.SGDConfig{})), opt.SparseConfig{BlockSize: 32}))
		submit(t, s, append(make([]float64, 69), 3)...)
		assert.Equal(t, append(slices.Repeat([]float64{1}, 69), -2), data)
	})
}

func TestWhichBlocksAreKept(t *testing.T) {
	for name, c := range map[string]struct {
		cfg      opt.SparseConfig
		in, want []float64
	}{
		"a block goes whole":    {opt.SparseConfig{BlockSize: 2, Threshold: 2}, []float64{1, -3, 2, 2}, []float64{1, -3, 0, 0}},
		"per parameter":         {opt.SparseConfig{BlockSize: 1, Threshold: 9, Thresholds: map[string]float64{"w": 1}}, []float64{1, 2}, []float64{0, 2}},
		"top, rounded up":       {opt.SparseConfig{BlockSize: 1, KeepTop: 0.3}, []float64{1, -5, 2, 4, 3}, []float64{0, -5, 0, 4, 0}},
		"top, first of equals":  {opt.SparseConfig{BlockSize: 1, KeepTop: 0.5}, []float64{2, 2, 2, 3}, []float64{2, 0, 0, 3}},
		"top, a tenth of 30":    {opt.SparseConfig{BlockSize: 1, KeepTop: 0.1}, slices.Repeat([]float64{1}, 30), append([]float64{1, 1, 1}, make([]float64, 27)...)},
		"too little to skip":    {opt.SparseConfig{BlockSize: 1, Threshold: 1, MinSparsity: 0.51}, []float64{1, 2}, []float64{1, 2}},
		"just enough to skip":   {opt.SparseConfig{BlockSize: 1, Threshold: 1, MinSparsity: 0.5}, []float64{1, 2}, []float64{0, 2}},
		"a block beyond memory": {opt.SparseConfig{BlockSize: math.MaxInt, Threshold: 1}, []float64{1, 2}, []float64{1, 2}},
		// σ is about 43 and ‖g‖ about 100, so the threshold is 0.01‖g‖.
		"adaptive, by the norm": {opt.SparseConfig{BlockSize: 1, Adaptive: true}, []float64{100, 0.9, 1.1, 0}, []float64{100, 0, 1.1, 0}},
		// σ is about 1 around a mean of 10, and ‖g‖ about 200, so it is 0.1σ.
		"adaptive, by σ": {
			opt.SparseConfig{BlockSize: 1, Adaptive: true},
			append(slices.Repeat([]float64{9, 11}, 200), 0.11, 0.13), append(slices.Repeat([]float64{9, 11}, 200), 0, 0.13),
		},
	} {
		ps, w := single(make([]float64, len(c.in)))
		// Half the values and twice the scale: thresholds see the scale.
		half := slices.Clone(c.in)
		for i := range half {
			half[i] /= 2
		}
		for _, c.cfg.Discard = range []bool{false, true} {
			g := gradients(ps, w.Dense(half))
			check(g.Rescale(2))
			got, _ := must(must(opt.NewSparseManager(ps, c.cfg)).Compress(g)).Values("w")
			assert.Equal(t, c.want, got, name)
		}
	}
}

func TestKeepTopAgreesWithSorting(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := rapid.SliceOfN(rapid.OneOf(rapid.Float64Range(1e-9, 1e9), rapid.Just(1.0)), 8, 8).Draw(t, "in")
		n := rapid.IntRange(1, 8).Draw(t, "n")
		ps, w := single(make([]float64, 8))
		m := must(opt.NewSparseManager(ps, opt.SparseConfig{BlockSize: 1, KeepTop: float64(n) / 8}))
		got, _ := must(m.Compress(gradients(ps, w.Dense(in)))).Values("w")
		assert.Equal(t, append(make([]float64, 8-n), slices.Sorted(slices.Values(in))[8-n:]...), slices.Sorted(slices.Values(got)))
	})
}

func TestAppliedPlusHeldBackIsWhatWasSubmitted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(1, 70).Draw(t, "n")
		s, w := sparseSGD(n, opt.SparseConfig{
			BlockSize:   rapid.IntRange(0, 9).Draw(t, "block"),
			Threshold:   float64(rapid.IntRange(0, 12).Draw(t, "threshold")),
			Adaptive:    rapid.Bool().Draw(t, "adaptive"),
			KeepTop:     rapid.SampledFrom([]float64{0, 0.1, 0.5}).Draw(t, "top"),
			MinSparsity: rapid.SampledFrom([]float64{0, 0.6}).Draw(t, "min"),
		})
		submitted := make([]float64, n) // small integers, so that every sum is exact
		for range rapid.IntRange(1, 8).Draw(t, "steps") {
			values, scale := make([]float64, len(w.Data())), float64(rapid.IntRange(1, 2).Draw(t, "scale"))
			for i := range values {
				values[i] = float64(rapid.IntRange(-5, 5).Draw(t, "g"))
				submitted[i] -= scale * values[i]
			}
			g, late := gradients(s.Params(), w.Dense(values)), gradients(s.Params(), w.Dense(make([]float64, len(values))))
			check(g.Rescale(scale))
			require.NoError(t, s.Step(g, 1))
			if rapid.Bool().Draw(t, "grow") {
				check(s.Params().Rebind("w", append(w.Data(), 0, 0, 0)))
				submitted = append(submitted, 0, 0, -1)
				require.NoError(t, s.Step(gradients(s.Params(), w.Dense(append(make([]float64, len(values)+2), 1))), 1))
				require.NoError(t, s.Step(late, 1))
			}
		}
		s.SetEnabled(false) // which applies what is held back
		require.NoError(t, s.Submit(map[string][]float64{"w": make([]float64, len(submitted))}, 1))
		require.Equal(t, submitted, w.Data())
	})
}

func TestErrorFeedbackReleasesWhatAddsUpAndDiscardDoesNot(t *testing.T) {
	for discard, want := range map[bool]float64{false: -3, true: 0} {
		s, w := sparseSGD(1, opt.SparseConfig{Threshold: 2.5, Discard: discard})
		for range 4 {
			submit(t, s, 1)
		}
		assert.Equal(t, []float64{want}, w.Data())
	}
}

func TestSparseAroundAdamIsLazyAdam(t *testing.T) {
	ps, w := single(noise[float32](0, 40), 4, 10)
	lazy := ps.Clone()
	a, b := must(opt.NewSparse(must(opt.NewAdamW(ps, opt.DefaultAdamW())), opt.DefaultSparse())), must(opt.NewAdamW(lazy, opt.DefaultAdamW()))
	for n := 1; n < 7; n++ {
		dense := make([]float32, 40)
		copy(dense[n%4*10:], noise[float32](n, 10))
		step(t, a, 0.1, w.Dense(dense))
		step(t, b, 0.1, w.Rows([]int{n % 4}, noise[float32](n, 10)))
	}
	assert.Equal(t, dump(lazy), dump(ps))
}

func TestStatisticsByHand(t *testing.T) {
	ps, w := single(make([]float32, 16), 4, 4)
	b := must(ps.Add("b", make([]float32, 2)))
	s := must(opt.NewSparse(plainSGD(ps), opt.DefaultSparse()))
	ones := slices.Repeat([]float32{1}, 8)
	for n := range 120 {
		if p, _ := s.ParamStats("w"); n < 50 {
			require.Zero(t, p.HotBlocks+p.ColdBlocks)
		}
		// Row 0 always, with row 1 and row 2 in turn; dense and sparse alike.
		if n%2 == 0 {
			step(t, s, 1, w.Dense(append(slices.Clone(ones), make([]float32, 8)...)), b.Dense(ones[:2]))
		} else {
			step(t, s, 1, w.Rows([]int{2, 0}, ones))
		}
	}
	p, ok := s.ParamStats("w")
	require.True(t, ok)
	assert.InDelta(t, 1.0/3, p.Stability, 1e-12)
	p.Stability = 0
	assert.Equal(t, opt.PatternStats{Updates: 120, MeanSparsity: 0.5, HotBlocks: 1, ColdBlocks: 1}, p)
	// Each update of w passes on 32 + 16 of 64 bytes, and each of b all its 8.
	assert.Equal(t, opt.SparseStats{
		Params: 2, Updates: 180, SparseUpdates: 120, SparseRatio: 2.0 / 3, Compression: 8160.0 / 6240, BytesSaved: 1920,
	}, s.Stats())

	s.SetEnabled(false)
	step(t, s, 1, b.Dense(ones[:2]))
	assert.Equal(t, 180, s.Stats().Updates)
	s.Manager().ResetStats()
	assert.Equal(t, opt.SparseStats{}, s.Stats())
}

// refusing is a user's optimizer that can be made to fail.
type refusing struct {
	opt.Optimizer[float64]
	err error
}

func (r *refusing) Step(g *grad.Gradients[float64], lr float64) error {
	if r.err != nil {
		return r.err
	}
	return r.Optimizer.Step(g, lr)
}

func TestARefusedSubmitChangesNeitherWeightsNorResidualsNorStatistics(t *testing.T) {
	ps, w := single(make([]float64, 2))
	inner := &refusing{Optimizer: plainSGD(ps)}
	s := must(opt.NewSparse[float64](inner, opt.SparseConfig{BlockSize: 1, Threshold: 1.5e308, TrackPatterns: true}))
	submit(t, s, 1e308, 1)
	before := dump(ps, s)
	for want, bad := range map[error][]map[string][]float64{
		grad.ErrNonFinite: {{"w": {math.NaN(), 1}}, {"w": {1e308, 1}}},
		grad.ErrShape:     {{"w": {1}}},
		grad.ErrParam:     {{"w": {1, 1}, "wrong": {1}}},
	} {
		for _, gs := range bad {
			err := s.Submit(gs, 1)
			assert.ErrorIs(t, err, want)
			assert.ErrorContains(t, err, `"w`)
		}
	}
	assert.ErrorIs(t, s.Submit(map[string][]float64{"w": {1, 1}}, -1), grad.ErrConfig)
	inner.err = errors.New("not now")
	assert.ErrorIs(t, s.Step(gradients(ps, w.Dense([]float64{6e307, 1})), 1), inner.err)
	assert.Equal(t, before, dump(ps, s))
}

func TestAPlanIsNotReusedForChangedGradients(t *testing.T) {
	s, w := sparseSGD(2, opt.SparseConfig{BlockSize: 1, Threshold: 1, Discard: true})
	g := gradients(s.Params(), w.Dense([]float64{2, 1}))
	require.NoError(t, s.Check(g, 1))
	check(g.Rescale(2))
	require.NoError(t, s.Step(g, 1))
	assert.Equal(t, []float64{-4, -2}, w.Data())
}

func TestSparseResumesWithItsResidualsAndPatterns(t *testing.T) {
	cfg := opt.SparseConfig{BlockSize: 3, Threshold: 2, TrackPatterns: true}
	a, _ := sparseSGD(20, cfg)
	b, _ := sparseSGD(20, cfg)
	for n := range 130 {
		if n == 110 {
			require.NoError(t, checkpoint.Load(save(t, a.Params(), a), b.Params(), b))
		}
		submit(t, a, noise[float64](n, 20)...)
		submit(t, b, noise[float64](n*(n/110), 20)...)
	}
	assert.Equal(t, dump(a.Params(), a), dump(b.Params(), b))
}

func TestBadSparseSettingsAreRefused(t *testing.T) {
	ps, _ := single([]float64{0})
	for _, cfg := range []opt.SparseConfig{
		{BlockSize: -1}, {Threshold: math.NaN()}, {KeepTop: 1.1}, {MinSparsity: -1}, {Thresholds: map[string]float64{"w": -1}},
	} {
		_, err := opt.NewSparseManager(ps, cfg)
		assert.ErrorIs(t, err, grad.ErrConfig)
	}
	_, err := opt.NewSparseManager(ps, opt.SparseConfig{Thresholds: map[string]float64{"typo": 1}})
	assert.ErrorIs(t, err, grad.ErrParam)
}

func TestAWarmSparseStepAllocatesNothing(t *testing.T) {
	s, w := sparseSGD(640, opt.SparseConfig{Adaptive: true, KeepTop: 0.25, TrackPatterns: true})
	g := gradients(s.Params(), w.Dense(noise[float64](1, 640)))
	kernelstest.NoAllocs(t, func() { check(s.Step(g, 1e-3)) })
}

func TestWhatCompressReturnsOutlivesItsInput(t *testing.T) {
	ps, w := single([]float64{0})
	acc, m := must(grad.NewAccumulator(ps, grad.Config{Steps: 1})), must(opt.NewSparseManager(ps, opt.DefaultSparse()))
	check(acc.Add(1, w.Dense([]float64{3})))
	kept := must(m.Compress(must(m.Compress(must(acc.Take())))))
	check(acc.Add(1, w.Dense([]float64{math.NaN()})))
	require.NoError(t, plainSGD(ps).Step(kept, 1))
	assert.Equal(t, []float64{-3}, w.Data())
}

// Adam takes the first row of the bad gradient, and would refuse the second whenever it came.
func TestWhatIsLeftOfAHugeGradientDoesNotBlockLaterOnes(t *testing.T) {
	for name, wrap := range map[string]func(*opt.Sparse[float32]) opt.Optimizer[float32]{
		"alone":      func(s *opt.Sparse[float32]) opt.Optimizer[float32] { return s },
		"under Join": func(s *opt.Sparse[float32]) opt.Optimizer[float32] { return must(opt.Join[float32](s)) },
		"turned off": func(s *opt.Sparse[float32]) opt.Optimizer[float32] { s.SetEnabled(false); return s },
	} {
		ps, w := single(make([]float32, 4), 2, 2)
		s := must(opt.NewSparse(must(opt.NewAdam(ps, opt.DefaultAdam())), opt.SparseConfig{KeepTop: 0.5}))
		step(t, s, 0.1, w.Dense([]float32{1.5e19, 0, 1.4e19, 1.4e19}))
		o := wrap(s)
		for range 4 {
			step(t, o, 0.1, w.Dense([]float32{1, 1, 1, 1}))
		}
		assert.Less(t, w.Data()[3], float32(-0.1), name)
	}
}

func TestOnlyTheHugePartOfAResidualIsDiscarded(t *testing.T) {
	ps, w := single(make([]float32, 3))
	m := must(opt.NewSparseManager(ps, opt.SparseConfig{BlockSize: 1, KeepTop: 0.3}))
	compress := func(values ...float32) []float32 {
		kept, _ := must(m.Compress(gradients(ps, w.Dense(values)))).Values("w")
		return kept
	}
	assert.Equal(t, []float32{3e38, 0, 0}, compress(3e38, 3e38, 5))
	assert.Equal(t, []float32{0, 1e38, 0}, compress(0, 1e38, 1)) // 4e38 would overflow.
	assert.Equal(t, []float32{0, 0, 7}, compress(0, 0, 1))
}

func TestARefusalThatTheResidualDidNotCauseLeavesItAlone(t *testing.T) {
	ps, w := single(make([]float64, 1))
	inner := &refusing{Optimizer: plainSGD(ps)}
	s := must(opt.NewSparse[float64](inner, opt.SparseConfig{Threshold: 100}))
	submit(t, s, 100)
	inner.err = grad.ErrNonFinite
	g := gradients(ps, w.Dense([]float64{1}))
	require.ErrorIs(t, s.Step(g, 1), grad.ErrNonFinite)
	inner.err = nil
	require.NoError(t, s.Step(g, 1))
	assert.Equal(t, []float64{-101}, w.Data())
}

func TestSavingASparseAfterGrowthChangesNothing(t *testing.T) {
	run := func(saves bool) map[string]string {
		s, w := sparseSGD(2, opt.SparseConfig{BlockSize: 1, Threshold: 1})
		submit(t, s, 5, 0.5)
		old := gradients(s.Params(), w.Dense([]float64{5, 5}))
		check(s.Params().Rebind("w", append(w.Data(), 0)))
		if saves {
			save(t, s)
		}
		require.NoError(t, s.Step(old, 1))
		return dump(s.Params(), s)
	}
	assert.Equal(t, run(false), run(true))
}

// Each gradient is made before the table grows, and waits in a window or a queue that is saved.
func TestSparseCountsTheSameAcrossAResumeAfterGrowth(t *testing.T) {
	type param = grad.Param[float64, grad.Dyn]
	for name, made := range map[string]func(w param) grad.Grad[float64]{
		"dense":         func(w param) grad.Grad[float64] { return w.Dense([]float64{0, 0, 1, 1, 0, 0}) },
		"rows":          func(w param) grad.Grad[float64] { return w.Rows([]int{1}, []float64{1, 1}) },
		"a whole block": func(w param) grad.Grad[float64] { return w.Blocks(4, []int{0}, []float64{1, 1, 1, 1}) },
		"a short block": func(w param) grad.Grad[float64] { return w.Blocks(4, []int{1}, []float64{1, 1, 1, 1}) },
	} {
		run := func(resumes bool) (opt.SparseStats, []map[string]string) {
			ps, w := single(make([]float64, 6), 3, 2)
			s := must(opt.NewSparse(plainSGD(ps), opt.DefaultSparse()))
			d, acc := must(opt.NewDelayed(s, opt.DefaultDelayed())), must(grad.NewAccumulator(ps, grad.Config{Steps: 1}))
			check(acc.Add(1, made(w)))
			check(d.Add(gradients(ps, made(w)), 0))
			check(ps.Rebind("w", append(w.Data(), 0, 0)))
			if resumes {
				check(checkpoint.Load(save(t, acc, d), acc, d))
			}
			waiting := dump(acc, d)
			check(d.Step(must(acc.Take()), 1))
			must(d.Apply(1))
			return s.Stats(), []map[string]string{waiting, dump(ps, d)}
		}
		wantStats, wantState := run(false)
		stats, state := run(true)
		assert.Equal(t, wantStats, stats, name)
		assert.Equal(t, wantState, state, name)
	}
}
