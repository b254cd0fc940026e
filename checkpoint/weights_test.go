package checkpoint

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

func together(parts ...state.Part) state.Part {
	return partFunc(func(r *state.Registry) {
		for _, part := range parts {
			part.State(r)
		}
	})
}

func fileOf(t testing.TB, data []byte) string {
	path := tempPath(t)
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func everything(string) bool { return true }

const pretrainedHeader = `{"__metadata__":{"format":"pt","tied":"body","note":"text"},
	"body":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},
	"head":{"dtype":"F32","shape":[2],"data_offsets":[24,32]},
	"pt":{"dtype":"F32","shape":[],"data_offsets":[32,36]}}`

func pretrained(t testing.TB) string {
	return fileOf(t, handMade(t, pretrainedHeader, []float32{1, 2, 3, 4, 5, 6, 7, 8, 9}))
}

func TestAPartialLoadLeavesAloneWhatDoesNotFit(t *testing.T) {
	tied, head, format, note, loads := make([]float64, 6), []float64{-1, -1, -1}, []float64{-1}, []float64{-1}, 0
	part := together(tensor("tied", tied, 3, 2), tensor("note", note), tensor("head", head), tensor("format", format),
		partFunc(func(r *state.Registry) { r.OnLoad(func() { loads++ }) }))
	want := Report{Missing: []string{"format", "note"}, Mismatched: []string{"head"}, Unused: []string{"pt"}}

	report, err := LoadWeights(pretrained(t), part, WeightOptions{Transpose: everything})
	require.ErrorIs(t, err, ErrMismatch)
	assert.ErrorContains(t, err, "2 missing and 1 of another shape")
	assert.Equal(t, want, report)
	assert.Equal(t, make([]float64, 6), tied)

	report, err = LoadWeights(pretrained(t), part, WeightOptions{Transpose: everything, Partial: true})
	require.NoError(t, err)
	want.Loaded = []string{"tied"}
	assert.Equal(t, want, report)
	assert.Equal(t, [][]float64{{1, 4, 2, 5, 3, 6}, {-1, -1, -1}, {-1}, {-1}}, [][]float64{tied, head, format, note})
	assert.Equal(t, 1, loads)
}

func TestWeightsThatCannotBeLoadedChangeNothing(t *testing.T) {
	prefix := func(name string) string { return "model." + name }
	for want, c := range map[string]struct {
		part state.Part
		o    WeightOptions
	}{
		`"bodies" is not in the file, which does have "body", "pt"`: {tensor("bodies", make([]float32, 6)), WeightOptions{}},
		`has [2 3] in the file: see Transpose`:                      {tensor("body", make([]float32, 6), 3, 2), WeightOptions{}},
		`only a matrix can be transposed`:                           {tensor("body", make([]float32, 6), 1, 3, 2), WeightOptions{Transpose: everything, Partial: true}},
		`"body" should be I64, and is F32`:                          {tensor("body", make([]int64, 6), 2, 3), WeightOptions{Partial: true}},
		`should have the shape [1 1], and has []`:                   {tensor("pt", make([]float32, 1), 1, 1), WeightOptions{}},
		`nothing could be loaded: for "head", "model.head" is not in the file, which does have "head"`: {
			together(), WeightOptions{Rename: prefix, Partial: true},
		},
	} {
		head := []float32{0, 0}
		report, err := LoadWeights(pretrained(t), together(tensor("head", head), c.part), c.o)
		assert.ErrorIs(t, err, ErrMismatch, want)
		assert.ErrorContains(t, err, want)
		assert.Empty(t, report.Loaded, want)
		assert.Equal(t, []float32{0, 0}, head, want)
	}
	_, err := LoadWeights(pretrained(t), together(), WeightOptions{})
	assert.ErrorIs(t, err, ErrMismatch)
	_, err = LoadWeights(pretrained(t), nil, WeightOptions{})
	assert.ErrorContains(t, err, "a part is nil")
}

func TestTheNearestNamesComeFirst(t *testing.T) {
	names := func(yield func(string) bool) {
		for i := range 12 {
			for _, end := range []string{"attn.q_proj.weight", "attn.k_proj.weight", "attn.q_proj.bias", "norm.gamma"} {
				yield(fmt.Sprintf("model.layers.%d.%s", i, end))
			}
		}
	}
	for ours, want := range map[string]string{
		"layers.1.attn.q_proj.weight":      "model.layers.1.attn.q_proj.weight",
		"model.layer.7.attn.k_proj.weight": "model.layers.7.attn.k_proj.weight",
		"layers.3.attn.q.bias":             "model.layers.3.attn.q_proj.bias",
		"model.layers.10.norm.g":           "model.layers.10.norm.gamma",
	} {
		got := nearest(ours, names, 3)
		require.Len(t, got, 3)
		assert.Equal(t, want, got[0])
	}
}

func TestWeightsLoadFromACheckpointInAnyFloatType(t *testing.T) {
	file := saved(t, tensor("w", []float64{0.1, 2}), tensor("huge", []float64{1e300}))
	w := make([]float32, 2)
	report, err := LoadWeights(fileOf(t, file), tensor("w", w), WeightOptions{})
	require.NoError(t, err)
	assert.Equal(t, []float32{0.1, 2}, w)
	assert.Equal(t, []string{"huge"}, report.Unused)

	_, err = LoadWeights(fileOf(t, file), tensor("huge", []float32{0}), WeightOptions{})
	assert.ErrorContains(t, err, "overflows float32")
	file[len(file)-1]++
	_, err = LoadWeights(fileOf(t, file), tensor("w", w), WeightOptions{})
	assert.ErrorIs(t, err, ErrCorrupt)
}

func TestAFaultyShardOrIndexChangesNothing(t *testing.T) {
	shard := func(name string, value float32) []byte {
		return handMade(t, `{"`+name+`":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`, value)
	}
	outer := t.TempDir()
	dir := filepath.Join(outer, "model")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "sub"), 0o777))
	b := shard("b", 2)
	for name, data := range map[string][]byte{"1": shard("a", 1), "2": b, "short": b[:len(b)-1], "sub/2": b, "../2": b} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	load := func(second string) ([]float32, error) {
		index, got := filepath.Join(dir, "model.safetensors.index.json"), []float32{0, 0}
		require.NoError(t, os.WriteFile(index, fmt.Appendf(nil, `{"weight_map":{"a":"1","b":%q}}`, second), 0o600))
		_, err := LoadWeights(index, together(tensor("a", got[:1]), tensor("b", got[1:])), WeightOptions{Partial: true})
		return got, err
	}

	for second, want := range map[string]error{
		"absent": fs.ErrNotExist, "short": ErrCorrupt, "1": ErrCorrupt,
		"../2": ErrCorrupt, "sub/2": ErrCorrupt, `..\2`: ErrCorrupt, filepath.Join(outer, "2"): ErrCorrupt, "": ErrCorrupt, "..": ErrCorrupt,
	} {
		got, err := load(second)
		assert.ErrorIs(t, err, want, second)
		assert.ErrorContains(t, err, fmt.Sprintf("%q", second))
		assert.Equal(t, []float32{0, 0}, got, second)
	}
	sound := []string{"2", "./2"}
	if os.Symlink("../2", filepath.Join(dir, "link")) == nil { // Hugging Face's cache is made of links.
		sound = append(sound, "link")
	}
	for _, second := range sound {
		got, err := load(second)
		require.NoError(t, err)
		assert.Equal(t, []float32{1, 2}, got)
	}
}

