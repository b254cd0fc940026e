package checkpoint

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func foreignVector[E uint16 | float32 | float64](t *testing.T, dtype string, values []E) []byte {
	size := len(handMade(t, "", values)) - 8
	header := fmt.Sprintf(`{"v":{"dtype":%q,"shape":[%d],"data_offsets":[0,%d]}}`, dtype, len(values), size)
	return handMade(t, header, values)
}

func TestHalfPrecisionFollowsItsDefinition(t *testing.T) {
	inf := math.Inf(1)
	for dtype, c := range map[string]struct {
		bits []uint16
		want []float64
	}{
		"F16":  {[]uint16{0x3c01, 0xfbff, 0x03ff, 0x7c00, 0x7e00}, []float64{1 + 0x1p-10, -65504, 1023 * 0x1p-24, inf}},
		"BF16": {[]uint16{0x3f81, 0xff7f, 0x0001, 0x7f80, 0x7fc0}, []float64{1 + 0x1p-7, -0x1.fep127, 0x1p-133, inf}},
	} {
		got := make([]float64, 5)
		require.NoError(t, loadBytes(foreignVector(t, dtype, c.bits), tensor("v", got)))
		assert.Equal(t, c.want, got[:4], dtype)
		assert.True(t, math.IsNaN(got[4]), dtype)
	}
}

func TestNarrowingRoundsToNearest(t *testing.T) {
	got := make([]float32, 4)
	values := []float64{1 + 0x1p-24, 1 + 0x3p-24, 1e-60, math.Nextafter(0x1.ffffffp127, 0)}
	require.NoError(t, loadBytes(foreignVector(t, "F64", values), tensor("v", got)))
	assert.Equal(t, []float32{1, 1 + 0x1p-22, 0, math.MaxFloat32}, got)
}

func TestConversionCrossesChunks(t *testing.T) {
	narrow, wide := make([]float32, chunkSize/4+3), make([]float64, chunkSize/4+3)
	for i := range narrow {
		narrow[i], wide[i] = float32(i), float64(i)
	}
	gotNarrow, gotWide := make([]float32, len(narrow)), make([]float64, len(wide))
	require.NoError(t, loadBytes(foreignVector(t, "F64", wide), tensor("v", gotNarrow)))
	require.NoError(t, loadBytes(foreignVector(t, "F32", narrow), tensor("v", gotWide)))
	assert.True(t, slices.Equal(narrow, gotNarrow))
	assert.True(t, slices.Equal(wide, gotWide))
}

func TestAValueThatWouldOverflowIsRefusedBeforeAnythingChanges(t *testing.T) {
	values := make([]float64, chunkSize/8+2)
	values[0], values[len(values)-1] = 1, -0x1.ffffffp127
	got := make([]float32, len(values))
	err := loadBytes(foreignVector(t, "F64", values), tensor("v", got))
	assert.ErrorIs(t, err, ErrMismatch)
	assert.ErrorContains(t, err, `element 32769 of "v" is -3.4028235677973366e+38, which overflows float32`)
	assert.Zero(t, got[0])
}

func TestFloatsAreNeverConvertedToIntegers(t *testing.T) {
	assert.ErrorIs(t, loadBytes(foreignVector(t, "F64", []float64{1}), tensor("v", []int64{0})), ErrMismatch)
}
