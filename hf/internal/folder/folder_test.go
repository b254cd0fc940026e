package folder

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func write(t *testing.T, path, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
}

func TestTheCacheIsWhereTheVariablesSay(t *testing.T) {
	t.Setenv("HOME", "/home/me")
	t.Setenv("USERPROFILE", "/home/me")
	t.Setenv("DISK", "/disk")
	for _, name := range []string{"XDG_CACHE_HOME", "HF_HOME", "HUGGINGFACE_HUB_CACHE", "HF_HUB_CACHE"} {
		t.Setenv(name, "")
	}
	require.Equal(t, "/home/me/.cache/huggingface/hub", filepath.ToSlash(Cache()))
	for _, step := range [][3]string{
		{"XDG_CACHE_HOME", "/x", "/x/huggingface/hub"},
		{"HF_HOME", "~/hf", "/home/me/hf/hub"},
		{"HUGGINGFACE_HUB_CACHE", "/old", "/old"},
		{"HF_HUB_CACHE", "$DISK/new", "/disk/new"},
	} {
		t.Setenv(step[0], step[1])
		require.Equal(t, step[2], filepath.ToSlash(Cache()))
	}
}

func TestFind(t *testing.T) {
	cache := t.TempDir()
	t.Setenv("HF_HUB_CACHE", cache)
	t.Chdir(t.TempDir())

	_, err := Find("owner/model")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "hf download owner/model")
	for _, path := range []string{"", "./model", "a/b/c", "../x", "a--b"} {
		_, err = Find(path)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NotContains(t, err.Error(), "hf download")
	}

	repository := filepath.Join(cache, "models--owner--model")
	commit := strings.Repeat("b", 40)
	write(t, filepath.Join(repository, "snapshots", strings.Repeat("a", 40), "config.json"), "{}")
	write(t, filepath.Join(repository, "refs", "main"), "../..")
	_, err = Find("owner/model")
	require.ErrorContains(t, err, "names no commit")
	write(t, filepath.Join(repository, "refs", "main"), commit+"\n")
	_, err = Find("owner/model")
	require.ErrorIs(t, err, fs.ErrNotExist)

	write(t, filepath.Join(repository, "snapshots", commit, "config.json"), "{}")
	f, err := Find("owner/model")
	require.NoError(t, err)
	require.Equal(t, Folder{Dir: filepath.Join(repository, "snapshots", commit), Name: "owner/model"}, f)
	_, err = f.ReadText("tokenizer.json", ConfigLimit)
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "hf download owner/model")

	write(t, "owner/model/config.json", "{}")
	f, err = Find("owner/model")
	require.NoError(t, err)
	require.Empty(t, f.Name, "a folder comes before the cache")
	_, err = Find("owner/model/config.json")
	require.ErrorContains(t, err, "is a file")
}

func TestReadJSON(t *testing.T) {
	f := Folder{Dir: t.TempDir()}
	for _, text := range []string{`{"a":1}`, "\ufeff{\r\n\"a\": 1\r\n}\r\n\r\n"} {
		write(t, f.Path("sub/c.json"), text)
		var got struct{ A int }
		require.NoError(t, f.ReadJSON("sub/c.json", 100, &got))
		require.Equal(t, 1, got.A)
	}
	var got struct{}
	require.ErrorContains(t, f.ReadJSON("sub/c.json", 5, &got), "the limit is 5")
	require.ErrorContains(t, f.ReadJSON("sub", 5, &got), "not a regular file")
	write(t, f.Path("cut.json"), `{"a":`)
	require.ErrorContains(t, f.ReadJSON("cut.json", 100, &got), "cut.json")
}
