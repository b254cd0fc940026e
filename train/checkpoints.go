package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/finite"
)

// Checkpoints tells Fit where and when to save. With Dir set, it saves after
// each epoch, when its context ends, on [ErrStop] and on an error, each time to a
// new checkpoint-NNNNNNNN.safetensors. It also keeps the parameters, Extra and
// PerRank of the best validation as best.safetensors, which only a better model
// replaces.
//
// Fit first resumes from the newest sound file in Dir, unless you have loaded the
// Trainer yourself or it has already run as far. A file that is damaged, or whose
// trained weights or optimizer state are not finite, is a Damaged event and is
// passed over. If all are damaged, or the newest sound one does not fit, Fit fails
// rather than start afresh.
//
// In a job only rank 0 uses Dir, Every, Keep and Interval. The others get its
// state, that of Extra included, through the Collective.
type Checkpoints struct {
	_     [0]func()
	Dir   string // created if need be, and locked while Fit runs
	Every int    // also save every this many optimizer steps
	Keep  int    // how many of the newest files to keep; 0 keeps all

	// Interval also saves after the first step that ends this long after the last
	// save, or after the run began or resumed.
	Interval time.Duration

	// Extra is your own state, saved and restored with the rest. Wrap a part in
	// state.Optional to add it to a run that is under way.
	Extra []state.Part

	// PerRank is like Extra, but each process of a job gets its own back, as a
	// model's random generator needs. A job saves it as it was when the open
	// window began, because that window's batches are run again on resuming.
	// The best file has that of rank 0.
	PerRank []state.Part

	// NewParams names the parameters that were added to a run that is under way, or
	// their layers: "head" stands for "head.weight" too. If the checkpoint lacks
	// one, it keeps its values and starts with fresh state.
	NewParams []string

	// NewAverage says that the opt.EMA in the Optimizer was added to a run that is
	// under way. If the checkpoint lacks the average, it starts at the next step.
	NewAverage bool

	// Resize, if set, gets the stored shape of each parameter before Fit loads
	// a file that it has found sound. A program whose tables grow during
	// training calls grad.Params.Rebind here. The load fills the new rows.
	Resize func(shapes map[string][]int) error
}

func (c *Checkpoints) check() error {
	if c.Every < 0 || c.Keep < 0 || c.Interval < 0 {
		return configError("Checkpoints.Every, Keep and Interval must not be negative, got %d, %d and %v", c.Every, c.Keep, c.Interval)
	}
	return cmp.Or(checkNoNil("Checkpoints.Extra", c.Extra), checkNoNil("Checkpoints.PerRank", c.PerRank))
}

// isNew reports whether NewParams covers the parameter.
func (c *Checkpoints) isNew(param string) bool {
	return slices.ContainsFunc(c.NewParams, func(name string) bool {
		return strings.HasPrefix(param+".", strings.TrimSuffix(name, ".")+".")
	})
}

// resume locks the folder, and loads its newest sound file, unless the program has
// loaded the run or that has already come as far.
func (s *saver) resume(c *call, fresh bool) error {
	if c.method != fit || s.cfg.rank != 0 || s.cfg.Checkpoints.Dir == "" {
		return nil
	}
	if err := s.folder.Open(); err != nil {
		return wrap("Checkpoints.Dir", err)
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
	trained := finite.Trained{Weights: s.weights.trained, Optimizer: s.weights.optimizer}
	if err := trained.CheckFile(file.Reader); errors.As(err, new(finite.Error)) {
		return fmt.Errorf("loading %q: %w: %w", path, checkpoint.ErrCorrupt, err)
	} else if err != nil {
		return err
	}
	if s.cfg.Checkpoints.Resize != nil {
		shapes, err := checkpoint.Shapes(path)
		if err == nil {
			err = s.resize(shapes)
		}
		if err != nil {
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
func (s *saver) share(c *call, resumed string) error {
	parts := []state.Part{s.run}
	if resumed != "" {
		parts = s.parts(s.otherRanks)
	}
	err := c.job.ShareState(func(shapes map[string][]int) (err error) {
		if resumed != "" && s.cfg.rank != 0 {
			err = s.resize(shapes)
		}
		if err := c.job.Barrier(err); err != nil {
			return err
		}
		return c.job.Compare(grad.ErrParam, s.weights.terms())
	}, parts...)
	if err == nil {
		s.resumed = resumed
	}
	return err
}
