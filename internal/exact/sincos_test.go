package exact

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestSinCosAgreesWithPackageMath(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 20000 {
		x := (2*rng.Float64() - 1) * math.Pow(10, 12*rng.Float64()-2.8)
		sin, cos := SinCos(x)
		require.InDelta(t, math.Sin(x), sin, 4e-16, "%v", x)
		require.InDelta(t, math.Cos(x), cos, 4e-16, "%v", x)
	}
	for _, x := range []float64{math.NaN(), math.Inf(1), math.Inf(-1)} {
		sin, cos := SinCos(x)
		assert.True(t, math.IsNaN(sin) && math.IsNaN(cos))
	}
	sin, cos := SinCos(1e300)
	assert.InDelta(t, 1, sin*sin+cos*cos, 1e-15)
}
