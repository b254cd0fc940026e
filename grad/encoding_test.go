package grad_test

import (
	"encoding/binary"
	"hash/crc32"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
)

// encodable is the set of testdata/version1.grad.
func encodable() *grad.Params[float32] {
	ps, _ := single[float32](2)
	must(ps.Add("table", make([]float32, 2000), 1000, 2))
	return ps
}

func sealed(body []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clip(body), crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
}

func TestFormatVersion1StillOpens(t *testing.T) {
	g := grad.NewGradients(encodable())
	require.NoError(t, g.UnmarshalBinary(must(os.ReadFile("testdata/version1.grad"))))
	assert.Equal(t, []float32{1.5, -2}, valuesOf(t, g, "w"))
	assert.Equal(t, append(append(make([]float32, 600), 0, 6), make([]float32, 1398)...), valuesOf(t, g, "table"))
	assert.Equal(t, []float64{6.5, 13}, []float64{g.Norm(), g.UnclippedNorm()})
}

func TestTheEncodingIsAsDocumented(t *testing.T) {
	ps := encodable()
	table, _ := ps.Lookup("table")
	g := grad.NewGradients(ps)
	check(g.Set(grad.Named("w", []float32{3, -4}), table.Rows([]int{300}, []float32{0, 12})))
	check(g.Clip(6.5))
	assert.Equal(t, sealed([]byte("\x89GRADFLD\x01\x04"+
		"\x00\x00\x00\x00\x00\x00\xe0\x3f"+"\x00\x00\x00\x00\x00\x00\xf0\x3f"+"\x02"+
		"\x01w"+"\x01\x02"+"\x00"+"\x00\x00\x40\x40\x00\x00\x80\xc0"+
		"\x05table"+"\x02\xe8\x07\x02"+"\x02"+"\x01\xac\x02"+"\x00\x00\x00\x00\x00\x00\x40\x41",
	)), must(g.MarshalBinary()))
}

func TestEveryTruncationAndBitFlipIsRefused(t *testing.T) {
	good, g := must(os.ReadFile("testdata/version1.grad")), grad.NewGradients(encodable())
	require.NoError(t, g.UnmarshalBinary(good))
	for i := range 8 * len(good) {
		flipped := slices.Clone(good)
		flipped[i/8] ^= 1 << (i % 8)
		require.ErrorIs(t, g.UnmarshalBinary(flipped), grad.ErrEncoding)
		require.ErrorIs(t, g.UnmarshalBinary(good[:i/8]), grad.ErrEncoding)
	}
	assert.Equal(t, 6.5, g.Norm())
}

func TestEncodedGradientsMustFitTheSet(t *testing.T) {
	good := must(os.ReadFile("testdata/version1.grad"))
	narrow, _ := single[float32](2)
	assert.ErrorIs(t, grad.NewGradients(narrow).UnmarshalBinary(good), grad.ErrParam)
	longer, _ := single[float32](3)
	assert.ErrorIs(t, grad.NewGradients(longer).UnmarshalBinary(good), grad.ErrShape)
	wide, _ := single[float64](2)
	assert.ErrorContains(t, grad.NewGradients(wide).UnmarshalBinary(good), "float32")
	later := slices.Clone(good[:len(good)-4])
	later[8] = 2
	assert.ErrorContains(t, grad.NewGradients(encodable()).UnmarshalBinary(sealed(later)), "version 2")
}

// The fuzzer's bytes get a right checksum, or it would never reach the parser.
func FuzzUnmarshalBinary(f *testing.F) {
	good := must(os.ReadFile("testdata/version1.grad"))
	f.Add(good[:len(good)-4])
	f.Add(append(slices.Clone(good[:26]), "\x01\x01w\x01\xff\xff\xff\xff\x07\x00"...))
	f.Add(append(slices.Clone(good[:26]), "\x01\x01w\x01\x02\xff\xff\xff\xff\x07\x01\x00"...))
	ps := encodable()
	f.Fuzz(func(t *testing.T, body []byte) {
		g, data := grad.NewGradients(ps), sealed(body)
		var err error
		require.Less(t, allocated(func() { err = g.UnmarshalBinary(data) }), 1<<20+64*len(data))
		if err != nil {
			require.Zero(t, g.Norm())
			return
		}
		require.False(t, math.IsNaN(g.Norm()))
		again := grad.NewGradients(ps)
		require.NoError(t, again.UnmarshalBinary(must(g.MarshalBinary())))
		require.Equal(t, must(g.MarshalBinary()), must(again.MarshalBinary()))
	})
}
