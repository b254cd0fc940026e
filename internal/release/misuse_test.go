package release

import (
	"context"
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

type (
	params    = grad.Params[float32]
	tensor    = grad.Tensor[float32, grad.Dyn]
	optimizer = opt.Optimizer[float32]
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// world is one of everything in grad and opt, on a set with awkward shapes.
type world struct {
	values []any // what may be a receiver or an argument
	parts  []state.Part
}

func newWorld() *world {
	ps, foreign := new(params), new(params)
	w := must(ps.Add("w", make([]float32, 4), 2, 2))
	empty, noRows := must(ps.Add("empty", nil)), must(ps.Add("flat", nil, 3, 0))
	scalar := must(grad.Define(ps, "scalar", must(grad.Zeros[float32](grad.Dyn{}))))
	stranger := must(foreign.Add("w", make([]float32, 4), 2, 2))
	ones, nan := []float32{1, 1, 1, 1}, []float32{1, float32(math.NaN()), 1, 1}
	all := []grad.Grad[float32]{w.Dense(ones), empty.Dense(nil), noRows.Dense(nil), noRows.Rows([]int{1}, nil), scalar.Blocks(4, []int{0}, ones)}

	g, alien, acc := grad.NewGradients(ps), grad.NewGradients(foreign), must(grad.NewAccumulator(ps, grad.Config{Steps: 2}))
	must(0, g.Set(all...))
	must(0, alien.Set(stranger.Dense(ones)))
	must(0, acc.Add(1, all...))
	expired := must(acc.Take())
	must(0, acc.Add(1, all...))
	matrix := must(grad.Wrap(ones, grad.Dyn{2, 2}))

	sgd, adam := must(opt.NewSGD(ps, opt.SGDConfig{Momentum: 0.5})), must(opt.NewAdam(ps, opt.DefaultAdam()))
	adagrad := must(opt.NewAdagrad(ps, opt.AdagradConfig{Eps: 1, RowWise: true}))
	rmsprop, lion := must(opt.NewRMSprop(ps, opt.DefaultRMSprop())), must(opt.NewLion(ps, opt.DefaultLion()))
	sparse := must(opt.NewSparse(sgd, opt.SparseConfig{Adaptive: true, KeepTop: 0.5, TrackPatterns: true}))
	queued := must(opt.NewDelayed(adam, opt.DefaultDelayed()))
	corrected := must(opt.NewDelayed(lion, opt.DelayedConfig{MaxDelay: math.MaxInt, Capacity: math.MaxInt, Compensation: opt.DCASGDAdaptive, Lambda: 1}))
	nadam, radam := must(opt.NewNAdam(ps, opt.DefaultNAdam())), must(opt.NewRAdam(ps, opt.DefaultRAdam()))
	adamax, adadelta := must(opt.NewAdamax(ps, opt.DefaultAdamax())), must(opt.NewAdadelta(ps, opt.DefaultAdadelta()))
	adafactor, lamb := must(opt.NewAdafactor(ps, opt.DefaultAdafactor())), must(opt.NewLAMB(ps, opt.DefaultLAMB()))
	ftrl, scheduleFree := must(opt.NewFTRL(ps, opt.DefaultFTRL())), must(opt.NewScheduleFree(ps, opt.DefaultScheduleFree()))
	matrices := ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return len(p.Shape()) == 2 })
	muon := must(opt.NewMuon(matrices, opt.DefaultMuon()))
	micro, snapshot := must(grad.NewMicroBatchTrainer[float32, grad.Dyn](1, 2, grad.Mean)), new(opt.Snapshot[float32])
	must(0, corrected.Pull(snapshot))
	ema, plateau := must(opt.NewEMA(must(opt.NewSGD(ps, opt.SGDConfig{})), opt.EMAConfig{Decay: 0.5})), must(opt.NewPlateau(opt.DefaultPlateau()))

	return &world{
		parts: []state.Part{state.Prefix("ema", ema), plateau, ps, acc, micro, sparse, state.Prefix("a", queued), state.Prefix("b", corrected), state.Prefix("c", adagrad), state.Prefix("d", rmsprop)},
		values: []any{
			ema, plateau, opt.EMAConfig{Decay: 1}, opt.DefaultPlateau(), []opt.Phase{{Steps: math.MinInt, Schedule: opt.Constant(1)}, {}},
			ps, ps.Select(nil), foreign, w, empty, noRows, scalar, stranger, matrix, g, alien, expired, acc, micro, snapshot,
			sgd, adam, adagrad, rmsprop, lion, sparse, sparse.Manager(), queued, corrected,
			nadam, radam, adamax, adadelta, adafactor, lamb, ftrl, scheduleFree, muon,
			must(opt.Join[float32](rmsprop)), must(opt.ScaleLR[float32](adagrad, math.MaxFloat64)),
			grad.Entry[float32]{Param: w, Width: math.MaxInt, Index: []int{-1, 9}, Values: ones},
			grad.Entry[float32]{Param: w, Width: 2, Index: []int{-1, 9, math.MaxInt}, Values: ones},
			grad.Mode(-1), opt.Compensation(99), new(state.Registry), context.Background(),
			-1, 1, math.MaxInt, math.MinInt, -1.0, 0.5, math.NaN(), math.Inf(1), math.MaxFloat64, math.SmallestNonzeroFloat64,
			true, "w", "empty", "flat", "scalar", "\xff", []byte("\x89GRADFLD"), ones, nan, []int{0, 1}, []int{-1}, []int{math.MaxInt, math.MaxInt},
			all, []grad.Grad[float32]{{}}, []grad.Grad[float32]{w.Dense(ones), stranger.Dense(ones)}, []grad.Grad[float32]{w.Dense(nan)},
			[]tensor{{}}, []tensor{matrix}, []optimizer{nil}, []optimizer{sgd, sgd}, []optimizer{new(opt.Sparse[float32])},
			map[string][]float32{"w": nan}, map[string][]float32{"w": ones, "empty": nil, "flat": nil, "scalar": ones[:1]},
			grad.Config{Steps: math.MaxInt}, grad.Config{Target: math.MaxFloat64, Scale: math.MaxFloat64},
			opt.DefaultAdam(), opt.DefaultAdamW(), opt.DefaultAdagrad(), opt.DefaultRMSprop(), opt.DefaultDelayed(),
			opt.DefaultNAdam(), opt.DefaultRAdam(), opt.DefaultAdamax(), opt.DefaultAdadelta(), opt.DefaultAdafactor(),
			opt.DefaultLAMB(), opt.DefaultFTRL(), opt.DefaultScheduleFree(), opt.DefaultMuon(), func() error { return nil },
			opt.SparseConfig{BlockSize: math.MaxInt, Threshold: math.MaxFloat64}, opt.Constant(1),
		},
	}
}

