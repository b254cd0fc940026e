package checkpoint

import (
	"bytes"
	"encoding/binary"
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

// model is the part that most tests save. It has every element type, and
// state of both fixed and varying size.
type model struct {
	W     [6]float32
	Wide  [2]float64
	Step  int
	Queue []int64
	Bytes [3]byte
}

func (m *model) State(r *state.Registry) {
	r.Tag("rule", "a \"<rule>\"\n")
	state.Tensor(r, "w", m.W[:], 2, 3)
	state.Tensor(r, "état.模型", m.Wide[:])
	state.Scalar(r, "step", &m.Step)
	queue := state.Slice(r, "queue", m.Queue)
	r.OnLoad(func() { m.Queue = queue })
	state.Tensor(r, "bytes", m.Bytes[:])
	state.Tensor(r, "empty", []float32{}, 0, 4)
}

// trained returns the values that testdata/interop.py expects.
func trained() *model {
	return &model{
		W:     [6]float32{1, -2, 0.1, 1e-45, 3e38, float32(math.Inf(1))},
		Wide:  [2]float64{0.1, -1e300},
		Step:  -7,
		Queue: []int64{1, 1 << 40, -3},
		Bytes: [3]byte{0, 127, 255},
	}
}

type partFunc func(*state.Registry)

func (f partFunc) State(r *state.Registry) { f(r) }

func tensor[E state.Element](name string, data []E, shape ...int) state.Part {
	return partFunc(func(r *state.Registry) { state.Tensor(r, name, data, shape...) })
}

func tempPath(t testing.TB) string { return filepath.Join(t.TempDir(), "run.safetensors") }

// saved returns the bytes that Save writes for parts.
func saved(t testing.TB, parts ...state.Part) []byte {
	path := tempPath(t)
	require.NoError(t, Save(path, parts...))
	return contents(t, path)
}

func contents(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func namesIn(t testing.TB, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// loadBytes is Load without the file system.
func loadBytes(file []byte, parts ...state.Part) error {
	s, err := newSource(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return err
	}
	return s.restore(parts...)
}

// handMade builds a safetensors file without the code under test. data is a
// number or a slice of them.
func handMade(t testing.TB, header string, data any) []byte {
	file := append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)
	file, err := binary.Append(file, binary.LittleEndian, data)
	require.NoError(t, err)
	return file
}

// unavailable ends a test that needs something outside Go.
func unavailable(t *testing.T, why string) {
	if os.Getenv("GRADFOLD_REQUIRE_ALL") == "1" {
		t.Fatal(why)
	}
	t.Skip(why)
}
