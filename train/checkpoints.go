package train

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/state"
)

// Checkpoints tells Fit where and when to save. With Dir set, it saves after
// each epoch, when its context ends and on [ErrStop], each time to a new
// checkpoint-NNNNNNNN.safetensors. It also keeps the weights that had the
// lowest validation loss as best.safetensors.
//
// The Fit of a Trainer that has neither run nor been loaded first resumes from
// the newest sound file in Dir. A damaged one is a Damaged event, and is passed
// over. If all are damaged, or the newest sound one does not fit, Fit fails
// rather than start afresh.
//
// In a job only rank 0 uses Dir, Every and Keep. The others get its state,
// that of Extra included, through the Collective.
type Checkpoints struct {
	_     [0]func()
	Dir   string       // created if need be; one run to a folder
	Every int          // also save every this many optimizer steps
	Keep  int          // how many of the newest files to keep; 0 keeps all
	Extra []state.Part // your own state, saved and restored with the rest

	// Resize, if set, gets the stored shape of each parameter before Fit loads
	// a file that it has found sound. A program whose tables grow during
	// training calls grad.Params.Rebind here. The load fills the new rows.
	Resize func(shapes map[string][]int) error
}

func (c *Checkpoints) check() error {
	if c.Every < 0 || c.Keep < 0 {
		return configError("Checkpoints.Every and Keep must not be negative, got %d and %d", c.Every, c.Keep)
	}
	if i := slices.IndexFunc(c.Extra, func(p state.Part) bool { return check.Nil(p) }); i >= 0 {
		return configError("Checkpoints.Extra[%d] is nil", i)
	}
	return nil
}

// folder is what the Trainer knows of Checkpoints.Dir.
type folder struct {
	stale   bool            // the state has moved on from the newest file
	due     bool            // Every or the end of an epoch has asked for a save
	best    bool            // the weights are the best so far, and not yet written
	resumed string          // the file that was loaded, until Resumed is out
	damaged map[string]bool // files that have had their Damaged event
}

const (
	fileFormat = "checkpoint-%08d.safetensors"
	bestFile   = "best.safetensors"
)

// file is a checkpoint in the folder. Files are ordered by number rather than
// by time or position: a copy changes times, and a run can be taken back.
type file struct {
	number int64
	path   string
}

// list returns the checkpoints in dir, newest first.
func list(dir string) (files []file, err error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, fmt.Errorf("train: Checkpoints.Dir: %w", err)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("train: Checkpoints.Dir: %w", err)
	}
	for _, entry := range entries {
		var n int64
		if _, err := fmt.Sscanf(entry.Name(), "checkpoint-%d", &n); err == nil && entry.Name() == fmt.Sprintf(fileFormat, n) {
			files = append(files, file{n, filepath.Join(dir, entry.Name())})
		}
	}
	slices.SortFunc(files, func(a, b file) int { return cmp.Compare(b.number, a.number) })
	return files, nil
}

func (r *run[A, B]) ownsFolder() bool { return r.fit && r.rank == 0 && r.cfg.Checkpoints.Dir != "" }

func (r *run[A, B]) parts() []state.Part {
	return append([]state.Part{r.Trainer}, r.cfg.Checkpoints.Extra...)
}

// resume loads the newest sound file into a new Trainer, if there are any files.
func (r *run[A, B]) resume() error {
	if !r.ownsFolder() || r.begun {
		return nil
	}
	files, err := list(r.cfg.Checkpoints.Dir)
	if err != nil || len(files) == 0 {
		return err
	}
	var newest error
	for _, f := range files {
		err := r.load(f.path)
		if err == nil {
			r.folder.stale, r.folder.resumed = false, f.path
			delete(r.folder.damaged, f.path) // it may have been mended since
			return nil
		}
		if !errors.Is(err, checkpoint.ErrCorrupt) {
			return fmt.Errorf("train: resuming: %w", err)
		}
		newest = cmp.Or(newest, err)
		if r.folder.damaged[f.path] {
			continue
		}
		if r.folder.damaged == nil {
			r.folder.damaged = map[string]bool{}
		}
		r.folder.damaged[f.path] = true
		if err := r.emit(&Event{Kind: Damaged, Err: err, Path: f.path}); err != nil {
			return err
		}
	}
	return fmt.Errorf("train: no checkpoint in %s is sound; remove them to start afresh: %w", r.cfg.Checkpoints.Dir, newest)
}

