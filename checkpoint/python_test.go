package checkpoint

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Python returns a function that runs a script, or skips the test.
func Python(t *testing.T) func(args ...string) {
	if testing.Short() {
		t.Skip("starts Python")
	}
	python := os.Getenv("GRADFOLD_PYTHON")
	if python == "" {
		unavailable(t, "set GRADFOLD_PYTHON to a Python that has safetensors and torch")
	}
	return func(args ...string) {
		output, err := exec.Command(python, args...).CombinedOutput()
		require.NoError(t, err, "%s", output)
	}
}

func TestPythonReadsOurFilesAndWeReadItsFiles(t *testing.T) {
	t.Parallel()
	python, dir := Python(t), t.TempDir()
	require.NoError(t, Save(filepath.Join(dir, "go.safetensors"), trained()))
	python("testdata/interop.py", dir)

	checkForeign[float32](t, filepath.Join(dir, "foreign.safetensors"))
	checkForeign[float64](t, filepath.Join(dir, "foreign.safetensors"))

	// Python orders and spells the header in its own way, and the checksum holds.
	resaved := filepath.Join(dir, "resaved.safetensors")
	assert.NotEqual(t, saved(t, trained()), contents(t, resaved))
	var got model
	require.NoError(t, Load(resaved, &got))
	assert.Equal(t, trained(), &got)

	for name, want := range map[string]string{"zip.pt": "a zip archive", "pickle.pt": "a Python pickle"} {
		err := Load(filepath.Join(dir, name), &got)
		assert.ErrorIs(t, err, ErrCorrupt)
		assert.ErrorContains(t, err, want)
	}
}

func TestWeightsFromPythonLoadOnEveryMachine(t *testing.T) {
	checkForeign[float32](t, "testdata/foreign.safetensors")
	checkForeign[float64](t, "testdata/foreign.safetensors")
}

func checkForeign[A float32 | float64](t *testing.T, path string) {
	for _, name := range []string{"f64", "f32", "f16", "bf16"} {
		got := make([]A, 6)
		require.NoError(t, Load(path, tensor(name, got, 2, 3)))
		assert.Equal(t, []A{1, -2.5, 255, 0, A(math.Inf(-1)), 0x1p-24}, got, name)
		assert.True(t, math.Signbit(float64(got[3])), name)
	}
	tenth := make([]A, 1)
	require.NoError(t, Load(path, tensor("tenth", tenth, []int{}...)))
	assert.Equal(t, A(0.1), tenth[0])

	err := Load(path, tensor("ids", make([]A, 3)))
	assert.ErrorIs(t, err, ErrMismatch)
	assert.ErrorContains(t, err, "and is I32")
}
