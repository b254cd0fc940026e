package nn_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

func TestAWarmStepOnASmallerBatchAllocatesNothing(t *testing.T) {
	if testing.Short() {
		t.Skip("under the race detector, pools drop what is put in them")
	}
	m, choose := newTransformer[float32](32), rand.New(rand.NewPCG(1, 1))
	m.dropout = 0.1
	tape, acc := nn.NewTape(&m.ps), must(grad.NewAccumulator(&m.ps, grad.Config{Steps: 1 << 20}))
	tape.SetWorkers(1)
	step := func(b *batch) {
		tape.Reset(0)
		loss := m.loss(tape, b)
		tape.Metric("loss", loss.Mean(), loss.Weight)
		check(acc.Add(loss.Weight, must(tape.Backward(loss))...))
	}
	step(sequences(60, 60, 60))
	step(sequences(60, 60, 60))
	bytes := tape.Bytes()
	var batches []*batch
	for range 41 {
		batches = append(batches, sequences(choose.IntN(61), 40+choose.IntN(21), 40+choose.IntN(21)))
	}
	// AllocsPerRun rounds down, so all batches are one run. Its first call is not counted.
	counted := false
	assert.Zero(t, testing.AllocsPerRun(1, func() {
		for i := 0; counted && i < len(batches); i++ {
			step(batches[i])
		}
		step(batches[0])
		counted = true
	}))
	assert.Equal(t, bytes, tape.Bytes())
}

func heapBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestBatchesOfGrowingLengthsNeedAFewTimesTheMemoryOfTheLargest(t *testing.T) {
	tape, data := trainingTape[float32](), make([]float32, 300*1000)
	before := heapBytes()
	for rows := 1; rows <= 300; rows += 7 {
		tape.Reset(0)
		x := tape.Variable(data[:rows*1000], rows, 1000)
		for range 10 {
			x = nn.Add(x, nn.ReLU(x))
		}
		must(tape.Backward(sumOf(x)))
	}
	assert.Less(t, heapBytes()-before, 2*tape.Bytes())
	assert.Less(t, tape.Bytes(), 24*4*len(data), "twenty values, and three gradients at a time")
	runtime.KeepAlive(data)
}

func TestAFrozenParameterCostsNothingInTheBackwardPass(t *testing.T) {
	m, b := newTransformer[float32](16), sequences(30, 30)
	head := m.ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p == m.head.Weight })
	all, frozen, inference := nn.NewTape(&m.ps), nn.NewTape(head), nn.NewTape[float32](nil)
	want, loss := gradients(&m.ps, all, m.loss(all, b)), m.loss(frozen, b)
	assert.Len(t, must(frozen.Backward(loss)), 1)
	m.loss(inference, b)
	assert.Less(t, frozen.Bytes(), inference.Bytes()+4*60*(vocabulary+8), "only the logits have a gradient")
	assert.Equal(t, map[string][]float32{"head.weight": want["head.weight"]}, gradients(&m.ps, frozen, loss))

	teacher, _ := m.ps.Clone().Lookup("head.bias")
	assert.Empty(t, must(all.Backward(sumOf(all.Param(teacher)))), "a clone is frozen")
}

func TestBackwardAndFreeNeedsLessMemoryAndKeepsWhatWasRead(t *testing.T) {
	m, b := newTransformer[float32](16), sequences(30, 30)
	keeping, freeing := nn.NewTape(&m.ps), nn.NewTape(&m.ps)
	must(keeping.Backward(sumOf(nn.Tanh(m.hidden(keeping, b)))))

	hidden := m.hidden(freeing, b)
	read, unread := nn.Reshape(hidden, 1, 60*16), nn.Tanh(hidden)
	data := slices.Clone(read.Data())
	must(freeing.BackwardAndFree(sumOf(unread)))
	assert.Less(t, freeing.Bytes(), keeping.Bytes()*4/5)
	assert.Equal(t, data, read.Data())
	_, err := freeing.Backward(sumOf(read))
	assert.ErrorIs(t, err, grad.ErrExpired)
	assert.Nil(t, unread.Data())
}

