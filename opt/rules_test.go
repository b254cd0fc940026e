package opt_test

import (
	"math"
	"reflect"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/internal/mem/memtest"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

func TestEveryRuleResumesExactlyOnAGrownTable(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		train := func(o opt.Optimizer[float32], w grad.Param[float32, grad.Dyn], first, end int) {
			for n := first; n < end; n++ {
				step(t, o, 0.01*float64(1+n%3), w.Dense(noise[float32](n, len(w.Data()))))
				step(t, o, 0.01, w.Rows([]int{n % 3}, noise[float32](n, 6)))
			}
		}
		ps, w := single(noise[float32](0, 18), 3, 2, 3)
		unbroken := build(ps)
		train(unbroken, w, 0, 2)
		check(ps.Rebind("w", append(w.Data(), noise[float32](9, 12)...)))
		path := save(t, ps, unbroken)
		train(unbroken, w, 2, 6)

		resumedPS, resumedW := single(make([]float32, 30), 5, 2, 3)
		resumed := build(resumedPS)
		require.NoError(t, checkpoint.Load(path, resumedPS, resumed))
		train(resumed, resumedW, 2, 6)
		assert.Equal(t, dump(ps, unbroken), dump(resumedPS, resumed))
	})
}

func TestALazyRuleTakesTheRowsAsIfTheyWereTheWholeParameter(t *testing.T) {
	for name, build := range everyRule[float64]() {
		for _, shape := range [][]int{{}, {12}, {3, 4}, {2, 3, 2}} {
			if !isLazy(name) {
				continue
			}
			row := []int{1, 12, 12, 12}[len(shape)]
			start := noise[float64](0, 5*row)
			picked := func(all []float64) []float64 { return slices.Concat(all[3*row:4*row], all[row:2*row]) }
			table, rows := single(slices.Clone(start), append([]int{5}, shape...)...)
			part, whole := single(picked(start), append([]int{2}, shape...)...)
			a, b := build(table), build(part)
			for n := 1; n <= 8; n++ {
				step(t, a, 0.1, rows.Rows([]int{3, 1}, noise[float64](n, 2*row)))
				step(t, b, 0.1, whole.Dense(noise[float64](n, 2*row)))
			}
			assert.InDeltaSlice(t, whole.Data(), picked(rows.Data()), 1e-14, "%s, rows of %v", name, shape)
			assert.Equal(t, start[2*row:3*row], rows.Data()[2*row:3*row], name)
		}
	}
}

func TestAbsentRowsCountAsZero(t *testing.T) {
	for name, build := range everyRule[float32]() {
		if isLazy(name) {
			continue
		}
		ps, w := single(noise[float32](0, 6), 2, 3)
		twin := ps.Clone()
		a, b := build(ps), build(twin)
		both := func(g *grad.Gradients[float32]) {
			dense, _ := g.Values("w")
			require.NoError(t, a.Step(g, 0.1))
			step(t, b, 0.1, grad.Named("w", dense))
			require.Equal(t, dump(twin, b), dump(ps, a), name)
		}
		both(gradients(ps, w.Rows([]int{1}, []float32{1, 2, 3})))
		both(gradients(ps, w.Blocks(4, []int{0}, []float32{4, 5, 6, 7})))
		stale := gradients(ps, w.Dense(noise[float32](1, 6)))
		check(twin.Rebind("w", append(slices.Clone(w.Data()), 1, 2, 3)))
		check(ps.Rebind("w", append(w.Data(), 1, 2, 3)))
		both(stale)
		both(gradients(ps, w.Rows([]int{2}, []float32{1, 2, 3})))
	}
}

// withEps has the further rules that have an Eps, at their defaults but for that.
func withEps[A grad.Float](eps float64) map[string]maker[A] {
	return map[string]maker[A]{
		"nadam":        with(opt.NewNAdam[A], edited(opt.DefaultNAdam(), func(c *opt.NAdamConfig) { c.Eps = eps })),
		"radam":        with(opt.NewRAdam[A], edited(opt.DefaultRAdam(), func(c *opt.RAdamConfig) { c.Eps = eps })),
		"adamax":       with(opt.NewAdamax[A], edited(opt.DefaultAdamax(), func(c *opt.AdamaxConfig) { c.Eps = eps })),
		"adadelta":     with(opt.NewAdadelta[A], edited(opt.DefaultAdadelta(), func(c *opt.AdadeltaConfig) { c.Eps = eps })),
		"adafactor":    with(opt.NewAdafactor[A], edited(opt.DefaultAdafactor(), func(c *opt.AdafactorConfig) { c.Eps1 = eps })),
		"muon":         with(opt.NewMuon[A], edited(opt.DefaultMuon(), func(c *opt.MuonConfig) { c.Eps = eps })),
		"lamb":         with(opt.NewLAMB[A], edited(opt.DefaultLAMB(), func(c *opt.LAMBConfig) { c.Eps = eps })),
		"ftrl":         with(opt.NewFTRL[A], opt.FTRLConfig{InitialSum: eps}),
		"schedulefree": with(opt.NewScheduleFree[A], edited(opt.DefaultScheduleFree(), func(c *opt.ScheduleFreeConfig) { c.Eps = eps })),
	}
}

