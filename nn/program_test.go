package nn_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

type value = nn.Value[float64]

// program applies random operations to random shapes, empty ones too. It makes
// the same choices in each run, and adds the parameters that it needs in the first.
type program struct {
	seed   uint64
	ps     grad.Params[float64]
	tape   *nn.Tape[float64]
	choose *rand.Rand
	values []value
}

func (p *program) size() int { return []int{0, 1, 1, 2, 2, 3, 4, 5}[p.choose.IntN(8)] }

func (p *program) flip() bool { return p.choose.IntN(2) == 0 }

// shaped returns a value of a shape: often one that is in use already, and else a new parameter.
func (p *program) shaped(rows, cols int) value {
	name := fmt.Sprint(p.choose.Uint64())
	for _, v := range slices.Backward(p.values) {
		if r, c := v.Shape(); r == rows && c == cols && p.flip() {
			return v
		}
	}
	shape := []int{rows, cols}
	if rows == 1 && p.flip() {
		shape = shape[1:]
	}
	param, ok := p.ps.Lookup(name)
	if !ok {
		param = must(p.ps.Add(name, random[float64](name, rows*cols), shape...))
	}
	p.values = append(p.values, p.tape.Param(param))
	return p.values[len(p.values)-1]
}

func (p *program) optional(rows, cols int) value {
	if p.flip() {
		return value{}
	}
	return p.shaped(rows, cols)
}

// repeatable returns a value that can be repeated to a shape.
func (p *program) repeatable(rows, cols int) value {
	return p.shaped([]int{rows, rows, 1}[p.choose.IntN(3)], []int{cols, cols, 1}[p.choose.IntN(3)])
}

// cut returns so many lengths that add up to n.
func (p *program) cut(n, count int) []int {
	lengths := make([]int, count)
	for range n {
		lengths[p.choose.IntN(count)]++
	}
	return lengths
}

// index returns n numbers below a limit, or if there are none, copies of other.
func (p *program) index(n, limit, other int) []int {
	index := slices.Repeat([]int{other}, n)
	for i := range index {
		if limit > 0 && (other == 0 || p.choose.IntN(4) > 0) {
			index[i] = p.choose.IntN(limit)
		}
	}
	return index
}

func (p *program) rate() float64 { return []float64{0, 0, 0.3}[p.choose.IntN(3)] }

// step applies one operation to x.
func (p *program) step(x value) value {
	rows, cols := x.Shape()
	n, positive := p.size(), func(v value) value { return nn.Exp(nn.Tanh(v)) }
	lookup := nn.LookupOptions{Sparse: p.flip(), HasPadding: rows > 0 && p.flip()}
	ids := p.index(min(rows, 1)*n, rows, 0)
	simple := []func(value) value{
		nn.GELU[float64], nn.GELUTanh[float64], nn.SiLU[float64], nn.Sigmoid[float64], nn.Tanh[float64],
		nn.Softmax[float64], nn.LogSoftmax[float64], nn.RowSums[float64],
		func(x value) value { return nn.Log(positive(x)) },
		func(x value) value { return nn.Sqrt(positive(x)) },
		func(x value) value { return nn.Normalize(positive(x)) },
		func(x value) value { return nn.ReLU(nn.Add(x, p.tape.Input([]float64{0.0123}, 1, 1))) },
		func(x value) value { return nn.Scale(x, -0.7) },
		func(x value) value { return nn.Dropout(x, 0.4) },
		func(x value) value { return nn.Add(x, x) },
		func(x value) value { return nn.Add(p.repeatable(rows, cols), x) },
		func(x value) value { return nn.Sub(x, p.repeatable(rows, cols)) },
		func(x value) value { return nn.Mul(p.repeatable(rows, cols), x) },
		func(x value) value { return nn.Div(x, positive(p.repeatable(rows, cols))) },
		func(x value) value { return nn.SwiGLU(x, p.shaped(rows, cols)) },
		func(x value) value { return nn.MatMul(x, p.shaped(cols, n)) },
		func(x value) value { return nn.MatMulT(p.shaped(n, cols), x) },
		func(x value) value { return nn.LayerNormalize(x, p.optional(1, cols), p.optional(1, cols), 0.1) },
		func(x value) value { return nn.RMSNormalize(x, p.optional(1, cols), 0.1) },
		func(x value) value { return nn.Concat(p.shaped(rows, n), x) },
		func(x value) value { return nn.Stack(x, p.shaped(n, cols), x) },
		func(x value) value { return nn.Reshape(x, cols, rows) },
		func(x value) value { return nn.Columns(x, min(1, cols), cols) },
		func(x value) value { return nn.Lookup(x, ids, nn.LookupOptions{Sparse: lookup.Sparse}) },
		func(x value) value { return nn.Bag(x, ids, p.cut(len(ids), 3), nn.Pooling(n%2), lookup) },
		func(x value) value {
			return nn.Pool(nn.Add(x, p.tape.Input(random[float64]("no ties", rows), rows, 1)), p.cut(rows, 2), nn.Pooling(n%5))
		},
		func(x value) value { return nn.Rotary(nn.Concat(x, x), p.index(rows, 9, 0), []float64{0.3}) },
		func(x value) value {
			return nn.SmoothedCrossEntropy(x, p.index(rows, cols, nn.Ignore), p.rate()).Terms
		},
		func(x value) value {
			return nn.LinearCrossEntropy(x, p.shaped(n, cols), p.optional(1, n), p.index(rows, n, nn.Ignore)).Terms
		},
		func(x value) value { return nn.BinaryCrossEntropy(x, p.shaped(rows, cols)).Terms },
		func(x value) value { return nn.SquaredError(nn.Tanh(x), p.shaped(rows, cols)).Terms },
		func(x value) value { return nn.Apply(cube{}, rows, cols, nn.Tanh(x)) },
		p.affine, p.affine, p.attend, p.attend, p.recompute, p.recompute,
	}
	return simple[p.choose.IntN(len(simple))](x)
}

