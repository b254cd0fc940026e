// Package folder manages a run's folder of checkpoints: it locks it, lists and
// numbers the files, prunes them, and keeps the best file.
package folder

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/state"
)

const nameFormat = "checkpoint-%08d.safetensors"

// ErrBusy says that another run has the folder open.
var ErrBusy = errors.New("another run is using it, and holds its lock until it ends: give each run a folder of its own")

// Folder is an open folder. No other can be opened on the same place until it
// is closed, or its process ends.
type Folder struct {
	dir     string
	keep    int
	damaged map[string]bool
	unlock  func()
	best    bestFile
}

// Open creates and locks dir. Saves keep that many of the newest files, or all
// for 0. damaged holds the paths that are known to be damaged, and Resume adds
// to it, so that a caller can carry them from one Folder to the next.
func Open(dir string, keep int, damaged map[string]bool) (*Folder, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	// filepath.Join would drop "link/..", which leads elsewhere.
	if slices.Contains(strings.Split(filepath.ToSlash(dir), "/"), "..") {
		var err error
		if dir, err = filepath.EvalSymlinks(dir); err != nil {
			return nil, err
		}
	}
	unlock, err := lock(dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	return &Folder{dir: dir, keep: keep, damaged: damaged, unlock: unlock}, nil
}

// Close releases the lock.
func (f *Folder) Close() { f.unlock() }

// file is a checkpoint in the folder. Files are ordered by number rather than
// by time or position: a copy changes times, and a run can be rolled back.
type file struct {
	number int64
	path   string
}

// list returns the checkpoints, newest first.
func (f *Folder) list() (files []file, err error) {
	entries, err := os.ReadDir(f.dir)
	for _, entry := range entries {
		var n int64
		if _, err := fmt.Sscanf(entry.Name(), "checkpoint-%d", &n); err == nil && entry.Name() == fmt.Sprintf(nameFormat, n) {
			files = append(files, file{n, filepath.Join(f.dir, entry.Name())})
		}
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(b.number, a.number) })
	return files, err
}

// checkRegular returns checkpoint.ErrCorrupt for a name behind which there is no
// file, such as a dangling link or a folder.
func checkRegular(path string) error {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return err // the file may well be sound
	case err != nil:
		return fmt.Errorf("%w: its name leads to no file: %w", checkpoint.ErrCorrupt, err)
	case !info.Mode().IsRegular():
		return fmt.Errorf("%w: %s is not a regular file", checkpoint.ErrCorrupt, path)
	}
	return nil
}

// Resume calls load on each checkpoint, newest first, until one is not
// checkpoint.ErrCorrupt. It returns that one's path, or "" if there is no
// checkpoint at all. Each damaged file is reported once.
func (f *Folder) Resume(load func(path string) error, report func(path string, damage error) error) (string, error) {
	files, err := f.list()
	if err != nil || len(files) == 0 {
		return "", err
	}
	var newest error
	for _, file := range files {
		err := checkRegular(file.path)
		if err == nil {
			err = load(file.path)
		}
		if err == nil {
			delete(f.damaged, file.path) // it may have been mended since
			return file.path, nil
		}
		if !errors.Is(err, checkpoint.ErrCorrupt) {
			return "", fmt.Errorf("train: resuming: %w", err)
		}
		newest = cmp.Or(newest, err)
		if !f.damaged[file.path] {
			f.damaged[file.path] = true
			if err := report(file.path, err); err != nil {
				return "", err
			}
		}
	}
	return "", fmt.Errorf("train: no checkpoint in %s is sound; remove them to start afresh: %w", f.dir, newest)
}

// PrepareToSave finds out whether the folder can be written, and reads the best
// file's scores. It must precede Save and OfferBest. bestLoss is the run's own
// lowest validation loss, which is the last resort for a best file without scores.
func (f *Folder) PrepareToSave(bestLoss float64) error {
	// Named like a saver's temporary file, so that a save removes it after a kill.
	probe, err := os.Create(filepath.Join(f.dir, ".gradfold-0000000000000000.tmp"))
	if err != nil {
		return fmt.Errorf("it cannot be written: %w", err)
	}
	_, err = probe.WriteString("\n")
	if err := errors.Join(err, probe.Close(), ignoreNotExist(os.Remove(probe.Name()))); err != nil {
		return fmt.Errorf("it cannot be written: %w", err)
	}
	f.best, err = f.readBest(bestLoss)
	return err
}

// Save writes parts as the newest checkpoint, and returns its path.
func (f *Folder) Save(parts ...state.Part) (path string, err error) {
	if err := os.MkdirAll(f.dir, 0o777); err != nil { // in case it was removed during the run
		return "", err
	}
	files, err := f.list()
	if err != nil {
		return "", err
	}
	number := int64(1)
	if len(files) > 0 {
		number = files[0].number + 1
	}
	path = filepath.Join(f.dir, fmt.Sprintf(nameFormat, number))
	delete(f.damaged, path)
	return path, checkpoint.Save(path, append(slices.Clip(parts), f.best.inferredLoss()...)...)
}

// Prune removes the checkpoints beyond those to keep. Call it after a Save has
// succeeded. A damaged file never takes the place of a sound one.
func (f *Folder) Prune() error {
	if f.keep == 0 {
		return nil
	}
	files, err := f.list()
	if err != nil {
		return err
	}
	kept := 0
	for _, file := range files {
		if kept < f.keep && !f.damaged[file.path] && !errors.Is(checkRegular(file.path), checkpoint.ErrCorrupt) {
			kept++
		} else if info, err := os.Lstat(file.path); err == nil && !info.IsDir() {
			if err := ignoreNotExist(os.Remove(file.path)); err != nil {
				return err
			}
		}
	}
	return nil
}

func ignoreNotExist(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
