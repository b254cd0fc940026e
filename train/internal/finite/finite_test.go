package finite

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

type partFunc func(*state.Registry)

func (f partFunc) State(r *state.Registry) { f(r) }

var nothing = partFunc(func(*state.Registry) {})

// findsEach puts each bad value at each place among the largest finite ones.
func findsEach[E float32 | float64 | uint16](t *testing.T, register func(*state.Registry, string, []E, ...int), largest, bad []E) {
	data := slices.Repeat(largest, 35)[:69]
	trained := Trained{Weights: nothing, Optimizer: partFunc(func(r *state.Registry) { register(r, "m", data) })}
	assert.NoError(t, trained.Check(nil))
	for i, good := range data {
		for _, data[i] = range bad {
			require.Equal(t, Error{"m"}, trained.Check(nil), "%v at %d", data[i], i)
		}
		data[i] = good
	}
}

func TestEveryElementOfEveryFloatTypeIsChecked(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	findsEach(t, state.Tensor, []float64{math.MaxFloat64, -math.MaxFloat64}, []float64{inf, -inf, nan})
	findsEach(t, state.Tensor, []float32{math.MaxFloat32, -math.MaxFloat32}, []float32{float32(inf), float32(-inf), float32(nan)})
	findsEach(t, state.TensorBF16, []uint16{0x7f7f, 0xff7f}, []uint16{0x7f80, 0xff80, 0xffff})
	integers := partFunc(func(r *state.Registry) { state.Tensor(r, "n", []int64{-1}) })
	assert.NoError(t, Trained{integers, nothing}.Check(nil))
}

func TestTheAveragedWeightsAreCheckedToo(t *testing.T) {
	w := []float64{1}
	trained := Trained{partFunc(func(r *state.Registry) { state.Tensor(r, "w", w) }), nothing}
	assert.Equal(t, Error{"w"}, trained.Check(func(f func() error) error { w[0] = math.NaN(); return f() }))
}

func TestAFileIsCheckedToItsLastChunkUnlessTheParameterWasNeverUpdated(t *testing.T) {
	w, steps, path := make([]float32, 70_001), 0, filepath.Join(t.TempDir(), "x")
	trained := Trained{
		partFunc(func(r *state.Registry) { state.Tensor(r, "w", w) }),
		partFunc(func(r *state.Registry) {
			r.OwnedBy("w", state.StepCount, func() { state.Scalar(r, "updates", &steps) })
		}),
	}
	for steps = range 2 {
		w[len(w)-1] = float32(math.Inf(1))
		require.NoError(t, checkpoint.Save(path, trained.Weights, trained.Optimizer))
		clear(w)
		file, err := safetensors.Open(path)
		require.NoError(t, err)
		assert.Equal(t, []error{nil, Error{"w"}}[steps], trained.CheckFile(file.Reader))
		file.Close()
	}
}
