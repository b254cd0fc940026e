package nn_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
)

// hashOf returns a hash of the bits of each parameter's values.
func hashOf[A nn.Float](ps *grad.Params[A], values func(grad.Param[A, grad.Dyn]) []A) string {
	hash := sha256.New()
	for p := range ps.All() {
		check(binary.Write(hash, binary.LittleEndian, values(p)))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// windowHash returns a hash of the mean gradient over some micro-batches.
func (m *transformer[A]) windowHash(t *nn.Tape[A], mode grad.Mode, batches ...*batch) string {
	acc := must(grad.NewAccumulator(&m.ps, grad.Config{Steps: len(batches), Mode: mode}))
	for _, b := range batches {
		t.Reset(5)
		loss := m.loss(t, b)
		check(acc.Add(loss.Weight, must(t.Backward(loss))...))
	}
	all := summed(&m.ps, must(acc.Take()))
	return hashOf(&m.ps, func(p grad.Param[A, grad.Dyn]) []A { return all[p.Name()] })
}

func TestAnySplitOfABatchGivesTheBitsOfTheWhole(t *testing.T) {
	t.Run("float32", anySplit[float32])
	t.Run("float64", anySplit[float64])
}

func anySplit[A nn.Float](t *testing.T) {
	m, longest := newTransformer[A](16), 60
	if testing.Short() {
		longest = 4
	}
	tape := nn.NewTape(&m.ps)
	rapid.Check(t, func(t *rapid.T) {
		lengths := append(rapid.SliceOfN(rapid.IntRange(0, longest), 0, 4).Draw(t, "lengths"), 2)
		var parts []*batch
		for rest := lengths; len(rest) > 0; {
			n := rapid.IntRange(1, len(rest)).Draw(t, "sequences")
			parts, rest = append(parts, sequences(rest[:n]...)), rest[n:]
		}
		mode := rapid.SampledFrom([]grad.Mode{grad.Mean, grad.MeanOfSums}).Draw(t, "mode")
		require.Equal(t, m.windowHash(tape, grad.Mean, sequences(lengths...)), m.windowHash(tape, mode, parts...))
	})
}

// trainingHash returns a hash of the weights after three steps with dropout.
func trainingHash[A nn.Float](width, workers int, lengths ...int) string {
	m := newTransformer[A](width)
	m.dropout = 0.1
	adam, acc := must(opt.NewAdamW(&m.ps, opt.DefaultAdamW())), must(grad.NewAccumulator(&m.ps, grad.Config{Steps: 1, MaxNorm: 1}))
	m.ps.SetWorkers(1)
	tape := nn.NewTape(&m.ps)
	tape.SetWorkers(workers)
	for step := range uint64(3) {
		m.recompute = step == 1
		tape.Reset(step)
		loss := m.loss(tape, sequences(lengths...))
		check(acc.Add(loss.Weight, must(tape.Backward(loss))...))
		check(adam.Step(must(acc.Take()), 0.01))
	}
	return hashOf(&m.ps, grad.Param[A, grad.Dyn].Data)
}

func TestATransformerHasTheSameBitsEverywhere(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) {
		assert.Equal(t, "5af542ab7b2282f3", trainingHash[float32](24, 1, 53, 0, 9))
		assert.Equal(t, "1ca8b82b324f1de6", trainingHash[float64](24, 1, 53, 0, 9))
	})
}

func TestTheBitsDoNotDependOnTheWorkers(t *testing.T) {
	if testing.Short() && runtime.GOARCH != "amd64" {
		t.Skip("matrices that are worth sharing take too long under an emulator")
	}
	lengths := []int{130, 50, 200, 1, 170}
	want := trainingHash[float32](64, 1, lengths...)
	for _, workers := range []int{2, 7} {
		pooltest.RequireHelpers(t, workers, func() { assert.Equal(t, want, trainingHash[float32](64, workers, lengths...)) })
	}
}

