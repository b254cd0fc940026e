package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gradfold/gradfold/hf/internal/folder"
)

// resolve returns a folder's absolute path without links. Its last parts need not exist.
func resolve(dir string) (resolved string, found bool, err error) {
	dir, err = filepath.Abs(dir)
	if err != nil {
		return "", false, err
	}
	resolved, err = filepath.EvalSymlinks(dir)
	if errors.Is(err, fs.ErrNotExist) && !exists(dir) && filepath.Dir(dir) != dir {
		parent, _, err := resolve(filepath.Dir(dir))
		return filepath.Join(parent, filepath.Base(dir)), false, err
	}
	if err != nil {
		return "", false, err
	}
	if !isFolder(resolved) {
		return "", false, fmt.Errorf("%s is not a folder", dir)
	}
	return resolved, true, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// checkPlace refuses to write or remove a file in Hugging Face's cache, or one that the model was loaded from.
func (s *Save) checkPlace(dir, name string) error {
	path := filepath.Join(dir, name)
	if !filepath.IsLocal(name) || isFolder(path) {
		return inTheWay(name)
	}
	parent, _, err := resolve(filepath.Dir(path))
	if err != nil {
		return err
	}
	if inCache(parent) {
		return fmt.Errorf("%w: %s is in Hugging Face's cache; use another folder", fs.ErrPermission, parent)
	}
	for _, loaded := range s.Loaded {
		if sameFile(parent, filepath.Dir(loaded)) || sameFile(path, loaded) {
			return fmt.Errorf("%w: the model was loaded from %s; use another folder", fs.ErrPermission, parent)
		}
	}
	return nil
}

// inCache reports whether a folder is within the cache that the environment names, or within a model of any other.
func inCache(dir string) bool {
	cache, _, _ := resolve(folder.Cache()) // A cache that cannot be reached holds nothing.
	for {
		isRepository := strings.HasPrefix(filepath.Base(dir), "models--") && isFolder(filepath.Join(dir, "snapshots"))
		if dir == cache || sameFile(dir, cache) || isRepository {
			return true
		}
		if filepath.Dir(dir) == dir {
			return false
		}
		dir = filepath.Dir(dir)
	}
}

func sameFile(a, b string) bool {
	first, err := os.Stat(a)
	if err != nil {
		return false
	}
	second, err := os.Stat(b)
	return err == nil && os.SameFile(first, second)
}
