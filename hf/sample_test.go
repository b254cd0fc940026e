package hf

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTokensAreDrawnWithTheirProbabilities(t *testing.T) {
	logits := []float64{math.Log(0.1), math.Log(0.4), math.Inf(-1), math.Log(0.2), math.Log(0.3)}
	for _, c := range []struct {
		temperature, topP float64
		want              []float64
	}{
		{0, 0, []float64{0, 1, 0, 0, 0}},
		{1e-300, 0, []float64{0, 1, 0, 0, 0}},
		{1, 0, []float64{0.1, 0.4, 0, 0.2, 0.3}},
		{1, 1, []float64{0.1, 0.4, 0, 0.2, 0.3}},
		{0.5, 0, []float64{1. / 30, 16. / 30, 0, 4. / 30, 9. / 30}},
		{1, 0.75, []float64{0, 4. / 9, 0, 2. / 9, 3. / 9}},
		{1, 0.65, []float64{0, 4. / 7, 0, 0, 3. / 7}},
		{0.5, 0.5, []float64{0, 1, 0, 0, 0}},
		{1, 1e-300, []float64{0, 1, 0, 0, 0}},
	} {
		const draws = 10000
		s := newSampler[float64](GenerateOptions{Temperature: c.temperature, TopP: c.topP})
		got := make([]float64, len(logits))
		for range draws {
			token, err := s.pick(logits)
			require.NoError(t, err)
			got[token] += 1. / draws
		}
		require.InDeltaSlice(t, c.want, got, 0.015, "%+v", c)
		for token, p := range c.want {
			require.Equal(t, p == 0, got[token] == 0, "%+v", c)
		}
	}
	_, err := newSampler[float64](GenerateOptions{}).pick([]float64{1, math.NaN()})
	require.ErrorContains(t, err, "not finite")
}
