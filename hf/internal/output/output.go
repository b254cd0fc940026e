// Package output writes a model's or an adapter's files into a folder, which may hold other things too.
//
// Everything is written and synced in a hidden folder first. If the target does not exist, that folder
// becomes it. Otherwise the files that differ are renamed into it. The weights' metadata lists the files of
// the save, which is how a later one tells what it may replace.
package output

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/gradfold/gradfold/internal/safetensors"
)

// listKey is where the weights' metadata lists the other files.
const listKey = "gradfold.files"

// Save describes what to write.
type Save struct {
	Weights string // the name of the safetensors file
	Tensors []safetensors.Tensor
	Write   func(w io.Writer, tensor string) error // writes one tensor's bytes

	Files  map[string][]byte // the other files, by names with slashes
	Config string            // the one of Files without which the folder does not open

	Rivals []string // files with which Python would open something else than this save
	Loaded []string // the files that the model was loaded from
}

// mutex keeps one goroutine from taking another's hidden folder for the remains of a killed save.
var mutex sync.Mutex

// To writes the files into dir, and makes it if need be.
func (s *Save) To(dir string) error {
	if dir == "" {
		return errors.New("no folder is named")
	}
	mutex.Lock()
	defer mutex.Unlock()

	dir, found, err := resolve(dir)
	if err != nil {
		return err
	}
	p, err := s.plan(dir)
	if err != nil {
		return err
	}
	parent, prefix := dir, ".gradfold-saving-"
	if !found {
		parent, prefix = filepath.Dir(dir), "."+filepath.Base(dir)+prefix
	}
	removeLeftovers(parent, prefix)
	staging := filepath.Join(parent, prefix+rand.Text())
	defer func() { _ = os.RemoveAll(staging) }()
	if err := s.stage(staging, p); err != nil {
		return err
	}
	if found {
		err = s.moveIn(staging, dir, p)
	} else {
		err = os.Rename(staging, dir)
	}
	syncFolder(parent)
	return err
}

// plan says what a save changes in a folder, beside the weights.
type plan struct {
	owned   []string // the files that will belong to the save
	changed []string // those of them that must be written
	stale   []string // the files of an earlier save that this one does not have
}

// plan refuses a save that would destroy something, and changes nothing.
func (s *Save) plan(dir string) (p plan, err error) {
	if err := s.checkPlace(dir, s.Weights); err != nil {
		return p, err
	}
	for _, name := range s.Rivals {
		if exists(filepath.Join(dir, name)) {
			return p, fmt.Errorf("%w: %s is there, and Python would confuse the two; use another folder", fs.ErrExist, name)
		}
	}
	earlier, ours := listedFiles(filepath.Join(dir, s.Weights))
	if !ours && exists(filepath.Join(dir, s.Weights)) {
		return p, inTheWay(s.Weights)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		if err := s.checkPlace(dir, name); err != nil {
			return p, err
		}
		path := filepath.Join(dir, name)
		same := holds(path, s.Files[name])
		switch {
		case !exists(path) || slices.Contains(earlier, name):
			p.owned = append(p.owned, name)
		case !same:
			return p, inTheWay(name)
		}
		if !same {
			p.changed = append(p.changed, name)
		}
	}
	for _, name := range earlier {
		if _, kept := s.Files[name]; !kept && s.checkPlace(dir, name) == nil && exists(filepath.Join(dir, name)) {
			p.stale = append(p.stale, name)
		}
	}
	if len(p.changed)+len(p.stale) > 0 && !slices.Contains(p.changed, s.Config) {
		p.changed = append(p.changed, s.Config) // It is taken away while the others change.
	}
	return p, nil
}

func inTheWay(name string) error {
	return fmt.Errorf("%w: %s is there, and no earlier save wrote it; remove it or use another folder", fs.ErrExist, name)
}

// listedFiles returns the files that were saved with some weights, and whether this package saved them.
func listedFiles(path string) (names []string, ours bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil, false
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return nil, false
	}
	defer file.Close()
	err = json.Unmarshal([]byte(file.Metadata[listKey]), &names)
	return names, err == nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// holds reports whether a file has just these bytes.
func holds(path string, want []byte) bool {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(want)) {
		return false
	}
	got, err := os.ReadFile(path)
	return err == nil && bytes.Equal(got, want)
}

// removeLeftovers removes the hidden folders of saves that were killed. One that stays is no reason not to save.
func removeLeftovers(parent, prefix string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
}

// stage writes the weights and the changed files into a new folder.
func (s *Save) stage(staging string, p plan) error {
	for _, name := range p.changed {
		err := create(filepath.Join(staging, name), func(file *os.File) error {
			_, err := file.Write(s.Files[name])
			return err
		})
		if err != nil {
			return err
		}
	}
	defer syncFolder(staging)
	return create(filepath.Join(staging, s.Weights), func(file *os.File) error { return s.writeWeights(file, p.owned) })
}

func (s *Save) writeWeights(file *os.File, owned []string) error {
	list, err := json.Marshal(owned)
	if err != nil {
		return err
	}
	metadata := map[string]string{"format": "pt", listKey: string(list)}
	w, err := safetensors.NewWriter(file, safetensors.Header{Metadata: metadata, Tensors: s.Tensors})
	if err != nil {
		return err
	}
	for _, t := range w.Tensors {
		if err := s.Write(w, t.Name); err != nil {
			return err
		}
	}
	return w.Close()
}

func create(path string, fill func(*os.File) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Sync(), file.Close())
}

// moveIn renames the staged files into a folder that exists. If only the weights differ, as when a run saves again,
// that is one atomic step. Otherwise the config goes first and comes back last, so that no mix of two saves ever opens.
func (s *Save) moveIn(staging, dir string, p plan) error {
	var moves, retired []string
	for _, name := range p.changed {
		if err := os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777); err != nil {
			return err
		}
		if name != s.Config {
			moves = append(moves, name)
		}
	}
	if len(p.changed) > 0 {
		moves = append(moves, s.Config)
		if exists(filepath.Join(dir, s.Config)) {
			retired = append(retired, s.Config)
		}
	}
	if err := s.replaceWeights(staging, dir, append(retired, p.stale...)); err != nil {
		return err
	}
	for _, name := range moves {
		if err := os.Rename(filepath.Join(staging, name), filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("the new weights are in place, but the folder opens only after another save: %w", err)
		}
	}
	return nil
}

// replaceWeights moves the retired files out of the folder, and the new weights in. If it fails, it puts those files back.
func (s *Save) replaceWeights(staging, dir string, retired []string) (err error) {
	for i, name := range retired {
		path, aside := filepath.Join(dir, name), filepath.Join(staging, fmt.Sprint(".retired-", i))
		if err := os.Rename(path, aside); err != nil {
			return err
		}
		defer func() {
			if err != nil {
				err = errors.Join(err, os.Rename(aside, path))
			}
		}()
	}
	return os.Rename(filepath.Join(staging, s.Weights), filepath.Join(dir, s.Weights))
}

// syncFolder makes a folder's entries survive a power cut, on the systems that can.
func syncFolder(dir string) {
	if folder, err := os.Open(dir); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
}
