package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/finite"
)

// resume locks the folder, and loads its newest sound file, unless the program has
// loaded the run or that has already come as far.
func (s *saver) resume(c *call, fresh bool) error {
	if c.method != fit || s.cfg.rank != 0 || s.cfg.Checkpoints.Dir == "" {
		return nil
	}
	if err := s.folder.Open(); err != nil {
		return dirError(err)
	}
	s.opened = true
	if s.loadedByHand {
		s.folder.SpareAfter(s.savedAt.step, stepOf)
		return nil
	}
	return s.folder.Resume(func(path string) error {
		if path == s.newest {
			return nil
		}
		if !fresh {
			if step, err := stepOf(path); err != nil || step <= s.place().step {
				return err
			}
		}
		return s.load(c, path)
	}, func(path string, damage error) error {
		return c.emit(&Event{Kind: Damaged, Err: damage, Path: path})
	})
}

// stepOf returns the step at which a checkpoint was saved.
func stepOf(path string) (step int, err error) {
	err = checkpoint.Load(path, partFunc(func(r *state.Registry) { describeCount(r, "step", &step) }))
	return step, err
}

func (s *saver) load(c *call, path string) error {
	file, err := safetensors.Open(path)
	if err != nil {
		return cmp.Or(checkpoint.Load(path), err) // That tells damage from other failures.
	}
	defer file.Close()
	if err := s.weights.updated().CheckFile(file.Reader); errors.As(err, new(finite.Error)) {
		return fmt.Errorf("loading %q: %w: %w", path, checkpoint.ErrCorrupt, err)
	} else if err != nil {
		return err
	}
	if s.cfg.Checkpoints.Resize != nil {
		shapes, err := checkpoint.Shapes(path)
		if err != nil {
			return err
		}
		if err := s.resize(shapes); err != nil {
			return err
		}
	}
	var others []state.Part
	if c.peers.anyPerRank {
		others = s.otherRanksIn(file.Header)
	}
	if err := checkpoint.Load(path, s.parts(others)...); err != nil {
		missing := s.weights.names(func(name string) bool {
			return !s.cfg.Checkpoints.isNew(name) && !slices.ContainsFunc(file.Tensors, func(t safetensors.Tensor) bool { return t.Name == name })
		})
		if len(missing) > 0 && errors.Is(err, checkpoint.ErrMismatch) {
			return fmt.Errorf("%w; if the parameter %q is new, name it or its layer in Checkpoints.NewParams", err, missing[0])
		}
		return err
	}
	s.unsaved, s.resumed, s.otherRanks, s.newest, s.loadedByHand = nothing, path, others, path, false
	return nil
}

// resize hands the parameters' entries in stored to Checkpoints.Resize, if it is set.
func (s *saver) resize(stored map[string][]int) error {
	if s.cfg.Checkpoints.Resize == nil {
		return nil
	}
	shapes := map[string][]int{}
	for _, p := range s.weights.trained.Whole().All() {
		shape, ok := stored[p.Name()]
		if !ok && s.cfg.Checkpoints.isNew(p.Name()) {
			shape = slices.Clone(p.Shape())
		}
		if len(shape) != len(p.Shape()) {
			return nil // The hook may rely on the number of axes, and the load will say what does not fit.
		}
		shapes[p.Name()] = shape
	}
	if err := s.cfg.Checkpoints.Resize(shapes); err != nil {
		return fmt.Errorf("in Checkpoints.Resize: %w", err)
	}
	return nil
}

// share gives every process the run of rank 0, and the checkpoint's other parts if that
// has resumed. A fresh start leaves out Extra and PerRank, which may differ by design.
// compare is a barrier that comes once the tables have their sizes.
func (s *saver) share(c *call, resumed string, compare func(error) error) (err error) {
	parts := []state.Part{s.run}
	if resumed != "" {
		parts = s.parts(s.otherRanks)
	}
	err = c.job.ShareState(func(shapes map[string][]int) error {
		if resumed == "" || s.cfg.rank == 0 {
			return compare(nil)
		}
		return compare(s.resize(shapes))
	}, parts...)
	if err == nil {
		s.resumed = resumed
	}
	return err
}
