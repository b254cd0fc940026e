package nn_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

func TestAMistakeNamesTheOperationTheShapesAndTheLine(t *testing.T) {
	var ps grad.Params[float64]
	layer, tape := nn.NewBuilder(&ps, 1).Linear("l", 4, 5), nn.NewTape(&ps)
	x := tape.Input(make([]float64, 6), 2, 3)
	_, file, line, _ := runtime.Caller(0)
	y := layer.Forward(x)
	assert.EqualError(t, tape.Err(), fmt.Sprintf(
		"%s:%d: nn.Linear.Forward: shape mismatch: 2 × 3 does not fit 5 × 4: the first needs a column for each column of the second", file, line+1))

	first := tape.Err()
	tape.Fail(errors.New("a later mistake"))
	assert.Nil(t, x.Data())
	assert.Nil(t, y.Data())
	assert.Nil(t, nn.ReLU(x).Data())
	_, err := tape.Backward(nn.CrossEntropy(y, []int{0, 0}))
	assert.Same(t, first, err)

	tape.Reset(0)
	require.NoError(t, tape.Err())
	tape.Fail(first)
	assert.ErrorIs(t, tape.Err(), first)
}

func TestNoMistakePanics(t *testing.T) {
	type tape = *nn.Tape[float64]
	type affine = nn.AffineOptions[float64]
	zeros := func(t tape, rows, cols int) value { return t.Input(make([]float64, rows*cols), rows, cols) }
	attend := func(lengths []int, o nn.AttentionOptions) func(tape, value) {
		return func(_ tape, x value) { nn.Attention(x, x, x, lengths, o) }
	}
	mistakes := map[error][]func(t tape, x value){ // x is 2 × 3
		grad.ErrShape: {
			func(t tape, _ value) { t.Input(make([]float64, 5), 2, 3) },
			func(t tape, _ value) { t.Variable(make([]float64, 6), -2, -3) },
			func(t tape, _ value) { t.Input(nil, math.MaxInt/2+1, 4) },
			func(t tape, _ value) { t.NewInput(-1, 1) },
			func(t tape, _ value) { nn.MatMul(t.Input(nil, 1<<24, 0), t.Input(nil, 0, 1<<24)) },
			func(_ tape, x value) { nn.MatMul(x, x) },
			func(_ tape, x value) { nn.Affine(x, x, affine{Bias: x}) },
			func(_ tape, x value) { nn.Affine(x, x, affine{Residual: x}) },
			func(t tape, x value) {
				nn.Affine(x, x, affine{Residual: zeros(t, 1, 2), Activation: nn.ActivationReLU})
			},
			func(t tape, x value) { nn.Affine(x, x, affine{Down: x, Up: zeros(t, 2, 2)}) },
			func(t tape, x value) { nn.Add(x, zeros(t, 3, 3)) },
			func(t tape, x value) { nn.Div(x, zeros(t, 2, 0)) },
			func(t tape, x value) { nn.SwiGLU(x, zeros(t, 1, 3)) },
			func(t tape, x value) { nn.SquaredError(x, zeros(t, 2, 1)) },
			func(t tape, x value) { nn.BinaryCrossEntropy(x, zeros(t, 3, 2)) },
			func(t tape, x value) { nn.Concat(x, zeros(t, 3, 3)) },
			func(t tape, x value) { nn.Stack(x, zeros(t, 2, 2)) },
			func(_ tape, x value) { nn.RMSNormalize(x, x, 0) },
			func(_ tape, x value) { nn.Reshape(x, -1, -6) },
			func(_ tape, x value) { nn.Columns(x, 2, 1) },
			func(_ tape, x value) { nn.Columns(x, 0, 4) },
			func(_ tape, x value) { nn.Gather(x, []int{2}) },
			func(_ tape, x value) { nn.Gather(x, []int{nn.Ignore}) },
			func(_ tape, x value) { nn.Gather(x, []uint64{1 << 32}) },
			func(_ tape, x value) { nn.Lookup(x, []int{0}, nn.LookupOptions{HasPadding: true, Padding: 2}) },
			func(_ tape, x value) { nn.Bag(x, []int{0}, []int{2}, nn.PoolSum, nn.LookupOptions{}) },
			func(_ tape, x value) { nn.Pool(x, []int{1}, nn.PoolSum) },
			func(_ tape, x value) { nn.Pool(x, []int{3, -1}, nn.PoolSum) },
			func(_ tape, x value) { nn.Pool(x, []int{math.MaxInt, math.MaxInt, 4}, nn.PoolSum) },
			func(_ tape, x value) { nn.Rotary(x, []int{0}, []float64{1}) },
			func(_ tape, x value) { nn.Rotary(x, []int{0, 1}, []float64{1}) },
			func(_ tape, x value) { nn.Rotary(x, []int{0, 1}, nil) },
			func(_ tape, x value) { nn.CrossEntropy(x, []int{0}) },
			func(_ tape, x value) { nn.CrossEntropy(x, []int{0, 3}) },
			func(_ tape, x value) { nn.CrossEntropy(x, []uint64{0, math.MaxUint64 - 99}) },
			func(_ tape, x value) { nn.LinearCrossEntropy(x, x, value{}, []int{0, 2}) },
			func(t tape, x value) { nn.LinearCrossEntropy(x, zeros(t, 2, 2), value{}, []int{0, 0}) },
			func(_ tape, x value) { nn.Accuracy(x, []int{-1, 0}) },
			func(_ tape, x value) { nn.Argmax(x, 2) },
			func(_ tape, x value) { nn.Apply(cube{}, -1, 1, x) },
			attend([]int{1}, nn.AttentionOptions{Heads: 1}),
			attend([]int{2}, nn.AttentionOptions{Heads: 2}),
			attend([]int{2}, nn.AttentionOptions{Heads: 3, KeyHeads: 1}),
			attend([]int{2}, nn.AttentionOptions{Heads: 1, KeyLengths: []int{1, 1}}),
		},
		grad.ErrConfig: {
			func(_ tape, x value) { nn.Add(value{}, x) },
			func(_ tape, x value) { nn.Add(x, zeros(nn.NewTape[float64](nil), 2, 3)) },
			func(_ tape, x value) { nn.Add(zeros(nn.NewTape[float64](nil), 2, 3), x) },
			func(_ tape, x value) { nn.Dropout(x, nan) },
			func(_ tape, x value) { nn.Affine(x, x, affine{Dropout: 2}) },
			func(_ tape, x value) { nn.Affine(x, x, affine{Down: x}) },
			func(_ tape, x value) { nn.Affine(x, x, affine{Activation: nn.ActivationTanh + 1}) },
			func(_ tape, x value) { nn.Standardize(x, -1) },
			func(_ tape, x value) { nn.Pool(x, []int{2}, nn.PoolLast+1) },
			func(_ tape, x value) { nn.Bag(x, []int{0}, []int{1}, nn.PoolMax, nn.LookupOptions{}) },
			func(_ tape, x value) { nn.Rotary(nn.Columns(x, 0, 2), []int{0, 1}, []float64{nan}) },
			func(_ tape, x value) { nn.SmoothedCrossEntropy(x, []int{0, 0}, 1.5) },
			func(_ tape, x value) { nn.Apply(nil, 1, 1, x) },
			func(_ tape, x value) { x.Grad() },
			func(_ tape, x value) { (*nn.Linear[float64])(nil).Forward(x) },
			func(t tape, _ value) { t.Frozen(nil) },
			func(t tape, _ value) { t.Metric("m", 1, -1) },
			func(t tape, _ value) { t.Recompute(nil) },
			func(t tape, _ value) { t.Recompute(func() value { return value{} }) },
			func(t tape, _ value) { t.Recompute(func() value { t.Reset(0); return zeros(t, 1, 1) }) },
			func(t tape, x value) { t.Recompute(func() value { _, _ = t.Backward(sumOf(x)); return x }) },
			func(t tape, _ value) { _, _ = t.Backward(nn.Loss[float64]{}) },
			func(t tape, x value) { _, _ = t.Backward(nn.Loss[float64]{Terms: x, Weight: inf}) },
			func(t tape, _ value) { t.SetTrained(nil); _, _ = t.Backward(sumOf(zeros(t, 1, 1))) },
			attend([]int{2}, nn.AttentionOptions{}),
			attend([]int{2}, nn.AttentionOptions{Heads: 3, KeyHeads: 2}),
			attend([]int{2}, nn.AttentionOptions{Heads: 1, Window: 1}),
		},
		grad.ErrParam: {
			func(t tape, _ value) { t.Param(grad.Param[float64, grad.Dyn]{}) },
			func(_ tape, x value) { new(nn.LayerNorm[float64]).Forward(x) },
		},
		grad.ErrExpired: {
			func(t tape, x value) { t.Reset(0); zeros(t, 2, 3); nn.ReLU(x) },
			func(t tape, x value) {
				t.Reset(0)
				zeros(t, 2, 3)
				if x.Data() != nil {
					t.Reset(0) // It gave old data, so the test must fail.
				}
			},
			func(t tape, x value) {
				var inner value
				t.Recompute(func() value { inner = nn.ReLU(x); return inner })
				nn.Add(x, inner)
			},
		},
	}
	for kind, list := range mistakes {
		for i, mistake := range list {
			tape := trainingTape[float64]()
			mistake(tape, zeros(tape, 2, 3))
			assert.ErrorIs(t, tape.Err(), kind, "mistake %d", i)
			assert.ErrorContains(t, tape.Err(), "mistake_test.go:", "mistake %d of %v", i, kind)
		}
	}
}

func TestEveryOperationDoesNothingOnZeroValues(t *testing.T) {
	for name, operation := range operations[float64]() {
		assert.Nil(t, operation(make([]value, 6)).Data(), name)
	}
	var none *nn.Tape[float64]
	none.Reset(0)
	_, err := none.Backward(sumOf(none.Input(nil, 0, 0)).Plus(nn.Stack[float64]()))
	assert.ErrorIs(t, err, grad.ErrConfig)
}

func TestRecomputeRefusesAFunctionThatChanges(t *testing.T) {
	tape := trainingTape[float64]()
	x := tape.Variable([]float64{1}, 1, 1)
	for range 2 {
		x = tape.Recompute(func() value { return nn.Tanh(x) })
	}
	_, err := tape.Backward(sumOf(x))
	assert.ErrorContains(t, err, "its own copy of each variable")

	tape.Reset(0)
	factor, y := 2.0, tape.Variable([]float64{1}, 1, 1)
	z := tape.Recompute(func() value { return nn.Scale(y, factor) })
	factor = 3
	_, err = tape.Backward(sumOf(z))
	assert.ErrorContains(t, err, "another result")
}
