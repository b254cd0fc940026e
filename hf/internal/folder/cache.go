package folder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

var (
	namePattern   = regexp.MustCompile(`^(\w[\w.-]*/)?\w[\w.-]*$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// isName reports whether s has the form of a model's name on the hub.
func isName(s string) bool {
	return namePattern.MatchString(s) && !strings.Contains(s, "--") && !strings.Contains(s, "..")
}

// downloadCommand returns the command of Hugging Face's client that fetches a model into the cache.
func downloadCommand(name string) string { return "hf download " + name }

// Cache returns the folder of Hugging Face's cache of models, by the variables that its own client reads.
// The folder need not exist.
func Cache() string {
	home, _ := os.UserHomeDir() // Without a home, the variables can still say where the cache is.
	dir := filepath.Join(home, ".cache", "huggingface", "hub")
	// A later variable overrides an earlier one.
	for _, v := range []struct{ name, below string }{
		{"XDG_CACHE_HOME", "huggingface/hub"},
		{"HF_HOME", "hub"},
		{"HUGGINGFACE_HUB_CACHE", ""},
		{"HF_HUB_CACHE", ""},
	} {
		if value := os.Getenv(v.name); value != "" {
			dir = filepath.Join(value, v.below)
		}
	}
	if dir == "~" || strings.HasPrefix(dir, "~"+string(filepath.Separator)) {
		dir = home + dir[1:]
	}
	return os.ExpandEnv(dir)
}

// findCached returns the snapshot that the model's main branch points to.
func findCached(name string) (Folder, error) {
	cache, err := filepath.Abs(Cache())
	if err != nil {
		return Folder{}, err
	}
	absent := fmt.Errorf("%q is neither a folder nor a model in the cache %s (%w); download it with: %s",
		name, cache, fs.ErrNotExist, downloadCommand(name))

	repository := Folder{Dir: filepath.Join(cache, "models--"+strings.ReplaceAll(name, "/", "--"))}
	ref, err := repository.ReadText("refs/main", 1<<10)
	if errors.Is(err, fs.ErrNotExist) {
		return Folder{}, absent
	}
	if err != nil {
		return Folder{}, err
	}
	commit := strings.TrimSpace(string(ref))
	if !commitPattern.MatchString(commit) {
		return Folder{}, fmt.Errorf("%s names no commit; download the model again with: %s",
			repository.Path("refs/main"), downloadCommand(name))
	}
	if !repository.Has("snapshots/" + commit) {
		return Folder{}, absent
	}
	return Folder{Dir: repository.Path("snapshots/" + commit), Name: name}, nil
}