// candidates returns the world's values that fit a type, with its zero value
// and, for a pointer, a nil one and one to a zero value.
func (w *world) candidates(t reflect.Type) []reflect.Value {
	found := []reflect.Value{reflect.Zero(t)}
	for _, value := range w.values {
		if v := reflect.ValueOf(value); v.Type().AssignableTo(t) {
			found = append(found, v)
			if v.Kind() == reflect.Pointer && exported(v.Type()) {
				found = append(found, reflect.Zero(v.Type()), reflect.New(v.Type().Elem()))
			}
		}
	}
	return found
}

func exported(pointer reflect.Type) bool {
	name := pointer.Elem().Name()
	return name[:1] == strings.ToUpper(name[:1])
}

func (w *world) dump() string {
	var text strings.Builder
	must(0, state.Export(func(items []state.Item, _ map[string]string) error {
		for _, item := range items {
			text.WriteString(item.Name)
			text.Write(item.Data)
		}
		return nil
	}, w.parts...))
	return text.String()
}

// mayDrop lists the calls whose comments say that they drop or count something as they fail.
var mayDrop = map[string]bool{"Take": true, "AccumulatedGradients": true, "Apply": true, "Push": true, "Add*opt.Delayed[float32]": true}

// abuse calls f with every combination of candidates, in one world.
func abuse(t *testing.T, name string, f reflect.Value) {
	w := newWorld()
	var call func(args []reflect.Value)
	before := w.dump()
	call = func(args []reflect.Value) {
		if len(args) < f.Type().NumIn() {
			for _, next := range w.candidates(f.Type().In(len(args))) {
				if len(args) > 0 || next.Kind() != reflect.Pointer || !next.IsNil() || exported(next.Type()) {
					call(append(args, next))
				}
			}
			return
		}
		failed := false
		require.NotPanics(t, func() { failed = invoke(f, args) }, "%s%v", name, args)
		after := w.dump()
		if failed && !mayDrop[name] && !mayDrop[name+args[0].Type().String()] {
			require.True(t, before == after, "%s%v failed and changed something", name, args)
		}
		before = after
	}
	call(nil)
}

