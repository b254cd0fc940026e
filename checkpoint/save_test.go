package checkpoint

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/gradfold/gradfold/state"
)

// The checksum is the one that testdata/interop.py computes with zlib.
func TestSaveWritesTheSameBytesOnEveryMachine(t *testing.T) {
	header := `{"__metadata__":{"format":"pt","gradfold.checksum":"fa35c5d0","gradfold.version":"1","tag.rule":"a \"\u003crule\u003e\"\n"},` +
		`"queue":{"dtype":"I64","shape":[3],"data_offsets":[0,24]},` +
		`"step":{"dtype":"I64","shape":[],"data_offsets":[24,32]},` +
		`"état.模型":{"dtype":"F64","shape":[2],"data_offsets":[32,48]},` +
		`"empty":{"dtype":"F32","shape":[0,4],"data_offsets":[48,48]},` +
		`"w":{"dtype":"F32","shape":[2,3],"data_offsets":[48,72]},` +
		`"bytes":{"dtype":"U8","shape":[3],"data_offsets":[72,75]}}`
	m := trained()
	want := handMade(t, header+strings.Repeat(" ", -len(header)&7), struct {
		QueueAndStep [4]int64
		Wide         [2]float64
		W            [6]float32
		Bytes        [3]byte
	}{[4]int64{1, 1 << 40, -3, -7}, m.Wide, m.W, m.Bytes})

	assert.Equal(t, string(want), string(saved(t, m)))
	assert.Equal(t, trained(), m, "Save changed the part")
	var got model
	require.NoError(t, loadBytes(want, &got))
	assert.Equal(t, m, &got)
}

func TestTheOrderOfPartsDoesNotChangeTheBytes(t *testing.T) {
	a, b := state.Prefix("a", trained()), state.Prefix("b", &model{})
	assert.Equal(t, saved(t, a, b), saved(t, b, a))
}

func TestAnyNamesAndBitsSurvive(t *testing.T) {
	path := tempPath(t)
	draw := rapid.Custom(func(t *rapid.T) map[string][]uint64 {
		return rapid.MapOf(rapid.StringN(1, 20, -1), rapid.SliceOf(rapid.OneOf(
			rapid.Uint64(), rapid.Uint64Min(0xfff0<<48), // the second kind are NaNs
		))).Draw(t, "tensors")
	})
	for seed := range 20 {
		want := draw.Example(seed)
		var out, in []state.Part
		got := map[string][]float64{}
		for name, bits := range want {
			values := make([]float64, len(bits))
			for i, b := range bits {
				values[i] = math.Float64frombits(b)
			}
			tag := partFunc(func(r *state.Registry) { r.Tag("tag of "+name, name) })
			got[name] = make([]float64, len(bits))
			out, in = append(out, tensor(name, values), tag), append(in, tag, tensor(name, got[name]))
		}
		require.NoError(t, Save(path, out...))
		require.NoError(t, Load(path, in...))
		for name, bits := range want {
			for i, b := range bits {
				require.Equal(t, b, math.Float64bits(got[name][i]), "seed %d, %q[%d]", seed, name, i)
			}
		}
	}
}

func TestTensorsOfAnyLengthRoundAChunkSurvive(t *testing.T) {
	var out, in []state.Part
	var want, got [][]byte
	random := rand.NewChaCha8([32]byte{})
	for i, n := range []int{1, chunkSize - 1, chunkSize, 0, chunkSize + 1, 2*chunkSize + 5} {
		want, got = append(want, make([]byte, n)), append(got, make([]byte, n))
		_, _ = random.Read(want[i])
		out, in = append(out, tensor(fmt.Sprint(i), want[i])), append(in, tensor(fmt.Sprint(i), got[i]))
	}
	require.NoError(t, loadBytes(saved(t, out...), in...))
	assert.True(t, assert.ObjectsAreEqual(want, got))
}

func TestATagCannotTakeTheFormatsKeys(t *testing.T) {
	part := partFunc(func(r *state.Registry) { r.Tag(versionKey, "9"); r.Tag(checksumKey, "mine") })
	assert.NoError(t, loadBytes(saved(t, part), part))
}

func TestBadPartsLeaveTheOldFile(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, Save(path, trained()))
	old := contents(t, path)
	for want, parts := range map[string][]state.Part{
		"state.Prefix":        {trained(), trained()},
		"a part is nil":       {trained(), (*model)(nil)},
		"reserves the name":   {tensor("__metadata__", []byte{1})},
		"not the shape [2 2]": {tensor("w", []byte{1}, 2, 2)},
		"not UTF-8":           {tensor("\xff", []byte{1})},
	} {
		assert.ErrorContains(t, Save(path, parts...), want)
	}
	assert.Panics(t, func() { _ = Save(path, partFunc(func(*state.Registry) { panic("in State") })) })
	assert.Equal(t, old, contents(t, path))
	assert.Equal(t, []string{"run.safetensors"}, namesIn(t, filepath.Dir(path)))
}

func allocated(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestSaveAndLoadMakeNoCopyOfTheData(t *testing.T) {
	path, part := tempPath(t), tensor("w", make([]float32, 12<<20))
	assert.Less(t, allocated(func() { require.NoError(t, Save(path, part)) }), uint64(1<<20))
	assert.Less(t, allocated(func() { require.NoError(t, Load(path, part)) }), uint64(6<<20))
}

// Work that grew with the square of the count would take minutes here.
func TestAHundredThousandTensorsSurvive(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow under emulation")
	}
	many := func(values []int) state.Part {
		return partFunc(func(r *state.Registry) {
			for i := range values {
				state.Scalar(r, fmt.Sprintf("layer.%d.step", i), &values[i])
			}
		})
	}
	want, got := rand.New(rand.NewPCG(1, 2)).Perm(100_000), make([]int, 100_000)
	require.NoError(t, loadBytes(saved(t, many(want)), many(got)))
	assert.True(t, assert.ObjectsAreEqual(want, got))
}
