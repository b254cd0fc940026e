package layer

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReLUAndItsGradient(t *testing.T) {
	inf, negativeNaN := float32(math.Inf(1)), math.Float32frombits(0xffc00000)
	y := Matrix{Data: []float32{-inf, -2, math.Float32frombits(1 << 31), 0, 3, inf, negativeNaN}}
	dy := Matrix{Data: []float32{1, 2, 3, 4, 5, 6, 7}}
	ReLU(y)
	ReLUBackward(dy, y)
	assert.Equal(t, []float32{0, 0, 0, 0, 3, inf}, y.Data[:6])
	assert.True(t, math.IsNaN(float64(y.Data[6])))
	assert.Equal(t, []float32{0, 0, 0, 0, 5, 6, 7}, dy.Data)
}
