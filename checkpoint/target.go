package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/internal/safetensors"
)

// This file decides which file a save may replace.

const indexSuffix = ".index.json"

// followLinks returns the file that Save replaces. That is the end of a chain of
// links if it is ours or does not exist yet, and otherwise path itself.
func followLinks(path string) string {
	if _, err := statRegular(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return path // replace reports it. A loop of links ends here.
	}
	end := path
	for {
		link, err := os.Readlink(end)
		if err != nil {
			break
		}
		if !filepath.IsAbs(link) {
			dir, _ := filepath.Split(end)
			link = dir + link
		}
		end = link
	}
	if end != path && isShared(end) {
		return path
	}
	return end
}

// isShared reports whether others may rely on the file that a link leads to: one
// that Save did not write, or one in a cache. Hugging Face's cache keeps its files
// in a folder named blobs, and those of git-annex and DVC are read-only.
func isShared(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return false
	}
	cached := info.Mode().Perm()&0o200 == 0 || filepath.Base(filepath.Dir(path)) == "blobs"
	return cached || info.Size() > 0 && !isCheckpoint(path)
}

// isCheckpoint reports whether the file has a sound header that Save wrote.
func isCheckpoint(path string) bool {
	file, err := safetensors.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	return isOurs(file.Header)
}

// checkKind refuses a path that is meant for, or holds, another kind of file. Under
// a name that ends in .safetensors anything may be replaced, as a damaged file must be.
func checkKind(path string, old fs.FileInfo) error {
	name := strings.ToLower(path)
	if strings.HasSuffix(name, indexSuffix) {
		return errors.New("that is the name of an index of shards, and this writes one whole file: give it a name that ends in .safetensors")
	}
	if old == nil || old.Size() == 0 || strings.HasSuffix(name, ".safetensors") {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // It was only read.
	// A safetensors file begins with a length in 8 bytes, of which the last 4 are zeros.
	var length [8]byte
	if _, err := io.ReadFull(file, length[:]); err != nil || string(length[4:]) != "\x00\x00\x00\x00" {
		return errors.New("the file that is there is not safetensors: remove it, or choose another name")
	}
	return nil
}

// checkShard refuses to replace one shard of a model with other tensors than its
// index expects there, which would leave a mix of two models.
func checkShard(path string, tensors []safetensors.Tensor) error {
	if _, err := os.Stat(path); err != nil || isCheckpoint(path) {
		return nil // A run's saves must not each list their folder.
	}
	dir, name := filepath.Split(path)
	entries, _ := os.ReadDir(dir + ".")
	for _, entry := range entries {
		if !strings.HasSuffix(entry.Name(), indexSuffix) {
			continue
		}
		expected := tensorsIn(name, dir+entry.Name())
		if expected != nil && !slices.Equal(expected, slices.Sorted(maps.Keys(indexByName(tensors)))) {
			return fmt.Errorf("it is a shard of %q, which expects other tensors in it: choose another name", entry.Name())
		}
	}
	return nil
}

// tensorsIn returns the sorted names that an index puts in a shard. An index that
// cannot be read describes no model, and so has none.
func tensorsIn(shard, indexPath string) (names []string) {
	file, size, err := openRegular(indexPath)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }() // It was only read.
	index, _ := safetensors.ReadIndex(file, size)
	for name, holder := range index.Shards {
		if holder == shard {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
