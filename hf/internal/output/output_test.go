package output

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/safetensors"
)

func save(config string, write func(io.Writer) error) *Save {
	return &Save{
		Weights: "weights", Config: "config", Files: map[string][]byte{"config": []byte(config)},
		Tensors: []safetensors.Tensor{{Name: "w", Dtype: safetensors.U8, Shape: []int64{1}}},
		Write:   func(w io.Writer, _ string) error { return write(w) },
	}
}

func oneByte(w io.Writer) error {
	_, err := w.Write([]byte{1})
	return err
}

func names(t *testing.T, dir string) (all []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		all = append(all, entry.Name())
	}
	return all
}

func TestAFailedSaveLeavesWhatWasThere(t *testing.T) {
	root, full := t.TempDir(), errors.New("the disk is full")
	dir := filepath.Join(root, "model")
	require.ErrorIs(t, save("old", func(io.Writer) error {
		require.NoDirExists(t, dir, "a crash now would leave no folder")
		return full
	}).To(dir), full)
	require.Empty(t, names(t, root))

	require.NoError(t, save("old", oneByte).To(dir))
	weights, err := os.ReadFile(filepath.Join(dir, "weights"))
	require.NoError(t, err)
	unchanged := func() {
		require.True(t, holds(filepath.Join(dir, "config"), []byte("old")))
		require.True(t, holds(filepath.Join(dir, "weights"), weights))
	}
	require.ErrorIs(t, save("new", func(io.Writer) error {
		unchanged()
		return full
	}).To(dir), full)
	unchanged()

	// The staged weights vanish, so their rename fails after the old config has been taken away.
	require.ErrorIs(t, save("new", func(w io.Writer) error {
		require.NoError(t, os.Remove(filepath.Join(dir, names(t, dir)[0], "weights")))
		return oneByte(w)
	}).To(dir), os.ErrNotExist)
	unchanged()
	require.Equal(t, []string{"config", "weights"}, names(t, dir))
}

func TestALinkOfAnEarlierSaveIsReplacedAndItsTargetStays(t *testing.T) {
	root := t.TempDir()
	dir, target := filepath.Join(root, "model"), filepath.Join(root, "shared")
	require.NoError(t, save("old", oneByte).To(dir))
	require.NoError(t, os.Rename(filepath.Join(dir, "config"), target))
	require.NoError(t, os.Symlink(target, filepath.Join(dir, "config")))
	require.NoError(t, save("new", oneByte).To(dir))
	require.True(t, holds(target, []byte("old")))
	require.True(t, holds(filepath.Join(dir, "config"), []byte("new")))
}