func transposesAcrossChunks[E state.Element](t *testing.T, rows, cols int, dtype string) {
	matrix, want := make([]E, rows*cols), make([]E, rows*cols)
	for i := range matrix {
		matrix[i] = E(i % 251)
		want[i%cols*rows+i/cols] = matrix[i]
	}
	path, got := tempPath(t), make([]E, rows*cols)
	require.NoError(t, Export(path, tensor("m", matrix, rows, cols), ExportOptions{Transpose: everything, DType: dtype}))
	require.NoError(t, Load(path, tensor("m", got, cols, rows)))
	require.True(t, assert.ObjectsAreEqual(want, got), "exporting %d × %d as %q", rows, cols, dtype)

	_, err := LoadWeights(path, tensor("m", got, rows, cols), WeightOptions{Transpose: everything})
	require.NoError(t, err)
	require.True(t, assert.ObjectsAreEqual(matrix, got), "loading %d × %d from %q", rows, cols, dtype)
}

func TestMatricesOfAnyShapeAreTransposed(t *testing.T) {
	for _, shape := range [][2]int{{0, 3}, {3, 0}, {1, 1}, {5, 3}} {
		transposesAcrossChunks[uint8](t, shape[0], shape[1], "F16")
		transposesAcrossChunks[float32](t, shape[0], shape[1], "")
	}
	transposesAcrossChunks[float64](t, 181, 191, "")
	if !testing.Short() {
		transposesAcrossChunks[float32](t, 70_001, 2, "F64")
		transposesAcrossChunks[float32](t, 2, 70_001, "BF16")
		transposesAcrossChunks[float64](t, 401, 409, "F16")
	}
}

