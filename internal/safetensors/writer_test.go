package safetensors

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type memoryFile []byte

func (m *memoryFile) WriteAt(p []byte, offset int64) (int, error) {
	*m = append(*m, make([]byte, max(0, int(offset)+len(p)-len(*m)))...)
	return copy((*m)[offset:], p), nil
}

func TestWriterAlignsTensorsAndWritesTheHeaderLast(t *testing.T) {
	var file memoryFile
	w, err := NewWriter(&file, Header{map[string]string{"z": "", "sum": "??"}, []Tensor{
		{Name: `a"`, Dtype: U8, Shape: []int64{3}},
		{Name: "d", Dtype: F32, Shape: []int64{0, 7}},
		{Name: "c", Dtype: F32},
		{Name: "e", Dtype: I64, Shape: []int64{1, 1}},
	}})
	require.NoError(t, err)
	_, err = w.Write([]byte("eeeeeeeeccccaaa"))
	require.NoError(t, err)
	w.Metadata["sum"] = "42"
	require.NoError(t, w.Close())

	header := `{"__metadata__":{"sum":"42","z":""},` +
		`"e":{"dtype":"I64","shape":[1,1],"data_offsets":[0,8]},` +
		`"c":{"dtype":"F32","shape":[],"data_offsets":[8,12]},` +
		`"d":{"dtype":"F32","shape":[0,7],"data_offsets":[12,12]},` +
		`"a\"":{"dtype":"U8","shape":[3],"data_offsets":[12,15]}}`
	header += strings.Repeat(" ", -len(header)&7)
	assert.Equal(t, string(fileOf(header, "eeeeeeeeccccaaa")), string(file))
}

func TestWriterRefusesWhatNoReaderWouldAccept(t *testing.T) {
	half := Tensor{Name: "half", Dtype: U8, Shape: []int64{1 << 62}}
	for want, tensors := range map[string][]Tensor{
		"reserves":      {{Name: metadataKey, Dtype: U8}},
		"as F4":         {{Name: "a", Dtype: "F4"}},
		"shape [-1 0]":  {{Name: "a", Dtype: U8, Shape: []int64{-1, 0}}},
		`"second half"`: {half, {Name: "second half", Dtype: U8, Shape: half.Shape}},
	} {
		_, err := NewWriter(new(memoryFile), Header{Tensors: tensors})
		assert.ErrorContains(t, err, want)
	}
}

func TestWriterRefusesAHeaderOverTheLimit(t *testing.T) {
	if testing.Short() {
		t.Skip("needs several hundred megabytes")
	}
	_, err := NewWriter(new(memoryFile), Header{Tensors: []Tensor{{Name: strings.Repeat("n", maxHeader), Dtype: U8}}})
	assert.ErrorContains(t, err, "safetensors allows 100000000")
}

func TestCloseReportsAFileThatWouldBeInvalid(t *testing.T) {
	w, err := NewWriter(new(memoryFile), Header{Tensors: []Tensor{{Name: "a", Dtype: F32}}})
	require.NoError(t, err)
	assert.ErrorContains(t, w.Close(), "by -4 bytes")

	w, err = NewWriter(new(memoryFile), Header{Metadata: map[string]string{}})
	require.NoError(t, err)
	w.Metadata["longer"] = "than its place"
	assert.ErrorContains(t, w.Close(), "now needs")

	w, err = NewWriter(brokenDisk{}, Header{})
	require.NoError(t, err)
	assert.ErrorIs(t, w.Close(), errDisk)
}