func requireFinite(t *testing.T, label string, parts ...state.Part) {
	t.Helper()
	check(state.Export(func(items []state.Item, _ map[string]string) error {
		for _, item := range items {
			switch item.Type {
			case state.Float32:
				require.True(t, kernels.Finite(decoded[float32](string(item.Data))), "%s: %s", label, item.Name)
			case state.Float64:
				require.True(t, kernels.Finite(decoded[float64](string(item.Data))), "%s: %s", label, item.Name)
			}
		}
		return nil
	}, parts...))
}

func TestExtremeGradientsLeaveEverythingFiniteAndStepsBounded(t *testing.T) {
	survivesExtremes[float32](t)
	survivesExtremes[float64](t)
}

func survivesExtremes[A grad.Float](t *testing.T) {
	const lr = 1e-3
	tiny, huge := math.Sqrt(kernels.MinNormal[A]()), math.Sqrt(kernels.Max[A]())/2
	for _, eps := range []float64{kernels.MinPositive[A](), 1e-8} {
		for name, build := range withEps[A](eps) {
			for elements, shape := range map[int][]int{4: {2, 2}, 32: {2, 16}, 5: {5}} {
				if name == "muon" && len(shape) == 1 {
					continue
				}
				for _, size := range []float64{0, kernels.MinPositive[A](), tiny / 1e3, tiny, 10 * tiny, 1, huge} {
					ps, w := single(make([]A, elements), shape...)
					o := build(ps)
					w.Data()[0] = 0.5
					for n := range 12 {
						g := make([]A, elements)
						if n%4 != 3 {
							copy(g, []A{A(size), A(-size), A(size / 1e5)})
						}
						step(t, o, lr, w.Dense(g))
					}
					requireFinite(t, name, ps, o)
					if name != "radam" || size <= 1 { // RAdam's first steps are those of SGD.
						require.Less(t, kernels.Peak(w.Data()[1:]), 2*12*lr, "%s, Eps %g, gradient %g", name, eps, size)
					}
				}
			}
		}
	}
}

func TestEveryRuleTakesAnyRateAndEmptyParameters(t *testing.T) {
	forEveryRule(t, func(t *testing.T, build maker[float32]) {
		ps, w := single(noise[float32](0, 4), 2, 2)
		noRows, noCols, hollow := must(ps.Add("rows", nil, 0, 3)), must(ps.Add("cols", nil, 3, 0)), must(ps.Add("hollow", nil, 2, 0, 2))
		o := build(ps)
		g := gradients(ps, w.Dense([]float32{1e15, 1, 0, -1}), noRows.Dense(nil), noCols.Dense(nil), hollow.Dense(nil))
		require.NoError(t, o.Step(g, 0))
		assert.Equal(t, noise[float32](0, 4), w.Data(), "a rate of 0 moves nothing")
		for _, lr := range []float64{1e-300, 1e-44, 1e-30, 1e-3, 0} {
			require.NoError(t, o.Step(g, lr))
			requireFinite(t, "", ps, o)
		}
	})
}

// A kind is a rule's constructor with its default settings.
type kind struct {
	config any
	build  func(ps *grad.Params[float32], cfg any) (opt.Optimizer[float32], error)
}

func kindOf[C any, O opt.Optimizer[float32]](build func(*grad.Params[float32], C) (O, error), cfg C) kind {
	return kind{cfg, func(ps *grad.Params[float32], cfg any) (opt.Optimizer[float32], error) { return build(ps, cfg.(C)) }}
}

func furtherKinds() []kind {
	return []kind{
		kindOf(opt.NewNAdam[float32], opt.DefaultNAdam()), kindOf(opt.NewRAdam[float32], opt.DefaultRAdam()),
		kindOf(opt.NewAdamax[float32], opt.DefaultAdamax()), kindOf(opt.NewAdadelta[float32], opt.DefaultAdadelta()),
		kindOf(opt.NewAdafactor[float32], opt.DefaultAdafactor()), kindOf(opt.NewMuon[float32], opt.DefaultMuon()),
		kindOf(opt.NewLAMB[float32], opt.DefaultLAMB()), kindOf(opt.NewFTRL[float32], opt.DefaultFTRL()),
		kindOf(opt.NewScheduleFree[float32], opt.DefaultScheduleFree()),
	}
}

