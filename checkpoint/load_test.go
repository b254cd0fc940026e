package checkpoint

import (
	"bytes"
	"errors"
	"io/fs"
	"math"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

func TestLoadMatchesByNameAndIgnoresTheRest(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, Save(path, tensor("a", []int{1}), trained(), tensor("b", []int{2})))
	a, b := []int{0}, []int{0}
	require.NoError(t, Load(path, tensor("b", b), tensor("a", a)))
	assert.Equal(t, []int{1, 2}, append(a, b...))
}

func TestAPartThatDoesNotFitLeavesEveryPartUnchanged(t *testing.T) {
	file := saved(t, trained(), tensor("net.x", []float32{1, 2}), tensor("y", []float64{3}))
	for want, misfit := range map[string]state.Part{
		`"z" is not in the file`:                           tensor("z", []float32{0}),
		`"x" is not in the file, which does have "net.x"`:  tensor("x", []float32{0, 0}),
		`"net.y" is not in the file, which does have "y"`:  tensor("net.y", []float64{0}),
		`"net.x" should have the shape [3], and has [2]`:   tensor("net.x", []float32{0, 0, 0}),
		`"net.x" should have the shape [1 2], and has [2]`: tensor("net.x", []float32{0, 0}, 1, 2),
		`"net.x" should be F64, and is F32`:                tensor("net.x", []float64{0, 0}),
		`"y" should be F32, and is F64`:                    tensor("y", []float32{0}),
		`"y" should be I64, and is F64`:                    tensor("y", []int{0}),
		`"gradfold.version" should be "1", and is missing`: partFunc(func(r *state.Registry) { r.Tag(versionKey, "1") }),
	} {
		var got model
		err := loadBytes(file, &got, misfit)
		assert.ErrorIs(t, err, ErrMismatch)
		assert.NotErrorIs(t, err, ErrCorrupt)
		assert.ErrorContains(t, err, want)
		assert.Zero(t, got)
	}
}

func TestAPathThatIsNoFileIsNotCalledDamaged(t *testing.T) {
	assert.ErrorIs(t, Load(tempPath(t)), fs.ErrNotExist)
	for path, want := range map[string]string{t.TempDir(): "is a folder", "": "the path is empty"} {
		for _, err := range []error{Load(path), Save(path)} {
			assert.ErrorContains(t, err, want)
			assert.NotErrorIs(t, err, ErrCorrupt)
		}
	}
}

func TestAGitLFSPointerIsNamedWithItsPath(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, os.WriteFile(path, []byte("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 9\n"), 0o600))
	err := Load(path, &model{})
	assert.ErrorIs(t, err, ErrCorrupt)
	assert.ErrorContains(t, err, "run.safetensors")
	assert.ErrorContains(t, err, "git lfs pull")
}

func TestShapesListsEveryTensorOfASoundFile(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, Save(path, trained()))
	shapes, err := Shapes(path)
	require.NoError(t, err)
	assert.Equal(t, map[string][]int{
		"w": {2, 3}, "état.模型": {2}, "step": {}, "queue": {3}, "bytes": {3}, "empty": {0, 4},
	}, shapes)

	require.NoError(t, os.WriteFile(path, bytes.Replace(contents(t, path), []byte("[0,4]"), []byte("[0,5]"), 1), 0o600))
	shapes, err = Shapes(path)
	assert.ErrorIs(t, err, ErrCorrupt)
	assert.Nil(t, shapes)
}

func TestASizeBeyondThisMachinesIntIsNotCutDown(t *testing.T) {
	path := tempPath(t)
	file := handMade(t, `{"w":{"dtype":"F32","shape":[0,4294967300],"data_offsets":[0,0]}}`, []byte{})
	require.NoError(t, os.WriteFile(path, file, 0o600))
	assert.ErrorIs(t, Load(path, tensor("w", []float32{}, 0, 4)), ErrMismatch)
	if shapes, err := Shapes(path); math.MaxInt == math.MaxInt32 {
		assert.ErrorContains(t, err, "too large for this machine")
	} else {
		assert.EqualValues(t, int64(4294967300), shapes["w"][1])
	}
}

// meddler runs f after Load has checked the file, and before it reads tensors.
func meddler(f func()) state.Part { return partFunc(func(*state.Registry) { f() }) }

func TestAFileOverwrittenDuringALoadIsNoticed(t *testing.T) {
	other := saved(t, tensor("w", []int64{3, 4}))
	for want, overwrite := range map[string][]byte{"changed": other, "shrank": other[:len(other)-1]} {
		path := tempPath(t)
		require.NoError(t, Save(path, tensor("w", []int64{1, 2})))
		err := Load(path, tensor("w", make([]int64, 2)), meddler(func() {
			require.NoError(t, os.WriteFile(path, overwrite, 0o600))
		}))
		assert.ErrorIs(t, err, ErrCorrupt)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, "half loaded")
	}
}

// failingDisk serves a number of reads and fails the rest.
type failingDisk struct {
	file  []byte
	reads int
}

var errDisk = errors.New("input/output error")

func (d *failingDisk) ReadAt(p []byte, offset int64) (int, error) {
	if d.reads--; d.reads < 0 {
		return 0, errDisk
	}
	return bytes.NewReader(d.file).ReadAt(p, offset)
}

func TestAFailedReadReturnsItsCauseAndAdmitsAnyChange(t *testing.T) {
	foreign := handMade(t, `{"w":{"dtype":"F64","shape":[2],"data_offsets":[0,16]}}`, []float64{1, 2})
	for _, c := range []struct {
		file []byte
		part func(*model) state.Part
	}{
		{saved(t, trained()), func(m *model) state.Part { return m }},
		{foreign, func(m *model) state.Part { return tensor("w", m.W[:2]) }},
	} {
		for reads := 0; ; reads++ {
			var got model
			s, err := newSource(&failingDisk{c.file, reads}, int64(len(c.file)))
			if err == nil {
				err = s.restore(c.part(&got))
			}
			if err == nil {
				assert.Greater(t, reads, 3)
				break
			}
			require.ErrorIs(t, err, errDisk)
			assert.NotErrorIs(t, err, ErrMismatch)
			assert.NotErrorIs(t, err, ErrCorrupt)
			if !assert.ObjectsAreEqual(model{}, got) {
				assert.ErrorContains(t, err, "half loaded")
			}
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add(saved(f, trained()))
	f.Add(bytes.ReplaceAll(saved(f, trained()), []byte("gradfold"), []byte("stranger")))
	f.Add(contents(f, "testdata/foreign.safetensors"))
	f.Fuzz(func(t *testing.T, file []byte) {
		var got model
		for _, part := range []state.Part{&got, tensor("f64", got.W[:], 2, 3), tensor("bf16", got.W[:], 2, 3)} {
			got = model{}
			if err := loadBytes(file, part); err != nil {
				require.True(t, errors.Is(err, ErrCorrupt) || errors.Is(err, ErrMismatch) || errors.Is(err, ErrVersion), err)
				require.Zero(t, got)
			}
		}
	})
}
