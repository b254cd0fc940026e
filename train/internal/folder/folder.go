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

const (
	nameFormat = "checkpoint-%08d.safetensors"
	lockName   = ".gradfold.lock"
)

// ErrBusy says that another run has the folder open.
var ErrBusy = errors.New("another run is using it, and holds its lock until it ends: give each run a folder of its own")

// Folder is the folder of one run, which may open and close it many times. While
// it is open, no other can be opened on the same place.
type Folder struct {
	dir    string
	keep   int
	unlock func()

	// The folder is listed when it is opened, and not for each save. Files are
	// ordered by number rather than by time or position: a copy changes times, and
	// a run can be rolled back.
	files   []string // the checkpoints that Prune may remove, oldest first
	number  int64    // the highest that a checkpoint has
	checked bool     // Prune has looked for damaged files

	damaged map[string]bool // paths that Resume has reported
	written bool            // the run has written a file
	best    *bestFile       // nil until it is read
}

// New returns the folder at dir, of which Prune keeps that many files, or all for 0.
func New(dir string, keep int) *Folder {
	return &Folder{dir: dir, keep: keep, damaged: map[string]bool{}}
}

// Open creates, locks and lists the folder.
func (f *Folder) Open() error {
	if err := os.MkdirAll(f.dir, 0o777); err != nil {
		return err
	}
	// filepath.Join would drop "link/..", which leads elsewhere.
	if slices.Contains(strings.Split(filepath.ToSlash(f.dir), "/"), "..") {
		dir, err := filepath.EvalSymlinks(f.dir)
		if err != nil {
			return err
		}
		f.dir = dir
	}
	var err error
	f.unlock, err = lock(filepath.Join(f.dir, lockName))
	if err != nil {
		return fmt.Errorf("%s: %w", f.dir, err)
	}
	entries, err := os.ReadDir(f.dir)
	var numbers []int64
	for _, entry := range entries {
		var n int64
		if _, err := fmt.Sscanf(entry.Name(), "checkpoint-%d", &n); err == nil && entry.Name() == fmt.Sprintf(nameFormat, n) {
			numbers = append(numbers, n)
		}
	}
	slices.Sort(numbers)
	f.files, f.number, f.checked, f.best = nil, 0, false, nil
	for _, n := range numbers {
		f.files, f.number = append(f.files, f.path(n)), n
	}
	return err
}

// Close releases the lock, if Open has taken it.
func (f *Folder) Close() {
	if f.unlock != nil {
		f.unlock()
		f.unlock = nil
	}
}

func (f *Folder) path(number int64) string {
	return filepath.Join(f.dir, fmt.Sprintf(nameFormat, number))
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
// checkpoint.ErrCorrupt. Each damaged file is reported once.
func (f *Folder) Resume(load func(path string) error, report func(path string, damage error) error) error {
	var newest error
	for _, path := range slices.Backward(f.files) {
		err := checkRegular(path)
		if err == nil {
			err = load(path)
		}
		if err == nil {
			delete(f.damaged, path) // it may have been mended since
			return nil
		}
		if !errors.Is(err, checkpoint.ErrCorrupt) {
			return fmt.Errorf("train: resuming: %w", err)
		}
		newest = cmp.Or(newest, err)
		if !f.damaged[path] {
			f.damaged[path] = true
			if err := report(path, err); err != nil {
				return err
			}
		}
	}
	if newest != nil {
		return fmt.Errorf("train: no checkpoint in %s is sound; remove them to start afresh: %w", f.dir, newest)
	}
	return nil
}

// SpareAfter is for a run that its program has loaded at the given step. If a
// checkpoint here is of that step, the run was rolled back to it. Otherwise the
// state came from elsewhere, and Prune leaves the files that are further on.
func (f *Folder) SpareAfter(step int, stepOf func(path string) (int, error)) {
	if f.keep == 0 {
		return
	}
	var earlier []string
	for _, path := range f.files {
		switch stored, err := stepOf(path); {
		case err == nil && stored == step:
			return
		case err != nil || stored < step:
			earlier = append(earlier, path)
		}
	}
	f.files = earlier
}

// CheckWritable finds out whether Save and OfferBest can work.
func (f *Folder) CheckWritable() error {
	// Named like a saver's temporary file, so that a save removes it after a kill.
	probe, err := os.Create(filepath.Join(f.dir, ".gradfold-0000000000000000.tmp"))
	if err == nil {
		_, err = probe.WriteString("\n")
		err = errors.Join(err, probe.Close(), ignoreNotExist(os.Remove(probe.Name())))
	}
	if err != nil {
		return fmt.Errorf("it cannot be written: %w", err)
	}
	return f.readBest()
}

// beginWrite precedes the writing of any file.
func (f *Folder) beginWrite() (err error) {
	// The folder may have been removed during the run.
	if err := cmp.Or(os.MkdirAll(f.dir, 0o777), f.readBest()); err != nil {
		return err
	}
	if !f.written && f.number == 0 { // The run is new here, so a best file is another run's.
		err = f.setBestAside()
	}
	f.written = err == nil
	return err
}

// Save writes parts as the newest checkpoint, and returns its path.
func (f *Folder) Save(parts ...state.Part) (path string, err error) {
	if err := f.beginWrite(); err != nil {
		return "", err
	}
	number := firstFree(f.number+1, f.path)
	path = f.path(number)
	if f.best.inferred != nil {
		parts = append(slices.Clip(parts), f.best.inferred)
	}
	if err := checkpoint.Save(path, parts...); err != nil {
		return "", err
	}
	delete(f.damaged, path)
	f.files, f.number = append(f.files, path), number
	return path, nil
}

// firstFree returns the first number from n on at whose path there is nothing.
func firstFree(n int64, path func(int64) string) int64 {
	for ; ; n++ {
		if _, err := os.Lstat(path(n)); err != nil {
			return n
		}
	}
}

// Prune removes the checkpoints beyond those to keep. Call it after a Save has
// succeeded. A damaged file never takes the place of a sound one.
func (f *Folder) Prune() error {
	if f.keep == 0 {
		return nil
	}
	var unwanted []string
	if !f.checked {
		f.checked = true
		f.files = slices.DeleteFunc(f.files, func(path string) bool {
			damaged := f.damaged[path] || errors.Is(checkRegular(path), checkpoint.ErrCorrupt)
			if damaged {
				unwanted = append(unwanted, path)
			}
			return damaged
		})
	}
	surplus := max(len(f.files)-f.keep, 0)
	unwanted, f.files = append(unwanted, f.files[:surplus]...), f.files[surplus:]
	for _, path := range unwanted {
		if info, err := os.Lstat(path); err == nil && !info.IsDir() {
			if err := ignoreNotExist(os.Remove(path)); err != nil {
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
