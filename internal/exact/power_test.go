package exact

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPowerAgreesWithPackageMath(t *testing.T) {
	for i := 1; i <= 1000; i++ {
		x, y := float64(i)/1000, float64(i%37)/7
		require.InEpsilon(t, math.Pow(x, y), Power(x, y), 1e-14)
		require.InEpsilon(t, math.Pow(1e6*x, 2-y), Power(1e6*x, 2-y), 3e-14)
	}
	inf := math.Inf(1)
	require.Equal(t, []float64{1, 0, 1, 0}, []float64{Power(0, 0), Power(0, 0.5), Power(1, inf), Power(0.96, inf)})
}