// withEachField calls f with the settings, once for each field of which change alters a copy.
func (k kind) withEachField(change func(field reflect.Value), f func(name string, cfg any)) {
	for i := 1; i < reflect.TypeOf(k.config).NumField(); i++ {
		cfg := reflect.New(reflect.TypeOf(k.config)).Elem()
		cfg.Set(reflect.ValueOf(k.config))
		if change(cfg.Field(i)); !reflect.DeepEqual(cfg.Interface(), k.config) {
			f(cfg.Type().Field(i).Name, cfg.Interface())
		}
	}
}

func setConfig(o opt.Optimizer[float32], cfg any) error {
	err, _ := reflect.ValueOf(o).MethodByName("SetConfig").Call([]reflect.Value{reflect.ValueOf(cfg)})[0].Interface().(error)
	return err
}

func TestEveryBadFieldIsRefusedByNameAndChangesNothing(t *testing.T) {
	for _, k := range furtherKinds() {
		ps, w := single(noise[float32](0, 6), 2, 3)
		twin := ps.Clone()
		o, untouched := must(k.build(ps, k.config)), must(k.build(twin, k.config))
		for _, bad := range []float64{math.NaN(), math.Inf(1), math.Inf(-1), -1} {
			k.withEachField(func(field reflect.Value) {
				if field.Kind() == reflect.Array && bad != -1 {
					field = field.Index(1)
				}
				if field.CanInt() {
					field.SetInt(-1)
				} else if field.CanFloat() && (bad != -1 || field.Float() >= 0) {
					field.SetFloat(bad)
				}
			}, func(name string, cfg any) {
				_, err := k.build(ps, cfg)
				for _, err := range []error{err, setConfig(o, cfg)} {
					assert.ErrorIs(t, err, grad.ErrConfig, "%+v", cfg)
					assert.ErrorContains(t, err, name, "%+v", cfg)
				}
			})
		}
		noisySteps(t, o, w, 1, 4)
		noisySteps(t, untouched, w, 1, 4)
		assert.Equal(t, dump(twin, untouched), dump(ps, o))
	}
}

func TestSetConfigEqualsLoadingIntoANewRule(t *testing.T) {
	for _, k := range furtherKinds() {
		k.withEachField(func(field reflect.Value) {
			if field.CanFloat() {
				field.SetFloat(field.Float()*0.75 + 0.125)
			} else if field.Kind() == reflect.Bool {
				field.SetBool(!field.Bool())
			}
		}, func(name string, cfg any) {
			if name == "D" { // It cannot be lowered from its default.
				return
			}
			ps, w := single(noise[float32](0, 6), 2, 3)
			changed := must(k.build(ps, k.config))
			noisySteps(t, changed, w, 1, 9)
			twin := ps.Clone()
			loaded := must(k.build(twin, cfg))
			require.NoError(t, checkpoint.Load(save(t, changed), loaded))
			require.NoError(t, setConfig(changed, cfg))
			noisySteps(t, changed, w, 9, 12)
			noisySteps(t, loaded, w, 9, 12)
			assert.Equal(t, dump(twin, loaded), dump(ps, changed), "%T.%s", cfg, name)
		})
	}
}

func TestRulesOfSeveralPassesIgnoreTheWorkersAndAllocateNothing(t *testing.T) {
	const size = 144_000
	for name, shapes := range map[string][2][]int{
		"muon": {{9000, 16}, {7, 1}}, "lamb": {{300, 480}, {7}}, "adafactor": {{15, 96, 100}, {7}},
	} {
		if testing.Short() && name == "muon" {
			continue
		}
		var results []map[string]string
		for _, workers := range []int{1, 3} {
			ps, w := single(noise[float32](0, size), shapes[0]...)
			bias := must(ps.Add("bias", make([]float32, 7), shapes[1]...))
			ps.SetWorkers(workers)
			o := furtherRules[float32]()[name](ps)
			g := gradients(ps, w.Dense(noise[float32](1, size)), bias.Rows([]int{3}, []float32{1}))
			pooltest.RequireHelpers(t, workers, func() { check(o.Step(g, 0.01)) })
			if results = append(results, dump(ps, o)); workers == 1 && !testing.Short() {
				kernelstest.NoAllocs(t, func() { check(o.Step(g, 0.01)) })
			}
		}
		assert.True(t, reflect.DeepEqual(results[0], results[1]), name)
	}
}