// invoke calls f and the iterators and schedules that it returns, and reports whether it failed.
func invoke(f reflect.Value, args []reflect.Value) (failed bool) {
	call := f.Call
	if f.Type().IsVariadic() {
		call = f.CallSlice
	}
	for _, result := range call(args) {
		switch r := result.Interface().(type) {
		case error:
			failed = true
		case opt.Schedule:
			_ = []float64{r(math.MinInt), r(0), r(math.MaxInt)}
		default:
			if result.Kind() == reflect.Func && !result.IsNil() {
				result.Call([]reflect.Value{reflect.MakeFunc(result.Type().In(0), func([]reflect.Value) []reflect.Value {
					return []reflect.Value{reflect.ValueOf(true)}
				})})
			}
		}
	}
	return failed
}

func TestNoCallInGradOrOptPanicsOrFailsHalfWay(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes thousands of calls by reflection")
	}
	seen := map[reflect.Type]bool{}
	for _, value := range newWorld().values {
		typ := reflect.TypeOf(value)
		if name := strings.TrimPrefix(typ.String(), "*"); seen[typ] || !strings.HasPrefix(name, "grad.") && !strings.HasPrefix(name, "opt.") {
			continue
		}
		seen[typ] = true
		for i := range typ.NumMethod() {
			abuse(t, typ.Method(i).Name, typ.Method(i).Func)
		}
	}
	require.Greater(t, len(seen), 20)

	for i, f := range []any{
		grad.Wrap[float32, grad.Dyn], grad.Zeros[float32, grad.Dyn], grad.Define[float32, grad.Dyn], grad.Named[float32],
		grad.NewGradients[float32], grad.SetTensors[float32, grad.Dyn], grad.NewAccumulator[float32], grad.NewMicroBatchTrainer[float32, grad.Dyn],
		opt.NewSGD[float32], opt.NewAdam[float32], opt.NewAdamW[float32], opt.NewAdagrad[float32], opt.NewRMSprop[float32], opt.NewLion[float32],
		opt.NewNAdam[float32], opt.NewRAdam[float32], opt.NewAdamax[float32], opt.NewAdadelta[float32], opt.NewAdafactor[float32],
		opt.NewLAMB[float32], opt.NewFTRL[float32], opt.NewScheduleFree[float32], opt.NewMuon[float32],
		opt.Join[float32], opt.ScaleLR[float32], opt.NewSparse[float32], opt.NewSparseManager[float32], opt.NewDelayed[float32],
		opt.Constant, opt.Linear, opt.Cosine, opt.StepDecay, opt.Warmup,
		opt.NewEMA[float32], opt.AveragerOf[float32], opt.NewPlateau, opt.Groups[float32, optimizer], opt.Sequence, opt.Exponential, opt.InverseSqrt,
	} {
		abuse(t, fmt.Sprint("function ", i), reflect.ValueOf(f))
	}
}