func TestWeightsAreConvertedWithoutASecondCopy(t *testing.T) {
	if testing.Short() {
		t.Skip("moves 16 MiB")
	}
	path, part := tempPath(t), tensor("m", make([]float32, 4<<20), 2048, 2048)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, Export(path, part, ExportOptions{Transpose: everything, DType: "BF16"}))
	_, err := LoadWeights(path, part, WeightOptions{Transpose: everything})
	require.NoError(t, err)
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(2<<20))
}

func TestExportWritesAPlainFile(t *testing.T) {
	path := tempPath(t)
	// A float32 would round the third value to a tie, and that down to 1.
	values := []float64{65519.9, 1 + 0x1p-11, 1 + 0x1p-11 + 0x1p-40, 0x1p-25 + 0x1p-60, math.Inf(-1), math.Copysign(0, -1)}
	o := ExportOptions{Rename: strings.ToUpper, Transpose: everything, DType: "F16", Metadata: map[string]string{"by": "me"}}
	require.NoError(t, Export(path, together(tensor("w", values, 2, 3), tensor("n", []int64{70_000})), o))

	header := `{"__metadata__":{"by":"me","format":"pt"},"N":{"dtype":"I64","shape":[1],"data_offsets":[0,8]},` +
		`"W":{"dtype":"F16","shape":[3,2],"data_offsets":[8,20]}}`
	assert.Equal(t, string(handMade(t, header+strings.Repeat(" ", -len(header)&7), struct {
		N int64
		W [6]uint16
	}{70_000, [6]uint16{0x7bff, 0x0001, 0x3c00, 0xfc00, 0x3c01, 0x8000}})), string(contents(t, path)))

	require.NoError(t, Export(path, tensor("w", []float64{math.NaN()}), ExportOptions{DType: "F16"}))
	require.NoError(t, Load(path, tensor("w", values[:1])))
	assert.True(t, math.IsNaN(values[0]))
}

