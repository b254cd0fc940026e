package model

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/examples/internal/gradcheck"
	"github.com/gradfold/gradfold/examples/internal/layer"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

// tiny has a width that is no multiple of 4, for the ends of the unrolled loops.
var tiny = Config{Layers: 2, Heads: 2, Width: 6, Context: 6}

// newTiny returns a replica with large weights, so that every part matters to the loss.
func newTiny(t *testing.T) (*grad.Params[float32], *Replica) {
	ps, err := tiny.Init(1)
	require.NoError(t, err)
	rng := rand.New(rand.NewPCG(2, 0))
	for p := range ps.All() {
		layer.Axpy(1, layer.Uniform(len(p.Data()), 0.5, rng), p.Data())
	}
	r, err := tiny.Replica(ps)
	require.NoError(t, err)
	return ps, r
}

func TestTheGradientIsTheSlopeOfTheLoss(t *testing.T) {
	ps, r := newTiny(t)
	batch := Batch{[]byte("abcabda"), []byte("b\xff"), []byte("ccab")}
	// The check wants the gradient of the mean loss, and the model gives that of the sum.
	mean := train.Func(func(ctx context.Context, batch Batch) (train.Output[float32], error) {
		out, err := r.TrainStep(ctx, batch)
		require.NoError(t, err)
		g := grad.NewGradients(ps)
		require.NoError(t, g.Set(out.Grads...))
		require.NoError(t, g.Rescale(1/out.Weight))
		out.Grads = nil
		for p := range ps.All() {
			if values, ok := g.Values(p.Name()); ok {
				out.Grads = append(out.Grads, p.Dense(values))
			}
		}
		return out, nil
	})
	gradcheck.Run(t, ps, mean, batch)
}

func TestATokenSeesNeitherLaterOnesNorOtherSequences(t *testing.T) {
	_, r := newTiny(t)
	logits := func(batch ...[]byte) []float32 {
		_, err := r.ValidStep(t.Context(), batch)
		require.NoError(t, err)
		return slices.Clone(r.logits.Data)
	}
	alone, among := logits([]byte("abc")), logits([]byte("xy"), []byte("abcdefg"), []byte("zzz"))
	assert.Equal(t, alone, among[vocabulary:][:len(alone)])
	assert.NotEqual(t, alone[vocabulary:], logits([]byte("xbc"))[vocabulary:], "it does see earlier ones")
}

func TestSoftmaxSurvivesLargeScores(t *testing.T) {
	z := []float32{2000, 2000 + float32(2*math.Ln2), -5000, 2000}
	softmax(z, 0.5)
	assert.InDeltaSlice(t, []float32{0.25, 0.5, 0, 0.25}, z, 1e-4)
}

func TestPowerIsAccurate(t *testing.T) {
	var worst float64
	for x := float32(0); x > -56*octave; x -= 0.37 {
		worst = max(worst, math.Abs(float64(power(x))/math.Exp2(float64(x)/octave)-1))
	}
	assert.Less(t, worst, 2.5e-7)
	assert.Equal(t, float32(1), power(0))
	assert.Equal(t, float32(0x1p-56), power(float32(math.Inf(-1))))
	assert.True(t, math.IsNaN(float64(power(float32(math.NaN())))))
}

func TestSamplesFollowTheModelsChances(t *testing.T) {
	_, r := newTiny(t)
	// The gradient of a logit is its chance, for any byte but the target.
	_, err := r.ValidStep(t.Context(), Batch{[]byte("\nab\x00")})
	require.NoError(t, err)
	chances := slices.Clone(layer.Row(r.logits, 2))
	chances[0]++

	const draws = 4000
	rng, shares := rand.New(rand.NewPCG(1, 1)), make([]float32, vocabulary)
	for range draws {
		shares[r.Sample("ab", 1, 1, rng)[0]] += 1.0 / draws
	}
	require.Greater(t, slices.Max(chances), float32(0.02), "the chances are too even to check")
	assert.InDeltaSlice(t, chances, shares, 0.008)
	assert.Len(t, r.Sample("a prompt longer than the context", 20, 1, rng), 20)
}

func TestWhatDoesNotFitIsRefused(t *testing.T) {
	ps, r := newTiny(t)
	for _, sequence := range []string{"", "a", "abcdefgh"} {
		_, err := r.TrainStep(t.Context(), Batch{[]byte(sequence)})
		assert.ErrorContains(t, err, "want 2 to 7")
	}
	_, err := Config{Layers: 2, Heads: 4, Width: 6, Context: 6}.Replica(ps)
	assert.ErrorContains(t, err, "cannot be split into 4 heads")
	_, err = Config{Layers: 3, Heads: 2, Width: 6, Context: 6}.Replica(ps)
	assert.ErrorContains(t, err, `no "blocks.2.`)
}