func (r *run[A, B]) load(path string) error {
	if r.cfg.Checkpoints.Resize != nil {
		shapes, err := checkpoint.Shapes(path)
		if err != nil {
			return err
		}
		if err := r.resize(shapes); err != nil {
			return err
		}
	}
	return r.restore(func() error { return checkpoint.Load(path, r.parts()...) })
}

// resize hands those of shapes that are parameters' to the Resize hook.
func (r *run[A, B]) resize(shapes map[string][]int) error {
	maps.DeleteFunc(shapes, func(name string, _ []int) bool {
		_, isParam := r.params.Lookup(name)
		return !isParam
	})
	for p := range r.params.All() {
		if len(shapes[p.Name()]) != len(p.Shape()) {
			return nil // the hook may rely on every rank, and the load will say what does not fit
		}
	}
	if err := r.cfg.Checkpoints.Resize(shapes); err != nil {
		return fmt.Errorf("in Checkpoints.Resize: %w", err)
	}
	return nil
}

// restore lets load into the Trainer although it is running.
func (r *run[A, B]) restore(load func() error) error {
	r.restoring = true
	defer func() { r.restoring = false }()
	return load()
}

func (r *run[A, B]) saveIfDue() error {
	if !r.folder.due || !r.ownsFolder() {
		return nil
	}
	return r.save()
}

// saveOnHalt saves if err, which ends a Fit, was an interruption or ErrStop on
// any process. A failure to save replaces the interruption, so that a program
// cannot take the one for the other.
func (r *run[A, B]) saveOnHalt(err error) error {
	var saving error
	if (r.job.halted || r.job.halts(err)) && r.folder.stale && r.ownsFolder() {
		saving = r.save()
	}
	switch saving = r.job.meet(saving); {
	case saving == nil || errors.Is(saving, ErrStop):
		return err
	case interrupted(err):
		return saving
	default:
		return graver(err, saving)
	}
}

func (r *run[A, B]) save() error {
	c := &r.cfg.Checkpoints
	files, err := list(c.Dir)
	if err != nil {
		return err
	}
	// The best weights go first: a crash in between then repeats the epoch,
	// where the other order would leave them unwritten for good.
	if r.folder.best {
		if err := checkpoint.Save(filepath.Join(c.Dir, bestFile), r.params); err != nil {
			return fmt.Errorf("train: saving the best weights: %w", err)
		}
		r.folder.best = false
	}
	number := int64(1)
	if len(files) > 0 {
		number = files[0].number + 1
	}
	path := filepath.Join(c.Dir, fmt.Sprintf(fileFormat, number))
	if err := checkpoint.Save(path, r.parts()...); err != nil {
		return fmt.Errorf("train: saving: %w", err)
	}
	r.folder.stale, r.folder.due = false, false
	delete(r.folder.damaged, path)
	return graver(r.prune(files), r.emit(&Event{Kind: Saved, Path: path}))
}

// prune applies Keep to the files that are older than the one just saved. A
// file known to be damaged must not take the place of a sound one.
func (r *run[A, B]) prune(older []file) error {
	if r.cfg.Checkpoints.Keep == 0 {
		return nil
	}
	kept := 1
	for _, f := range older {
		if kept < r.cfg.Checkpoints.Keep && !r.folder.damaged[f.path] {
			kept++
		} else if err := os.Remove(f.path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("train: removing an old checkpoint: %w", err)
		}
	}
	return nil
}
