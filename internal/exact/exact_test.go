package exact

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFunctionsAgreeWithPackageMathToRounding(t *testing.T) {
	for i := 1; i <= 1000; i++ {
		x := float64(i) / 1000
		require.InEpsilon(t, math.Exp(-700*x*x), Exp(-700*x*x), 1e-15)
		require.InEpsilon(t, math.Exp(700*x*x), Exp(700*x*x), 1e-15)
		require.InEpsilon(t, math.Pow(math.Sin(math.Pi*x/2), 2), Haversine(x), 2e-15)
		require.InEpsilon(t, math.Pow(x, float64(i%50)), Pow(x, i%50), 1e-14)
	}
}

func TestTheEndsAreExact(t *testing.T) {
	require.Equal(t, []float64{1, 0, 0, 1, 1}, []float64{Exp(0), Exp(math.Inf(-1)), Haversine(0), Haversine(1), Pow(0, 0)})
	inf := math.Inf(1)
	require.Equal(t, []float64{inf, inf, inf}, []float64{Exp(709.79), Exp(1e300), Exp(inf)})
	require.InEpsilon(t, 1.7928227943945155e308, Exp(709.78), 1e-15)
	require.True(t, math.IsNaN(Exp(math.NaN())))
}