func TestTheStateOfALazyRuleTakesMemoryOnlyWhereATableIsTouched(t *testing.T) {
	if testing.Short() {
		t.Skip("emulators and the race detector have memory of their own")
	}
	const rows, width = 1 << 20, 16
	ps, w := single(make([]float32, rows*width), rows, width)
	g := gradients(ps, w.Rows([]int{5, rows / 2, rows - 1}, noise[float32](1, 3*width)))
	check(plainSGD(ps).Step(g, 0.1)) // This makes the weights' pages resident.
	for name, build := range furtherRules[float32]() {
		if isLazy(name) {
			before, o := memtest.Resident(t), build(ps)
			check(o.Step(g, 0.1))
			assert.Less(t, memtest.Resident(t)-before, int64(16<<20), name)
			runtime.KeepAlive(o)
		}
	}
}

func TestLAMBStepsAsAdamWhereANormIsZero(t *testing.T) {
	ps, w := single([]float64{0, 0})
	o := must(opt.NewLAMB(ps, opt.LAMBConfig{Eps: 1}))
	step(t, o, 0.5, w.Dense([]float64{3, -1})) // u = g/(|g| + 1)
	assert.Equal(t, []float64{-0.375, 0.25}, w.Data())
	step(t, o, 0.5, w.Dense([]float64{0, 0}))
	assert.Equal(t, []float64{-0.375, 0.25}, w.Data())
}

func TestFTRLSetsWeightsToExactlyZero(t *testing.T) {
	ps, w := single([]float64{0, 0, 0})
	o := must(opt.NewFTRL(ps, opt.FTRLConfig{InitialSum: 9, Beta: 1, L1: 1, L2: 2}))
	step(t, o, 0.5, w.Dense([]float64{4, -4, 0.75})) // (4 − 1)/((5 + 1)/0.5 + 4) = 3/16
	assert.Equal(t, []float64{-0.1875, 0.1875, 0}, w.Data())
	assert.False(t, math.Signbit(w.Data()[2]))
}

func TestFTRLKeepsItsWeightsAndItsZerosUnderAFallingRate(t *testing.T) {
	for name, schedule := range map[string]opt.Schedule{
		"cosine":   opt.Cosine(1, 0, 200),
		"warmup":   opt.Warmup(20, opt.Linear(1, 0, 180)),
		"steps":    opt.StepDecay(1, 0.1, 66),
		"restarts": opt.CosineRestarts(1, 0, 50, 1),
	} {
		ps, w := single([]float64{0, 0, 0}, 3, 1)
		cfg := opt.FTRLConfig{InitialSum: 0.1, L1: 0.5}
		o := must(opt.NewFTRL(ps, cfg))
		for n := range 200 {
			if n == 150 {
				path := save(t, o)
				o = must(opt.NewFTRL(ps, cfg))
				require.NoError(t, checkpoint.Load(path, o))
			}
			x := w.Data() // The second has a weak gradient, and the third one in every other step.
			step(t, o, schedule(n), w.Rows([]int{0, 1, 2}[:2+n%2], []float64{x[0] - 3, x[1] - 0.001, x[2] - 3}[:2+n%2]))
		}
		assert.InDeltaSlice(t, []float64{3, 0, 3}, w.Data(), 0.1, name)
		assert.Zero(t, w.Data()[1], name)
	}
}

func TestFTRLWeighsAGradientByItsRateByHand(t *testing.T) {
	ps, w := single([]float64{0})
	o := must(opt.NewFTRL(ps, opt.FTRLConfig{}))
	step(t, o, 1, w.Dense([]float64{-3}))   // z = −3, and w = 3/3
	step(t, o, 0.5, w.Dense([]float64{-4})) // z = −3 − 0.5·4 − (5 − 3)·1, and w = 7/5
	assert.Equal(t, []float64{1.4}, w.Data())
}

// ftrlWithoutItsRate is the state after the first step above, in a file that lacks the highest rate.
type ftrlWithoutItsRate struct{}

func (ftrlWithoutItsRate) State(r *state.Registry) {
	r.Tag("state.w.rule", "ftrl")
	state.Value(r, "state.w.step", 1)
	state.Tensor(r, "state.w.sum", []float64{9})
	state.Tensor(r, "state.w.linear", []float64{-3})
}

func TestFTRLTakesItsNextRateForTheHighestIfAFileHasNone(t *testing.T) {
	ps, w := single([]float64{0})
	o := must(opt.NewFTRL(ps, opt.FTRLConfig{}))
	step(t, o, 100, w.Dense([]float64{1}))
	w.Data()[0] = 1
	require.NoError(t, checkpoint.Load(save(t, ftrlWithoutItsRate{}), o))
	step(t, o, 1, w.Dense([]float64{-4})) // z = −3 − 4 − (5 − 3)·1
	assert.Equal(t, []float64{1.8}, w.Data())
}
