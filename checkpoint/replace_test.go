package checkpoint

import (
	"io/fs"
	"os"
	"path/filepath"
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
