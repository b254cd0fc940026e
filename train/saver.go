package train

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/finite"
	"github.com/gradfold/gradfold/train/internal/folder"
	"github.com/gradfold/gradfold/train/internal/job"
)

// saveState says how the Trainer stands to the newest checkpoint.
type saveState int

const (
	saved   saveState = iota // there is nothing to save
	changed                  // a stop must save
	due                      // Every or the end of an epoch has asked for a save
)

func (t *Trainer[A, B]) markChanged() { t.saveState = max(t.saveState, changed) }

// resumption is a checkpoint that Fit has loaded, until all processes have their
// state from it and the Resumed event is out.
type resumption struct {
	path       string
	otherRanks []state.Part // on rank 0, the PerRank of the others
}

// saver resumes from Checkpoints.Dir and saves to it. It does so in Fit only,
// and in a job on rank 0, to which the others send their PerRank.
type saver[A grad.Float, B any] struct {
	*call[A, B]
	anyPerRank bool // some process has PerRank parts
	locked     bool // this call has the folder open
	writable   bool // and prepare has found it fit for saving
	failed     bool // a write has failed
	keepAll    bool // a save prunes nothing
}

// hasNewWork reports whether a call that has failed should save. A run that fails
// at its first batch leaves no file that would bind the mended program.
func (s *saver[A, B]) hasNewWork() bool {
	p := s.storedProgress()
	return !s.failed && p.position() != s.savedAt
}

// checkpointParts is all that a checkpoint holds.
func (t *Trainer[A, B]) checkpointParts(otherRanks ...state.Part) []state.Part {
	return slices.Concat([]state.Part{t.ownState()}, t.cfg.Checkpoints.Extra, []state.Part{t.perRankState()}, otherRanks)
}

// openAndResume locks the folder, and loads its newest sound file, unless the
// program has loaded the Trainer or that has already come as far.
func (s *saver[A, B]) openAndResume() error {
	if s.method != fit || s.rank != 0 || s.cfg.Checkpoints.Dir == "" {
		return nil
	}
	s.locked = true
	if err := s.folder.Open(); err != nil {
		return dirError(err)
	}
	if s.loadedByHand {
		s.folder.SpareAfter(s.savedAt[2], stepOf)
		return nil
	}
	return s.folder.Resume(s.load, func(path string, damage error) error {
		return s.emit(&Event{Kind: Damaged, Err: damage, Path: path})
	})
}

// stepOf returns the step at which a checkpoint was saved.
func stepOf(path string) (step int, err error) {
	err = checkpoint.Load(path, partFunc(func(r *state.Registry) { describeCount(r, "step", &step) }))
	return step, err
}

func dirError(err error) error { return fmt.Errorf("train: Checkpoints.Dir: %w", err) }

func (s *saver[A, B]) close() {
	if s.locked {
		s.folder.Close()
	}
}

func (s *saver[A, B]) load(path string) error {
	if s.origin != fresh {
		if path == s.newest {
			return nil
		}
		if step, err := stepOf(path); err != nil || step <= s.step {
			return err
		}
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return cmp.Or(checkpoint.Load(path), err) // which tells damage from other failures
	}
	defer file.Close()
	// The first release saved diverged runs too.
	if err := s.trained().CheckFile(file.Reader); errors.As(err, new(finite.Error)) {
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
	others := s.otherRanksIn(file.Header)
	if err := checkpoint.Load(path, s.checkpointParts(others...)...); err != nil {
		for p := range s.params.All() {
			stored := slices.ContainsFunc(file.Tensors, func(t safetensors.Tensor) bool { return t.Name == p.Name() })
			if !stored && !s.cfg.Checkpoints.isNew(p.Name()) && errors.Is(err, checkpoint.ErrMismatch) {
				return fmt.Errorf("%w; if the parameter %q is new, name it or its layer in Checkpoints.NewParams", err, p.Name())
			}
		}
		return err
	}
	s.saveState, s.resumed, s.newest, s.loadedByHand = saved, resumption{path, others}, path, false
	return nil
}

// prepare makes sure that saving will work, before any training depends on it.
// A finished run can still be loaded from a folder that is read-only.
func (s *saver[A, B]) prepare() error {
	if !s.locked || s.finished() && s.saveState != due && s.bestCandidate == nil {
		return nil
	}
	if err := s.folder.CheckWritable(); err != nil {
		return dirError(err)
	}
	s.writable = true
	return s.offerBest()
}

// offerBest writes the best file if the latest validation has beaten it.
//
// This must succeed before the next checkpoint is saved. A crash in between then
// repeats the validation, where the other order would lose the model for good.
func (s *saver[A, B]) offerBest() error {
	if !s.writable || s.bestCandidate == nil {
		return nil
	}
	m, c := s.cfg.Monitor, &s.cfg.Checkpoints
	better := func(than folder.Scores) bool { return m.improves(m.cost(s.bestCandidate), m.cost(than)) }
	var names []string
	for p := range s.params.All() {
		names = append(names, p.Name())
	}
	_, err := s.folder.OfferBest(folder.Candidate{Scores: s.bestCandidate, Params: names, Beats: better, WithParts: func(save func(...state.Part) error) error {
		var within func(func() error) error
		if s.cfg.Average != nil {
			within = s.withAverage
		}
		if err := s.checkFinite(within); err != nil {
			return err
		}
		if err := s.withAverage(func() error { return save(slices.Concat([]state.Part{s.params}, c.Extra, c.PerRank)...) }); err != nil {
			return fmt.Errorf("train: saving the best weights: %w", err)
		}
		return nil
	}})
	s.failed = err != nil
	if err == nil {
		s.bestCandidate = nil
	}
	return err
}

func (s *saver[A, B]) saveIfDue() error {
	if s.saveState != due && !s.anyPerRank {
		return nil
	}
	return s.saveIf(s.saveState == due)
}

// saveIf saves if rank 0 wants to. All processes must call it, and then a barrier.
func (s *saver[A, B]) saveIf(wanted bool) (err error) {
	wanted = wanted && s.writable
	var others []state.Part
	if s.anyPerRank && s.method == fit {
		if others, err = s.gatherPerRank(wanted); err != nil {
			return err
		}
	}
	if !wanted {
		return nil
	}
	if err := s.offerBest(); err != nil {
		return err
	}
	s.failed = true // until the file is in place
	if err := s.checkFinite(nil); err != nil {
		return err
	}
	path, err := s.folder.Save(s.checkpointParts(others...)...)
	if err != nil {
		return fmt.Errorf("train: saving: %w", err)
	}
	p := s.storedProgress()
	s.saveState, s.savedAt, s.newest, s.loadedByHand, s.failed = saved, p.position(), path, false, false
	if !s.keepAll {
		err = s.folder.Prune()
	}
	if err != nil {
		err = fmt.Errorf("train: removing an old checkpoint: %w", err)
	}
	return job.Worse(err, s.emit(&Event{Kind: Saved, Path: path}))
}
