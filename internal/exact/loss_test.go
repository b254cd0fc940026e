package exact

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestExp32IsWithinALastPlaceOfPackageMath(t *testing.T) {
	for x := float32(0); x > -87; x -= 0.0173 {
		require.InEpsilon(t, math.Exp(float64(x)), Exp32(x), 0x1.1p-24, "at %v", x)
	}
	assert.Equal(t, float32(1), Exp32(0))
	assert.Zero(t, Exp32(float32(math.Inf(-1))))
	assert.True(t, math.IsNaN(float64(Exp32(float32(math.NaN())))))
}

func TestLogAgreesWithPackageMath(t *testing.T) {
	for x := 1e-300; x < 1e300; x *= 1.37 {
		require.InEpsilon(t, math.Log(x), Log(x), 1e-15, "at %v", x)
	}
	assert.InEpsilon(t, -1074*math.Ln2, Log(0x1p-1074), 1e-15)
	assert.InEpsilon(t, 0x1p-52, Log(1+0x1p-52), 1e-15)
	assert.Zero(t, Log(1))
	assert.Equal(t, math.Inf(-1), Log(0))
	assert.Equal(t, math.Inf(1), Log(math.Inf(1)))
	assert.True(t, math.IsNaN(Log(-1)))
}
