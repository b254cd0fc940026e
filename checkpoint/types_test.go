package checkpoint

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

type bf16Vector []uint16

func (v bf16Vector) State(r *state.Registry) { state.TensorBF16(r, "v", v) }

func saveAndLoad(t *testing.T, from, into state.Part) error {
	path := filepath.Join(t.TempDir(), "x")
	require.NoError(t, Save(path, from))
	return Load(path, into)
}

func TestInt32AndUint64KeepTheirValuesAndTheirTypes(t *testing.T) {
	narrow, wide := make([]int32, 2), make([]uint64, 1)
	require.NoError(t, saveAndLoad(t, tensor("v", []int32{math.MinInt32, 7}), tensor("v", narrow)))
	require.NoError(t, saveAndLoad(t, tensor("v", []uint64{math.MaxUint64}), tensor("v", wide)))
	assert.Equal(t, []int32{math.MinInt32, 7}, narrow)
	assert.Equal(t, []uint64{math.MaxUint64}, wide)
	assert.ErrorContains(t, saveAndLoad(t, tensor("v", wide), tensor("v", []int64{0})), "should be I64, and is U64")
	assert.ErrorContains(t, saveAndLoad(t, tensor("v", narrow), bf16Vector{0, 0}), "should be BF16, and is I32")
}

func TestALoadRoundsToTheNearestEvenBFloat16(t *testing.T) {
	for value, want := range map[float64]uint16{
		1 + 0x1p-8:            0x3f80, // a tie goes down to even
		1 + 0x3p-8:            0x3f82, // and up to even
		1 + 0x1p-8 + 0x1p-40:  0x3f81, // the nearest float32 would be a tie
		-1 - 0x3p-8 + 0x1p-40: 0xbf81,
		0x1p-134:              0,
		0x1p-134 + 0x1p-170:   1,
		-1e-300:               0x8000,
		math.MaxFloat32:       0x7f7f,
		-math.MaxFloat64:      0xff7f,
		math.Inf(-1):          0xff80,
		math.NaN():            0x7fc0,
	} {
		got := bf16Vector{9}
		require.NoError(t, saveAndLoad(t, tensor("v", []float64{value}), got))
		assert.Equal(t, want, got[0], "%x", value)
	}
}

func TestEveryBFloat16SurvivesTheWiderFloats(t *testing.T) {
	var all bf16Vector
	for bits := range uint16(0x7f81) { // up to infinity
		all = append(all, bits, bits|0x8000)
	}
	single, double := make([]float32, len(all)), make([]float64, len(all))
	for _, wide := range []state.Part{tensor("v", single), tensor("v", double)} {
		back := make(bf16Vector, len(all))
		require.NoError(t, saveAndLoad(t, all, wide))
		require.NoError(t, saveAndLoad(t, wide, back))
		assert.Equal(t, all, back)
	}
	assert.Equal(t, float32(-1.5), single[2*0x3fc0+1])
	assert.Equal(t, 1.5, double[2*0x3fc0])
}

func TestAHugeHeaderGetsAShortMessage(t *testing.T) {
	long := strings.Repeat("x", 1<<16)
	entry := func(name, dtype, shape, offsets string) string {
		return `{"` + name + `":{"dtype":"` + dtype + `","shape":[` + shape + `],"data_offsets":[` + offsets + `]}}`
	}
	ones := func(n int) string { return strings.Repeat("1,", n-1) + "1" }
	for _, c := range []struct{ header, want string }{
		{entry("v", "F32", ones(1025), "0,4"), "at most 1024 axes"},
		{entry("v", "F32", ones(1024), "0,4"), "should have the shape [1]"},
		{entry("v", "F64", ones(1024), "0,4"), "has 4 bytes"},
		{entry("v", "F32", "1", ones(1<<16)), "at most two data_offsets"},
		{entry("v", long, "1", "0,4"), "should be F32"},
		{entry(long, "F32", "2", "0,4"), "has 4 bytes"},
		{entry(long+".v", "F32", "1", "0,4"), "which does have"},
		{`{"v":"` + long + `"}`, "expected an object"},
	} {
		path := filepath.Join(t.TempDir(), "x")
		require.NoError(t, os.WriteFile(path, handMade(t, c.header, []float32{1}), 0o600))
		err := Load(path, tensor("v", []float32{0}))
		require.ErrorContains(t, err, c.want)
		assert.Less(t, len(err.Error()), len(path)+800, c.want)
	}
}

func TestSaveRefusesMoreAxesThanLoadTakes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "x")
	assert.ErrorContains(t, Save(path, tensor("v", []float32{1}, slices.Repeat([]int{1}, 1025)...)), "the limit is 1024")
}
