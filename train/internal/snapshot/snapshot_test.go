package snapshot_test

import (
	"encoding/json"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

type everyType struct {
	f64  float64
	f32  [4]float32
	bf16 [1]uint16
	i64  int
	i32  int32
	u64  uint64
	u8   [3]byte
}

func (e *everyType) State(r *state.Registry) {
	r.Tag("kind", "all")
	state.Scalar(r, "f64", &e.f64)
	state.Tensor(r, "f32", e.f32[:], 2, 2)
	state.TensorBF16(r, "bf16", e.bf16[:])
	state.Scalar(r, "i64", &e.i64)
	state.Scalar(r, "i32", &e.i32)
	state.Scalar(r, "u64", &e.u64)
	state.Tensor(r, "u8", e.u8[:])
	state.Tensor(r, "empty", []float32{})
}

func TestStateSurvivesACopyAMessageAndAFile(t *testing.T) {
	want := everyType{1, [4]float32{2, 3, 4, 5}, [1]uint16{6}, -7, -8, 9, [3]byte{10, 11, 12}}
	part, path := want, filepath.Join(t.TempDir(), "x")
	taken, err := snapshot.Take(&part)
	require.NoError(t, err)
	part = everyType{}
	encoded, err := json.Marshal(taken)
	require.NoError(t, err)
	decoded := new(snapshot.Snapshot)
	require.NoError(t, json.Unmarshal(encoded, decoded))
	require.NoError(t, checkpoint.Save(path, decoded))

	file, err := safetensors.Open(path)
	require.NoError(t, err)
	blank := snapshot.Blank(file.Header, func(string) bool { return true })
	file.Close()
	require.NoError(t, checkpoint.Load(path, blank))
	require.NoError(t, checkpoint.Save(path, blank))
	require.NoError(t, checkpoint.Load(path, &part))
	assert.Equal(t, want, part)
}