func TestRecomputeGivesTheSameMasksAndGradients(t *testing.T) {
	m, b := newTransformer[float64](16), sequences(20, 3)
	m.dropout = 0.2
	tape := nn.NewTape(&m.ps)
	loss := m.loss(tape, b)
	terms, want := slices.Clone(loss.Terms.Data()), gradients(&m.ps, tape, loss)

	m.recompute = true
	tape.Reset(0)
	tape.Recompute(func() value { tape.Metric("once", 1, 2); return tape.Variable(nil, 0, 0) })
	loss = m.loss(tape, b)
	assert.Equal(t, want, gradients(&m.ps, tape, loss))
	assert.Equal(t, terms, loss.Terms.Data())
	assert.Equal(t, []nn.Metric{{Name: "once", Mean: 1, Weight: 2}}, tape.Metrics())
}

func TestRecomputeNeedsTheMemoryOfOneCall(t *testing.T) {
	m, b := newTransformer[float32](16), sequences(12, 20)
	bytes := func(calls int) int {
		tape := nn.NewTape(&m.ps)
		var embeddings []nn.Value[float32]
		for range calls {
			embeddings = append(embeddings, tape.Recompute(func() nn.Value[float32] { return nn.Pool(m.hidden(tape, b), b.lengths, nn.PoolMean) }))
		}
		must(tape.Backward(sumOf(nn.Stack(embeddings...))))
		return tape.Bytes()
	}
	const perCall = 3 * 2 * 16 * 4 // its result, a copy of that, and its gradient
	assert.LessOrEqual(t, bytes(22), bytes(2)+20*perCall)
}

func TestAttentionsMemoryGrowsWithTheLength(t *testing.T) {
	bytes := func(length int) int {
		tape := trainingTape[float32]()
		x := tape.Variable(make([]float32, length*2), length, 2)
		must(tape.Backward(sumOf(nn.Attention(x, x, x, []int{length}, nn.AttentionOptions{Heads: 1}))))
		return tape.Bytes()
	}
	assert.LessOrEqual(t, bytes(400), 4*bytes(100))
}

func TestAHeadInBandsHoldsFewLogitsAndGivesTheirCrossEntropy(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs more logits than fit in a band")
	}
	const rows, width, classes = 330, 2, 100_000
	targets := make([]int, rows)
	for i := range targets {
		targets[i] = i * 7919 % classes
	}
	targets[5] = nn.Ignore
	var ps grad.Params[float32]
	b := nn.NewBuilder(&ps, 1)
	x, head := b.Param("x", nn.Normal(0, 1), rows, width), b.Linear("head", width, classes)
	weighted := func(t *nn.Tape[float32], loss nn.Loss[float32]) nn.Loss[float32] {
		return sumOf(nn.Mul(loss.Terms, t.Input(random[float32]("weights", rows), rows, 1)))
	}
	plain := nn.NewTape(&ps)
	whole := nn.CrossEntropy(head.Forward(plain.Param(x)), targets)
	want := gradients(&ps, plain, weighted(plain, whole))

	for _, trained := range []*grad.Params[float32]{&ps, ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p == x })} {
		tape := nn.NewTape(trained)
		loss := nn.LinearCrossEntropy(tape.Param(x), tape.Param(head.Weight), tape.Param(head.Bias), targets)
		require.Equal(t, whole.Terms.Data(), loss.Terms.Data())
		got := gradients(&ps, tape, weighted(tape, loss))
		require.Len(t, got, trained.Len())
		for name, g := range got {
			requireClose(t, want[name], g, 1e-4, fmt.Sprint(name, " of ", trained.Len()))
		}
		assert.Less(t, tape.Bytes(), rows*classes*4/3)
	}
}
