package workload

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var ragged = Set{"ragged", [][]int{{30, 33}, {7}, {129}}}

// outcomeAfter calls a job that has just been made.
func outcomeAfter(t *testing.T, calls int) func(*Job[float32], error) Outcome {
	return func(job *Job[float32], err error) Outcome {
		require.NoError(t, err)
		for range calls {
			require.NoError(t, job.Call())
		}
		outcome, err := OutcomeOf(job)
		require.NoError(t, err)
		return outcome
	}
}

func TestBareLoopsAddWhatGradfoldAdds(t *testing.T) {
	const calls = MicroBatches + 2
	batches := Gradients[float32](ragged)
	got := outcomeAfter(t, calls)(NewAdd(ragged, batches))
	for _, adder := range []*Adder{NewPlainAdder(ragged, batches), NewStream(ragged, batches)} {
		for range calls {
			adder.Add()
		}
		assert.Equal(t, adder.Sum, got.Sum)
	}
}

func TestPlainLoopsStepAsGradfoldDoes(t *testing.T) {
	const calls = 5
	batches := Gradients[float32](ragged)
	step, window := NewPlain(ragged, batches), NewPlain(ragged, batches)
	for range calls {
		step.Step()
		window.Window()
	}
	assert.NoError(t, outcomeAfter(t, calls)(NewStep(ragged, batches[0], AdamW())).Check(step.Outcome))
	assert.NoError(t, outcomeAfter(t, calls)(NewWindow(ragged, batches)).Check(window.Outcome))
}

func TestTheTablesFirstWindowIsTheSameSparseOrDense(t *testing.T) {
	table := NewTable(500)
	assert.Equal(t, outcomeAfter(t, 1)(NewDenseTableWindow(table)), outcomeAfter(t, 1)(NewRowWindow(table, table.Rows)))
}

func TestTheStreamMovesTheBytesOfAWindow(t *testing.T) {
	stream := NewStream(ragged, Gradients[float32](ragged))
	stream.MoveWindow()
	// A copy, three adds and a step: 2 + 3×3 + 7.
	assert.Equal(t, 18, stream.adds*AddMoves)
}

func TestCheckSeesWhatASideLeftOut(t *testing.T) {
	one := func(x float32) [][]float32 { return [][]float32{{x}} }
	want := Outcome{Weights: one(1), ExpAvg: one(0.1)}
	require.NoError(t, Outcome{Weights: one(1.0000001), ExpAvg: one(0.10001)}.Check(want))
	for fault, got := range map[string]Outcome{
		"no decay":     {Weights: one(1 + LearningRate*WeightDecay), ExpAvg: one(0.1)},
		"no mean":      {Weights: one(1), ExpAvg: one(0.4)},
		"NaN":          {Weights: one(float32(math.NaN())), ExpAvg: one(0.1)},
		"no moments":   {Weights: one(1)},
		"short tensor": {Weights: [][]float32{{}}, ExpAvg: one(0.1)},
	} {
		assert.Error(t, got.Check(want), fault)
	}
}
