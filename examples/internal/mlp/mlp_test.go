package mlp

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/examples/internal/gradcheck"
	"github.com/gradfold/gradfold/grad"
)

func TestGradientsMatchFiniteDifferences(t *testing.T) {
	network := Network{sizes: []int{4, 7, 6, 5, 3}, maxPixel: 16}
	ps, err := network.Init(2) // a seed that puts no ReLU within a step of its kink
	require.NoError(t, err)
	replica, err := network.Replica(ps, grad.Mean)
	require.NoError(t, err)
	gradcheck.Run(t, ps, replica, Batch{
		{Pixels: []byte{16, 0, 3, 9}, Label: 0},
		{Pixels: []byte{1, 12, 7, 0}, Label: 2},
		{Pixels: []byte{5, 5, 16, 14}, Label: 1},
	})
}

func TestForwardPassMatchesHandArithmetic(t *testing.T) {
	var ps grad.Params[float32]
	add := func(name string, data []float32, shape ...int) {
		_, err := ps.Add(name, data, shape...)
		require.NoError(t, err)
	}
	add("fc1.weight", []float32{2, -4}, 1, 2)
	add("fc1.bias", []float32{1, 1})
	add("fc2.weight", []float32{1, 0, 5, 7}, 2, 2)
	add("fc2.bias", []float32{0, -1})
	network := Network{sizes: []int{1, 2, 2}, maxPixel: 16}
	replica, err := network.Replica(&ps, grad.Mean)
	require.NoError(t, err)

	// The input is ½, the hidden layer ReLU(2, −1) = (2, 0), the logits (2, −1).
	half := []byte{8}
	out, err := replica.ValidStep(t.Context(), Batch{{Pixels: half, Label: 0}})
	require.NoError(t, err)
	assert.InDelta(t, math.Log(1+math.Exp(-3)), out.Loss, 1e-6)

	accuracy, err := network.Accuracy(&ps, Batch{{Pixels: half}, {Pixels: half}, {Pixels: half}, {Pixels: half, Label: 1}})
	require.NoError(t, err)
	assert.Equal(t, 0.75, accuracy)
}

func TestFashionGetsTheNetworkThatItsAuthorsList(t *testing.T) {
	assert.Equal(t, "784-256-128-100-10", For(&dataset.Set{Pixels: 784}).String())
}

func TestAReplicaRefusesAnotherModelsWeights(t *testing.T) {
	_, err := For(&dataset.Set{Pixels: 64}).Replica(new(grad.Params[float32]), grad.Mean)
	assert.ErrorIs(t, err, grad.ErrParam)
}
