package checkpoint

import (
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAMissingFolderIsNamedAndNotCreated(t *testing.T) {
	root := t.TempDir()
	err := Save(filepath.Join(root, "absent", "run.safetensors"), trained())
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, "its folder")
	assert.Empty(t, namesIn(t, root))
}

func TestABareNameIsSavedInTheWorkingFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	name := strings.Repeat("n", 255) // no room for a suffix
	require.NoError(t, Save(name, trained()))
	assert.Equal(t, []string{name}, namesIn(t, "."))
}

func TestSaveRemovesLeftoversAndNothingElse(t *testing.T) {
	dir := t.TempDir()
	kept := []string{".gradfold-0123456789abcdef.tmp.bak", ".gradfold-notes.tmp", "run.safetensors.tmp"}
	yesterday := time.Now().Add(-24 * time.Hour)
	for _, name := range append(kept, ".gradfold-0123456789abcdef.tmp") {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		require.NoError(t, os.Chtimes(filepath.Join(dir, name), yesterday, yesterday))
	}
	require.NoError(t, Save(filepath.Join(dir, "new"), trained()))
	assert.ElementsMatch(t, append(kept, "new"), namesIn(t, dir))
}

func TestASaveDoesNotHarmOneThatIsUnderWay(t *testing.T) {
	path := tempPath(t)
	require.NoError(t, Save(path, trained(), meddler(func() {
		require.NoError(t, Save(path, &model{}))
		assert.Len(t, namesIn(t, filepath.Dir(path)), 2)
	})))
	var got model
	require.NoError(t, Load(path, &got))
	assert.Equal(t, trained(), &got)
}

func TestAFileOfAnotherKindIsNotOverwritten(t *testing.T) {
	t.Chdir(t.TempDir())
	const index = `{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}`
	a, b := tensor("a", []float32{1}), tensor("b", []float32{2})
	require.NoError(t, Export("1.safetensors", a, ExportOptions{}))
	for name, c := range map[string]struct{ text, want string }{
		"model.safetensors.index.json": {index, "an index of shards"},
		"index.json":                   {index, "is not safetensors"},
		"pytorch_model.bin":            {"PK\x03\x04\x00\x00\x08\x08\x00", "is not safetensors"},
		"notes":                        {"hi", "is not safetensors"},
	} {
		require.NoError(t, os.WriteFile(name, []byte(c.text), 0o600))
		assert.ErrorContains(t, Save(name, a), c.want)
		assert.ErrorContains(t, Export(name, a, ExportOptions{}), c.want)
		assert.Equal(t, c.text, string(contents(t, name)))
	}
	assert.ErrorContains(t, Export("new.index.json", a, ExportOptions{}), "an index of shards")

	assert.ErrorContains(t, Export("1.safetensors", together(a, b), ExportOptions{}), "is a shard of")
	assert.ErrorContains(t, Save("1.safetensors", b), "is a shard of")
	assert.NoError(t, Export("1.safetensors", a, ExportOptions{}), "a shard may be written anew")
}

func TestAnEmptyOrDamagedFileIsOverwritten(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, data := range map[string][]byte{"run.safetensors": []byte("garbage, and more"), "empty": nil, "run.ckpt": saved(t, trained())[:20]} {
		require.NoError(t, os.WriteFile(name, data, 0o600))
		assert.NoError(t, Save(name, trained()), name)
	}
}

func TestALargeFolderIsListedForLeftoversOnlyNowAndThen(t *testing.T) {
	t.Chdir(t.TempDir())
	for i := range 3 * entriesPerSave {
		require.NoError(t, os.WriteFile(strconv.Itoa(i), nil, 0o600))
	}
	path, err := filepath.Abs("run")
	require.NoError(t, err)
	require.NoError(t, Save(path, trained()))
	const leftover = ".gradfold-0123456789abcdef.tmp"
	require.NoError(t, os.WriteFile(leftover, nil, 0o600))
	require.NoError(t, os.Chtimes(leftover, time.Time{}, time.Now().Add(-time.Hour)))
	for range 4 {
		require.FileExists(t, leftover)
		require.NoError(t, Save(path, trained()))
	}
	assert.NoFileExists(t, leftover)
}