func TestARowDependsNeitherOnOtherSequencesNorOnLaterTokensNorOnTraining(t *testing.T) {
	m := newTransformer[float32](16)
	whole := m.hidden(nn.NewTape(&m.ps), sequences(3, 100, 8)).Data()[3*16:]
	for _, n := range []int{1, 47, 48, 49, 100} {
		b := sequences(100)
		start := &batch{ids: b.ids[:n], positions: b.positions[:n], lengths: []int{n}}
		assert.Equal(t, whole[:n*16], m.hidden(nn.NewTape[float32](nil), start).Data(), "%d tokens", n)
	}
}

func TestAffineHasTheBitsOfItsSeparateOperations(t *testing.T) {
	const rows, in, out = 70, 9, 300
	activations := []func(nn.Value[float32]) nn.Value[float32]{
		func(x nn.Value[float32]) nn.Value[float32] { return x },
		nn.ReLU[float32], nn.GELU[float32], nn.GELUTanh[float32], nn.SiLU[float32], nn.Sigmoid[float32], nn.Tanh[float32],
	}
	for number, activation := range activations {
		for _, rate := range []float64{0, 0.25} {
			var results [2][][]float32
			for fused := range results {
				tape := trainingTape[float32]()
				x, w := tape.Variable(random[float32]("x", rows*in), rows, in), tape.Variable(random[float32]("w", out*in), out, in)
				bias := tape.Variable(random[float32]("bias", out), 1, out)
				var y nn.Value[float32]
				if fused == 1 {
					y = nn.Affine(x, w, nn.AffineOptions[float32]{Bias: bias, Activation: nn.Activation(number), Dropout: rate})
				} else {
					y = nn.Dropout(activation(nn.Add(nn.MatMulT(x, w), bias)), rate)
				}
				must(tape.Backward(sumOf(nn.Mul(y, y))))
				results[fused] = [][]float32{y.Data(), x.Grad(), w.Grad(), bias.Grad()}
			}
			require.True(t, slices.EqualFunc(results[0], results[1], slices.Equal), "activation %d, rate %v", number, rate)
		}
	}
}

func TestAFrozenMatrixGivesTheBitsOfAParameter(t *testing.T) {
	const rows, cols = 37, 21
	weights, stored := random[float32]("w", rows*cols), new(bytes.Buffer)
	for i, w := range weights {
		weights[i] = math.Float32frombits(math.Float32bits(w) &^ 0xffff)
		check(binary.Write(stored, binary.LittleEndian, uint16(math.Float32bits(w)>>16)))
	}
	frozen := must(nn.ReadFrozen(stored, nn.BFloat16, rows, cols))
	run := func(weight func(*nn.Tape[float32]) nn.Value[float32]) [][]float32 {
		tape := trainingTape[float32]()
		x, w := tape.Variable(random[float32]("x", 3*cols), 3, cols), weight(tape)
		h := nn.MatMul(nn.Tanh(nn.MatMulT(nn.Add(x, nn.Gather(w, []int{36, 0, 9})), w)), w)
		loss := nn.LinearCrossEntropy(h, w, nn.Value[float32]{}, []int{4, nn.Ignore, 36}).Plus(nn.Stack(nn.Tanh(w), w))
		must(tape.Backward(loss))
		return [][]float32{loss.Terms.Data(), x.Grad(), w.Data()}
	}
	assert.Equal(t, run(func(t *nn.Tape[float32]) nn.Value[float32] { return t.Input(weights, rows, cols) }),
		run(func(t *nn.Tape[float32]) nn.Value[float32] { return t.Frozen(frozen) }))

	row := make([]float32, cols)
	require.NoError(t, nn.FrozenRow(row, frozen, 36))
	assert.Equal(t, weights[36*cols:], row)
	assert.ErrorIs(t, nn.FrozenRow(row, frozen, 37), grad.ErrShape)
}

func TestManyTapesReadOneModelAtOnce(t *testing.T) {
	m, b := newTransformer[float32](16), sequences(5, 9)
	want := m.loss(nn.NewTape[float32](nil), b).Mean()
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			tape := nn.NewTape(&m.ps)
			loss := m.loss(tape, b)
			_, err := tape.Backward(loss)
			assert.NoError(t, err)
			assert.Equal(t, want, loss.Mean())
		})
	}
	all.Wait()
}