func TestAFailedExportKeepsTheOldFile(t *testing.T) {
	named := func(name string) func(string) string { return func(string) string { return name } }
	for want, c := range map[string]struct {
		value float64
		o     ExportOptions
	}{
		`element 1 of "w" is -65520, which overflows F16`: {-65520, ExportOptions{DType: "F16", Transpose: everything}},
		"which overflows BF16":                            {0x1.ffp127, ExportOptions{DType: "BF16"}},
		"which overflows F32":                             {0x1.ffffffp127, ExportOptions{DType: "F32"}},
		`DType is "float16"`:                              {0, ExportOptions{DType: "float16"}},
		`DType is "I64"`:                                  {0, ExportOptions{DType: "I64"}},
		`both "w" and "b" are renamed to "x"`:             {0, ExportOptions{Rename: named("x")}},
		`"w" is renamed to ""`:                            {0, ExportOptions{Rename: named("")}},
		"would mark the file as a checkpoint":             {0, ExportOptions{Metadata: map[string]string{versionKey: "1"}}},
		`under "by" is not UTF-8`:                         {0, ExportOptions{Metadata: map[string]string{"by": "\xff"}}},
	} {
		path := fileOf(t, []byte("old"))
		err := Export(path, together(tensor("w", []float64{0, c.value, 0, 0, 0, 0}, 2, 3), tensor("b", []float64{0})), c.o)
		assert.ErrorContains(t, err, want)
		assert.Equal(t, "old", string(contents(t, path)))
		assert.Len(t, namesIn(t, filepath.Dir(path)), 1)
	}
}

func TestAHeaderMayBeginWithWhiteSpace(t *testing.T) {
	for _, space := range []string{" ", "\r\n\t", strings.Repeat(" ", 1000)} {
		head := make([]float32, 2)
		require.NoError(t, loadBytes(handMade(t, space+pretrainedHeader, []float32{6: 7, 8, 9}), tensor("head", head)))
		assert.Equal(t, []float32{7, 8}, head)
		assert.ErrorIs(t, loadBytes(handMade(t, space+"null", []byte{})), ErrCorrupt)
		assert.ErrorIs(t, loadBytes(handMade(t, space, []byte{})), ErrCorrupt)
	}
}

func TestAPartCanAskWhatAFileHasAndWhoWroteIt(t *testing.T) {
	var got []bool
	asking := partFunc(func(r *state.Registry) { got = []bool{r.Foreign(), r.Has("step"), r.Has("rule"), r.Has("body")} })
	file := saved(t, state.Prefix("p", together(trained(), asking)))
	assert.Equal(t, []bool{false, false, false, false}, got, "in a save")
	require.NoError(t, loadBytes(file, state.Prefix("p", asking)))
	assert.Equal(t, []bool{false, true, true, false}, got)
	require.NoError(t, Load(pretrained(t), asking))
	assert.Equal(t, []bool{true, false, false, true}, got)
}

func TestStrictRefusesAFileWithMoreTensorsThanThePart(t *testing.T) {
	head := make([]float32, 2)
	some := together(tensor("head", head), tensor("tied", make([]float32, 6), 2, 3))
	report, err := LoadWeights(pretrained(t), some, WeightOptions{Strict: true})
	assert.ErrorIs(t, err, ErrMismatch)
	assert.ErrorContains(t, err, `["pt"]`)
	assert.Equal(t, Report{Unused: []string{"pt"}}, report)
	assert.Equal(t, []float32{0, 0}, head)

	_, err = LoadWeights(pretrained(t), together(some, tensor("pt", []float32{0})), WeightOptions{Strict: true})
	require.NoError(t, err)
	assert.Equal(t, []float32{7, 8}, head)
}

func TestEqualTensorsUnderOneNameAreExportedOnce(t *testing.T) {
	emb, head := make([]float32, 6), make([]float32, 6)
	part := together(tensor("emb", emb, 2, 3), tensor("head", head, 3, 2))
	rename, isHead := func(string) string { return "body" }, func(name string) bool { return name == "head" }
	_, err := LoadWeights(pretrained(t), part, WeightOptions{Rename: rename, Transpose: isHead})
	require.NoError(t, err)

	path, o := tempPath(t), ExportOptions{Rename: rename, Transpose: isHead}
	require.NoError(t, Export(path, part, o))
	got := make([]float32, 6)
	_, err = LoadWeights(path, tensor("body", got, 2, 3), WeightOptions{Strict: true})
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 3, 4, 5, 6}, got)

	head[5]++
	assert.ErrorContains(t, Export(path, part, o), "are not equal")
	assert.ErrorContains(t, Export(path, together(tensor("a", emb, 2, 3), tensor("b", emb, 3, 2)), o), "are not equal")
}
