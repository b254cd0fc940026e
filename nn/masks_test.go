package nn_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

var inf, nan = math.Inf(1), math.NaN()

func TestALogitOfMinusInfinityRulesItsClassOut(t *testing.T) {
	for smoothing, want := range map[float64][]float64{0: {-0.5, 0, 0.5}, 0.5: {-0.25, 0, 0.25}, 1: {0, 0, 0}} {
		tape := trainingTape[float64]()
		logits := tape.Variable([]float64{3, -inf, 3}, 1, 3)
		loss := nn.SmoothedCrossEntropy(logits, []int{0}, smoothing)
		must(tape.Backward(loss))
		assert.InDelta(t, math.Ln2, loss.Mean(), 1e-15)
		assert.InDeltaSlice(t, want, logits.Grad(), 1e-15)
	}

	tape := trainingTape[float64]()
	logits := tape.Variable([]float64{-inf, -inf, 1, -inf}, 2, 2)
	assert.Equal(t, []float64{0, 0, 1, 0}, nn.Softmax(logits).Data())
	loss := nn.CrossEntropy(logits, []int{0, 1})
	must(tape.Backward(loss))
	assert.Equal(t, []float64{inf, inf}, loss.Terms.Data(), "the targets are ruled out")
	assert.Equal(t, []float64{-1, 0, 1, -1}, logits.Grad())
}

func TestAnIgnoredRowAffectsNothing(t *testing.T) {
	tape := trainingTape[float64]()
	x, w := tape.Variable([]float64{nan, inf, 0, 0}, 2, 2), tape.Variable([]float64{1, 0, 0, 1}, 2, 2)
	targets := []int{nn.Ignore, 1}
	for _, loss := range []nn.Loss[float64]{nn.CrossEntropy(x, targets), nn.LinearCrossEntropy(x, w, value{}, targets)} {
		must(tape.Backward(loss))
		assert.Equal(t, 1.0, loss.Weight)
		assert.InDelta(t, math.Ln2, loss.Mean(), 1e-15)
		assert.InDeltaSlice(t, []float64{0, 0, 0.5, -0.5}, x.Grad(), 1e-15)
		assert.Equal(t, []float64{0, 0, 0, 0}, w.Grad())
	}
	none := nn.CrossEntropy(x, []int{nn.Ignore, nn.Ignore})
	assert.Zero(t, none.Weight)
	assert.Zero(t, none.Mean())
}

func TestAMaskedKeyOrValueAffectsNothing(t *testing.T) {
	tape := trainingTape[float64]()
	q, k := tape.Variable([]float64{1, 1, 1}, 3, 1), tape.Variable([]float64{2, 2, nan}, 3, 1)
	v := tape.Variable([]float64{4, 6, inf}, 3, 1)
	out := nn.Attention(q, k, v, []int{3}, nn.AttentionOptions{Heads: 1, Causal: true})
	assert.Equal(t, []float64{4, 5}, out.Data()[:2])
	must(tape.Backward(sumOf(nn.Gather(out, []int{0, 1}))))
	assert.Equal(t, []float64{0, 0}, q.Grad()[:2])
}

func TestAQueryWithNothingToAttendToGivesZeros(t *testing.T) {
	tape := trainingTape[float64]()
	q, kv := tape.Variable([]float64{1, 2, 3}, 3, 1), tape.Variable([]float64{7}, 1, 1)
	out := nn.Attention(q, kv, kv, []int{1, 2}, nn.AttentionOptions{Heads: 1, Causal: true, KeyLengths: []int{0, 1}})
	must(tape.Backward(sumOf(out)))
	assert.Equal(t, []float64{0, 0, 7}, out.Data())
	assert.Equal(t, []float64{0, 0, 0}, q.Grad())
	assert.Equal(t, []float64{1}, kv.Grad())
}

func TestAnEmbeddingsGradientIsDenseUnlessItIsSparse(t *testing.T) {
	for _, sparse := range []bool{false, true} {
		for _, recompute := range []bool{false, true} {
			var ps grad.Params[float64]
			e := nn.NewBuilder(&ps, 1).EmbeddingWith("e", 1000, 2, nn.LookupOptions{Sparse: sparse, HasPadding: true, Padding: 1})
			tape := nn.NewTape(&ps)
			look := func() value { return e.Forward(tape, []int{2, 1, 2}) }
			rows := look()
			if recompute {
				rows = tape.Recompute(look)
			}
			assert.Equal(t, []float64{0, 0}, rows.Data()[2:4], "the padding row starts as zeros")
			g := grad.NewGradients(&ps)
			require.NoError(t, g.Set(must(tape.Backward(sumOf(rows)))...))
			entries := slices.Collect(must(g.For(&ps)))
			require.Len(t, entries, 1)
			assert.Equal(t, sparse, entries[0].Width > 0)
			assert.Equal(t, []float64{0, 0, 0, 0, 2, 2, 0, 0}, summed(&ps, g)["e.weight"][:8])
		}
	}
}

func TestDropoutFollowsFromTheSeedAndItsPlaceOnTheTape(t *testing.T) {
	ones, tape := slices.Repeat([]float64{1}, 4000), trainingTape[float64]()
	masks := func(seed uint64) (first, second []float64) {
		tape.Reset(seed)
		x := tape.Input(ones, 40, 100)
		return slices.Clone(nn.Dropout(x, 0.75).Data()), slices.Clone(nn.Dropout(x, 0.75).Data())
	}
	first, second := masks(1)
	again, _ := masks(1)
	other, _ := masks(2)
	assert.Equal(t, first, again)
	for _, mask := range [][]float64{second, other} {
		kept, both := 0, 0
		for i, x := range mask {
			require.Contains(t, []float64{0, 4}, x)
			kept, both = kept+int(x/4), both+int(x*first[i]/16)
		}
		assert.InDelta(t, 1000, kept, 110) // four standard deviations
		assert.InDelta(t, 250, both, 62)
	}

	assert.Equal(t, make([]float64, 4000), nn.Dropout(tape.Input(ones, 40, 100), 1).Data())
	tape.SetTrained(nil)
	assert.Equal(t, ones, nn.Dropout(tape.Input(ones, 40, 100), 0.75).Data())
}

func TestAccuracyCountsTheRowsThatAreNotIgnored(t *testing.T) {
	logits := trainingTape[float64]().Input([]float64{1, 2, 5, 5, 0, 1, nan, 0, 3, 0}, 5, 2)
	mean, weight := nn.Accuracy(logits, []int{1, 0, nn.Ignore, 0, 1})
	assert.Equal(t, []float64{0.5, 4}, []float64{mean, weight})
	assert.Equal(t, []int{1, 0}, []int{nn.Argmax(logits, 0), nn.Argmax(logits, 1)})
}

func TestANewInputStartsAsZerosInMemoryThatWasUsed(t *testing.T) {
	tape := trainingTape[float64]()
	nn.Exp(tape.Input(make([]float64, 4), 2, 2))
	tape.Reset(0)
	x, data := tape.NewInput(2, 2)
	data[3] = 5
	assert.Equal(t, []float64{0, 5}, nn.RowSums(x).Data())
}
