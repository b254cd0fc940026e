package model

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

// newTiny returns a model with large weights, so that every part matters to the loss.
func newTiny(t *testing.T, heads int) *GPT {
	m, err := New(Config{Layers: 2, Heads: heads, Width: 6, Context: 6}, 1)
	require.NoError(t, err)
	for p := range m.Params.All() {
		require.NoError(t, nn.Fill(p.Data(), nn.Uniform(-0.8, 0.8), 2, p.Name()))
	}
	return m
}

func TestATokenSeesNeitherLaterOnesNorOtherSequences(t *testing.T) {
	m := newTiny(t, 2)
	logits := func(text string, lengths ...int) []float32 {
		return m.logits(nn.NewTape[float32](nil), []byte(text), lengths).Data()
	}
	alone, among := logits("ab", 2), logits("xabcdefzz", 1, 6, 2)
	require.Len(t, alone, 2*vocabulary)
	assert.Equal(t, alone, among[vocabulary:][:len(alone)])
	assert.NotEqual(t, alone[vocabulary:], logits("xb", 2)[vocabulary:], "it does see earlier ones")
}

func TestSamplesFollowTheModelsChances(t *testing.T) {
	m := newTiny(t, 2)
	var chances []float64
	var total float64
	for _, logit := range m.logits(nn.NewTape[float32](nil), []byte("\nab"), []int{3}).Data()[2*vocabulary:] {
		chances = append(chances, math.Exp(float64(logit)/0.5))
		total += chances[len(chances)-1]
	}
	for i := range chances {
		chances[i] /= total
	}
	require.Greater(t, slices.Max(chances), 0.05, "the chances are too even to check")

	const draws = 4000
	rng, shares := rand.New(rand.NewPCG(1, 1)), make([]float64, vocabulary)
	for range draws {
		sample, err := m.Sample("ab", 1, 0.5, rng)
		require.NoError(t, err)
		shares[sample[0]] += 1.0 / draws
	}
	assert.InDeltaSlice(t, chances, shares, 0.02)
	sample, err := m.Sample("a prompt longer than the context", 20, 1, rng)
	require.NoError(t, err)
	assert.Len(t, sample, 20)
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	m := newTiny(t, 2)
	for _, sequence := range []string{"", "a", "abcdefgh"} {
		tape := nn.NewTape(m.Params)
		m.Loss(tape, Batch{[]byte(sequence)})
		assert.ErrorContains(t, tape.Err(), "want 2 to 7")
	}
	_, err := newTiny(t, 4).Sample("", 1, 1, rand.New(rand.NewPCG(1, 1)))
	assert.ErrorIs(t, err, grad.ErrShape, "a width of 6 cannot be split into 4 heads")
}
