package nn_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/nn"
)

// operations has the cases of testdata/pytorch.py.
func operations[A nn.Float]() map[string]func(x []nn.Value[A]) nn.Value[A] {
	type (
		value  = nn.Value[A]
		values = []nn.Value[A]
	)
	one := func(f func(value) value) func(values) value { return func(x values) value { return f(x[0]) } }
	two := func(f func(a, b value) value) func(values) value {
		return func(x values) value { return f(x[0], x[1]) }
	}
	lengths, targets, ids := []int{3, 0, 1, 5}, []int8{2, nn.Ignore, 0, 4}, []uint16{3, 1, 3, 0, 1, 4, 3}
	padded := nn.LookupOptions{HasPadding: true, Padding: 1}
	pool := func(how nn.Pooling) func(values) value {
		return func(x values) value { return nn.Pool(x[0], lengths, how) }
	}
	attend := func(lengths []int, o nn.AttentionOptions) func(values) value {
		return func(x values) value { return nn.Attention(x[0], x[1], x[2], lengths, o) }
	}
	return map[string]func(values) value{
		"MatMul": two(nn.MatMul), "MatMulT": two(nn.MatMulT), "SwiGLU": two(nn.SwiGLU),
		"Add": two(nn.Add), "Sub": two(nn.Sub), "Mul": two(nn.Mul), "Div": two(nn.Div),
		"ReLU": one(nn.ReLU), "GELU": one(nn.GELU), "GELUTanh": one(nn.GELUTanh), "SiLU": one(nn.SiLU),
		"Sigmoid": one(nn.Sigmoid), "Tanh": one(nn.Tanh), "Exp": one(nn.Exp), "Softmax": one(nn.Softmax),
		"LogSoftmax": one(nn.LogSoftmax), "RowSums": one(nn.RowSums), "Normalize": one(nn.Normalize),
		"PoolSum": pool(nn.PoolSum), "PoolMean": pool(nn.PoolMean), "PoolMax": pool(nn.PoolMax),
		"PoolFirst": pool(nn.PoolFirst), "PoolLast": pool(nn.PoolLast),
		"Affine": func(x values) value {
			return nn.Affine(x[0], x[1], nn.AffineOptions[A]{Bias: x[2], Down: x[3], Up: x[4], Residual: x[5]})
		},
		"Affine with GELU": func(x values) value {
			return nn.Affine(x[0], x[1], nn.AffineOptions[A]{Bias: x[2], Activation: nn.ActivationGELU})
		},
		"Affine with Tanh and a residual": func(x values) value {
			return nn.Affine(x[0], x[1], nn.AffineOptions[A]{Activation: nn.ActivationTanh, Residual: x[2]})
		},
		"Scale":                func(x values) value { return nn.Scale(x[0], -0.375) },
		"Log":                  func(x values) value { return nn.Log(nn.Mul(x[0], x[0])) },
		"Sqrt":                 func(x values) value { return nn.Sqrt(nn.Mul(x[0], x[0])) },
		"Detach":               func(x values) value { return nn.Mul(x[0], nn.Detach(x[0])) },
		"Normalize a tiny row": func(x values) value { return nn.Normalize(nn.Scale(x[0], 0x1p-50)) },
		"Standardize":          func(x values) value { return nn.Standardize(x[0], 0.01) },
		"LayerNormalize":       func(x values) value { return nn.LayerNormalize(x[0], x[1], x[2], 1e-5) },
		"RMSNormalize":         func(x values) value { return nn.RMSNormalize(x[0], x[1], 0.01) },
		"Concat":               func(x values) value { return nn.Concat(x[0], x[1], x[2], x[0]) },
		"Stack":                func(x values) value { return nn.Stack(x[0], x[1], x[2], x[0]) },
		"Reshape":              func(x values) value { return nn.Softmax(nn.Reshape(x[0], 2, 6)) },
		"Columns":              func(x values) value { return nn.Columns(x[0], 4, 9) },
		"Gather":               func(x values) value { return nn.Gather(x[0], ids) },
		"Gather one row":       func(x values) value { return nn.Gather(x[0], []int{0, 0}) },
		"Lookup with padding":  func(x values) value { return nn.Lookup(x[0], ids, padded) },
		"Bag of sums":          func(x values) value { return nn.Bag(x[0], ids, []int{3, 0, 1, 3}, nn.PoolSum, padded) },
		"Bag of means":         func(x values) value { return nn.Bag(x[0], ids, []int{3, 0, 1, 3}, nn.PoolMean, padded) },
		"Rotary":               func(x values) value { return nn.Rotary(x[0], []int{0, 1, 7, 4000}, []float64{1, 0.1, 0.01}) },

		"Attention":               attend(lengths, nn.AttentionOptions{Heads: 2}),
		"Attention in groups":     attend(lengths, nn.AttentionOptions{Heads: 4, KeyHeads: 2, Causal: true}),
		"Attention in bands":      attend([]int{101}, nn.AttentionOptions{Heads: 2, KeyHeads: 1, Causal: true}),
		"Attention in a window":   attend([]int{101}, nn.AttentionOptions{Heads: 1, Causal: true, Window: 7}),
		"Attention to other keys": attend(lengths, nn.AttentionOptions{Heads: 2, Causal: true, Window: 3, KeyLengths: []int{7, 1, 0, 3}}),

		"CrossEntropy":         func(x values) value { return nn.CrossEntropy(x[0], targets).Terms },
		"SmoothedCrossEntropy": func(x values) value { return nn.SmoothedCrossEntropy(x[0], targets, 0.2).Terms },
		"LinearCrossEntropy":   func(x values) value { return nn.LinearCrossEntropy(x[0], x[1], x[2], targets).Terms },
		"BinaryCrossEntropy":   func(x values) value { return nn.BinaryCrossEntropy(x[0], nn.Sigmoid(x[1])).Terms },
		"SquaredError":         func(x values) value { return nn.SquaredError(x[0], x[1]).Terms },
	}
}

