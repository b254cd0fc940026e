package opt_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

func byName(groups map[string]opt.Group) func(grad.Param[float64, grad.Dyn]) opt.Group {
	return func(p grad.Param[float64, grad.Dyn]) opt.Group { return groups[p.Name()] }
}

func momentumSGD(view *grad.Params[float64], decay float64) (*opt.SGD[float64], error) {
	return opt.NewSGD(view, opt.SGDConfig{Momentum: 0.5, WeightDecay: decay})
}

func TestGroupsByHandAndRegroupedAfterALoad(t *testing.T) {
	ps, weights := new(grad.Params[float64]), []float64{8, 8, 8, 8, 8}
	var ones []grad.Grad[float64]
	for i, name := range []string{"frozen", "a", "b", "c", "d"} {
		ones = append(ones, must(ps.Add(name, weights[i:i+1])).Dense([]float64{1}))
	}
	trained, built := only(ps, "a", "b", "c", "d"), 0
	o := must(opt.Groups(trained, byName(map[string]opt.Group{
		"a": {LRFactor: 1, WeightDecay: 0.25}, "b": {LRFactor: 4}, "c": {LRFactor: 1, WeightDecay: 0.25}, "d": {LRFactor: 1},
	}), func(view *grad.Params[float64], decay float64) (*opt.SGD[float64], error) {
		built++
		return momentumSGD(view, decay)
	}))
	assert.Equal(t, 3, built)
	require.NoError(t, o.Step(gradients(ps, ones...), 0.5))
	assert.Equal(t, []float64{8, 6.5, 6, 6.5, 7.5}, weights)

	// The momenta are 3, 1, 3 and 1.
	regrouped := must(opt.Groups(trained, byName(map[string]opt.Group{"a": {LRFactor: 2}, "b": {LRFactor: 2}, "c": {LRFactor: 1}}), momentumSGD))
	require.NoError(t, checkpoint.Load(save(t, o), regrouped))
	require.NoError(t, regrouped.Step(gradients(ps, ones...), 1))
	assert.Equal(t, []float64{8, 1.5, 3, 4, 7.5}, weights)
}

func TestGroupsRefusesWhatCannotWorkAndTakesAnEmptyView(t *testing.T) {
	ps, _ := single([]float64{0})
	for want, group := range map[string]opt.Group{"LRFactor": {LRFactor: -1}, "WeightDecay": {WeightDecay: math.NaN()}} {
		_, err := opt.Groups(ps, byName(map[string]opt.Group{"w": group}), momentumSGD)
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.ErrorContains(t, err, `"w": invalid configuration: `+want)
	}
	_, err := opt.Groups(ps, nil, momentumSGD)
	assert.ErrorIs(t, err, grad.ErrConfig)
	_, err = opt.Groups(ps, byName(nil), func(view *grad.Params[float64], _ float64) (*opt.Adam[float64], error) {
		return opt.NewAdam(view, opt.AdamConfig{})
	})
	assert.ErrorContains(t, err, "Eps")
	_, err = opt.Groups(ps, byName(nil), func(*grad.Params[float64], float64) (*opt.Adam[float64], error) { return nil, nil })
	assert.ErrorIs(t, err, grad.ErrConfig)
	assert.Zero(t, must(opt.Groups(only(ps), byName(nil), momentumSGD)).Params().Len())
}

func TestAForgottenLRFactorIsRefused(t *testing.T) {
	ps, _ := single([]float64{0})
	must(ps.Add("b", []float64{0}))
	for want, groups := range map[string]map[string]opt.Group{
		"neither learn nor decay":  {"w": {WeightDecay: 0.1}, "b": {LRFactor: 1}},
		"nothing would be trained": nil,
	} {
		_, err := opt.Groups(ps, byName(groups), momentumSGD)
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.ErrorContains(t, err, want)
	}
}

// pyTorchFile is a [state.Source] of vectors of one element, as PyTorch would name them.
type pyTorchFile map[string]float64

func (f pyTorchFile) Foreign() bool             { return true }
func (f pyTorchFile) Tag(string) (string, bool) { return "", false }

func (f pyTorchFile) Shape(name string, _ state.Type) ([]int, error) {
	if _, ok := f[name]; !ok {
		return nil, fmt.Errorf("%q is missing", name)
	}
	return []int{1}, nil
}

func (f pyTorchFile) Read(item state.Item) error {
	_, err := binary.Encode(item.Data, binary.NativeEndian, f[item.Name])
	return err
}

func TestAPyTorchRunLoadsThoughOneGroupNeverHadAGradient(t *testing.T) {
	ps, w := single([]float64{0})
	idle := must(ps.Add("idle", []float64{0}))
	o := must(opt.Groups(ps, byName(map[string]opt.Group{"w": {LRFactor: 1}, "idle": {LRFactor: 2}}), momentumSGD))
	step(t, o, 0, idle.Dense([]float64{100}))
	require.ErrorIs(t, state.Import(pyTorchFile{"w": 0, "idle": 0}, ps, o), state.ErrMismatch, "weights alone")
	require.NoError(t, state.Import(pyTorchFile{"w": 0, "idle": 0, "state.w.momentum_buffer": -4}, ps, o))
	step(t, o, 1, w.Dense([]float64{-1}), idle.Dense([]float64{-1}))
	assert.Equal(t, []float64{3, 2}, []float64{w.Data()[0], idle.Data()[0]})
}