func (p *program) affine(x value) value {
	rows, cols := x.Shape()
	n, rank := p.size(), p.size()
	o := nn.AffineOptions[float64]{Bias: p.optional(1, n), Residual: p.optional(rows, n), Dropout: p.rate()}
	if p.flip() {
		o.Down, o.Up = p.shaped(rows, rank), p.shaped(n, rank)
	}
	if p.flip() {
		o.Activation = nn.ActivationGELU + nn.Activation(p.choose.IntN(5))
	}
	return nn.Affine(x, p.shaped(n, cols), o)
}

func (p *program) attend(x value) value {
	rows, width := x.Shape()
	keys := p.size()
	o := nn.AttentionOptions{Heads: 2, KeyHeads: 1 + p.choose.IntN(2), Causal: p.flip(), KeyLengths: p.cut(keys, 2), Dropout: p.rate()}
	if o.Causal {
		o.Window = p.choose.IntN(3)
	}
	k, v := p.shaped(keys, o.KeyHeads*width), p.shaped(keys, o.KeyHeads*p.size())
	return nn.Attention(nn.Concat(x, nn.Tanh(x)), k, v, p.cut(rows, 2), o)
}

func (p *program) recompute(x value) value {
	seed, earlier := p.choose.Uint64(), slices.Clip(p.values)
	return p.tape.Recompute(func() value {
		choose, values := p.choose, p.values
		defer func() { p.choose, p.values = choose, values }()
		p.choose, p.values = rand.New(rand.NewPCG(seed, 0)), earlier
		return p.step(p.step(x))
	})
}

// loss is a weighted sum of the last values.
func (p *program) loss(t *nn.Tape[float64]) nn.Loss[float64] {
	p.tape, p.choose, p.values = t, rand.New(rand.NewPCG(p.seed, 1)), nil
	p.shaped(p.size(), p.size())
	for range 5 {
		x := p.values[max(0, len(p.values)-1-p.choose.IntN(2))]
		y := p.step(x)
		p.values = append(p.values, y)
	}
	loss := sumOf(t.Input(nil, 0, 0))
	for _, v := range p.values[len(p.values)-3:] {
		rows, cols := v.Shape()
		loss = loss.Plus(nn.Mul(v, t.Input(random[float64]("weights", rows*cols), rows, cols)))
	}
	return loss
}

func TestRandomProgramsPassTheGradientChecker(t *testing.T) {
	seeds := uint64(1500)
	if testing.Short() {
		seeds = 60
	}
	for seed := range seeds {
		p := &program{seed: seed}
		first := nn.NewTape(&p.ps)
		require.NoError(t, first.Check(p.loss(first)), "seed %d", seed)
		require.NoError(t, nn.CheckGradient(&p.ps, p.loss), "seed %d", seed)

		first.Reset(0)
		want, got := grad.NewGradients(&p.ps), grad.NewGradients(&p.ps)
		require.NoError(t, want.Set(must(first.Backward(p.loss(first)))...))
		freeing := nn.NewTape(&p.ps)
		require.NoError(t, got.Set(must(freeing.BackwardAndFree(p.loss(freeing)))...))
		require.Equal(t, summed(&p.ps, want), summed(&p.ps, got), "seed %d", seed)
	}
}

// wrongCube forgets the factor 3.
type wrongCube struct{ cube }

func (wrongCube) Backward(dIn [][]float64, dOut, _ []float64, in []value) {
	for i, x := range in[0].Data() {
		dIn[0][i] = dOut[i] * x * x
	}
}

func TestTheGradientCheckerFindsAWrongDerivative(t *testing.T) {
	var ps grad.Params[float64]
	w := must(ps.Add("w", []float64{0, 2}))
	err := nn.CheckGradient(&ps, func(t *nn.Tape[float64]) nn.Loss[float64] { return sumOf(nn.Apply(wrongCube{}, 1, 2, t.Param(w))) })
	require.ErrorContains(t, err, `"w" at element 1 is 4, but finite differences give 1`)
	require.Equal(t, []float64{0, 2}, w.Data())
}