type storedMatrix struct {
	Rows, Cols int
	Data       []float64
}

type storedCase struct {
	Inputs, Grads   []storedMatrix
	Output, Weights storedMatrix // The loss is the sum of their products.
}

func convert[A nn.Float](data []float64) []A {
	out := make([]A, len(data))
	for i, x := range data {
		out[i] = A(x)
	}
	return out
}

func TestEveryOperationAndItsGradientAgreeWithPyTorch(t *testing.T) {
	var cases map[string]storedCase
	check(json.Unmarshal(must(os.ReadFile("testdata/pytorch.json")), &cases))
	kernelstest.Each(t, func(t *testing.T) {
		agree[float32](t, cases, 3e-6)
		agree[float64](t, cases, 1e-12)
	})
}

func agree[A nn.Float](t *testing.T, cases map[string]storedCase, tolerance float64) {
	all, untested := operations[A](), operations[A]()
	for name, c := range cases {
		kind, _, _ := strings.Cut(name, ":")
		require.Contains(t, all, kind)
		delete(untested, kind)
		for _, as := range []string{"variables", "parameters", "recomputed parameters"} {
			agreeOn(t, c, all[kind], as, tolerance, fmt.Sprintf("%s on %s of %T", name, as, A(0)))
		}
	}
	require.Empty(t, slices.Collect(maps.Keys(untested)))
}

func agreeOn[A nn.Float](t *testing.T, c storedCase, f func([]nn.Value[A]) nn.Value[A], as string, tolerance float64, what string) {
	var ps grad.Params[A]
	tape := nn.NewTape(&ps)
	var inputs []nn.Value[A]
	for i, in := range c.Inputs {
		if as == "variables" {
			inputs = append(inputs, tape.Variable(convert[A](in.Data), in.Rows, in.Cols))
		} else {
			inputs = append(inputs, tape.Param(must(ps.Add(fmt.Sprint(i), convert[A](in.Data), in.Rows, in.Cols))))
		}
	}
	out := f(inputs)
	if as == "recomputed parameters" {
		out = tape.Recompute(func() nn.Value[A] { return f(inputs) })
	}
	loss := sumOf(nn.Mul(out, tape.Input(convert[A](c.Weights.Data), c.Weights.Rows, c.Weights.Cols)))
	require.NoError(t, tape.Err(), what)
	var byName map[string][]A
	if as == "variables" {
		must(tape.Backward(loss))
	} else {
		byName = gradients(&ps, tape, loss)
	}
	requireClose(t, c.Output.Data, out.Data(), tolerance, what+": the result")
	for i, want := range c.Grads {
		got := byName[fmt.Sprint(i)]
		if as == "variables" {
			got = inputs[i].Grad()
		}
		requireClose(t, want.Data, got, tolerance, fmt.Sprint(what, ": gradient ", i))
		require.Equal(t, convert[A](c.Inputs[i].Data), inputs[i].Data(), "%s changed an input", what)
	}
}
