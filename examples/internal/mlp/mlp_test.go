package mlp

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/dataset"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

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
	random, err := New[float32](&dataset.Set{Pixels: 1, MaxPixel: 16}, 1)
	require.NoError(t, err)
	network, err := random.On(&ps)
	require.NoError(t, err)

	// The input is ½, the hidden layer ReLU(2, −1) = (2, 0), the logits (2, −1).
	half := []byte{8}
	loss := network.Loss(nn.NewTape(&ps), Batch{{Pixels: half, Label: 0}})
	assert.InDelta(t, math.Log(1+math.Exp(-3)), loss.Mean(), 1e-6)

	accuracy, err := network.Accuracy(Batch{{Pixels: half}, {Pixels: half}, {Pixels: half}, {Pixels: half, Label: 1}})
	require.NoError(t, err)
	assert.Equal(t, 0.75, accuracy)

	_, err = random.On(new(grad.Params[float32]))
	assert.ErrorIs(t, err, grad.ErrParam)
}

func TestFashionGetsTheNetworkThatItsAuthorsList(t *testing.T) {
	assert.Equal(t, "784-256-128-100-10", Describe(&dataset.Set{Pixels: 784}))
}
