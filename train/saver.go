package train

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/folder"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

// saver resumes from Checkpoints.Dir and saves to it. It does so in Fit only,
// and in a job on rank 0, to which the others send their PerRank.
type saver struct {
	cfg     *settings
	weights *weights
	run     state.Part   // the Trainer
	place   func() place // of a checkpoint that is saved now
	folder  *folder.Folder
	standing

	opened   bool // this call has the folder open
	writable bool // and start has found it fit for saving
	failed   bool // a write of this call has failed
}

// standing is how the run stands to its folder. A load resets it.
type standing struct {
	unsaved       unsaved
	savedAt       place         // of the last save or load
	savedWhen     time.Time     // of the last save, or when the run began or resumed
	newest        string        // the checkpoint that Fit has saved or resumed from last
	loadedByHand  bool          // the program has loaded the run, and Fit has not saved since
	candidate     folder.Scores // what the weights have just scored, until the folder has seen it
	candidateData folder.Data

	resumed    string       // a checkpoint that Fit has loaded, until the Resumed event is out
	otherRanks []state.Part // on rank 0, the PerRank of the others from that file

	perRankAtWindowStart *snapshot.Snapshot // in a job, while a window is open
}

// unsaved says how much the newest checkpoint lacks.
type unsaved int

const (
	nothing unsaved = iota
	changes         // a stop must save
	due             // Every, Interval or the end of an epoch has asked for a save
)

// The loop calls the next five methods, windowOpened and windowClosed to say what has happened.

func (s *saver) loaded() {
	s.standing = standing{unsaved: changes, savedAt: s.place(), loadedByHand: true}
}
func (s *saver) changed()     { s.unsaved = max(s.unsaved, changes) }
func (s *saver) epochClosed() { s.unsaved = due }

func (s *saver) stepped(step int) {
	s.candidate = nil
	c := &s.cfg.Checkpoints
	if c.Every > 0 && step%c.Every == 0 || c.Interval > 0 && time.Since(s.savedWhen) >= c.Interval {
		s.unsaved = due
	}
}

func (s *saver) scored(scores folder.Scores, data folder.Data) {
	s.changed()
	if !math.IsInf(s.cfg.Monitor.cost(scores), 0) {
		s.candidate, s.candidateData = scores, data
	}
}

func (s *saver) close() {
	s.folder.Close()
	s.opened, s.writable, s.failed = false, false, false
}

// parts is all that a checkpoint holds.
func (s *saver) parts(otherRanks []state.Part) []state.Part {
	return slices.Concat([]state.Part{s.run}, s.cfg.Checkpoints.Extra, []state.Part{partFunc(s.describePerRank)}, otherRanks)
}

// start makes sure that saving will work before any training depends on it, reports
// a resumption, and writes what an earlier call has left unwritten. It ends with a barrier.
func (s *saver) start(c *call, finished bool) (err error) {
	// A finished run can still be loaded from a folder that is read-only.
	if s.opened && (!finished || s.unsaved == due || s.candidate != nil) {
		err = wrap("Checkpoints.Dir", s.folder.CheckWritable())
		s.writable = err == nil
	}
	if err == nil {
		_, err = s.offerBest()
	}
	s.savedWhen = cmp.Or(s.savedWhen, time.Now())
	if err := c.job.Barrier(err); err != nil {
		return err
	}
	if path := s.resumed; path != "" {
		s.resumed, s.otherRanks = "", nil
		err = c.emit(&Event{Kind: Resumed, Path: path})
	}
	return c.job.Barrier(job.Worse(err, s.saveIfDue(c)))
}

// offerBest writes the best file if the latest validation has beaten it, and then
// returns its path.
//
// This must succeed before the next checkpoint is saved. A crash in between then
// repeats the validation, where the other order would lose the model for good.
func (s *saver) offerBest() (path string, err error) {
	if !s.writable || s.candidate == nil {
		return "", nil
	}
	m, w := s.cfg.Monitor, s.weights
	path, err = s.folder.OfferBest(folder.Candidate{
		Scores: s.candidate,
		Data:   s.candidateData,
		Params: w.names(func(string) bool { return true }),
		Beats:  func(other folder.Scores) bool { return m.improves(m.cost(s.candidate), m.cost(other)) },
		WithParts: func(save func(...state.Part) error) error {
			if err := w.checkFinite(s.place().step, true); err != nil {
				return err
			}
			parts := slices.Concat([]state.Part{w.trained.Whole()}, s.cfg.Checkpoints.Extra, s.cfg.Checkpoints.PerRank)
			return wrap("saving the best weights", w.withAverage(func() error { return save(parts...) }))
		},
	})
	s.failed = err != nil
	if err == nil {
		s.candidate = nil
	}
	return path, err
}

// All processes must call saveIfDue, saveAtEnd and saveIf together, and then a barrier.

func (s *saver) saveIfDue(c *call) error { return s.saveIf(c, s.unsaved == due, true) }

// saveAtEnd is for a call that is stopping or has failed. A run that fails at its
// first batch leaves no file, which would bind the mended program.
func (s *saver) saveAtEnd(c *call, stopping, prune bool) error {
	if c.job.Broken() && c.peers.anyPerRank { // That of the others cannot be had.
		return nil
	}
	return s.saveIf(c, stopping && s.unsaved != nothing || !s.failed && s.place() != s.savedAt, prune)
}

// saveIf saves if rank 0 wants to.
func (s *saver) saveIf(c *call, wanted, prune bool) (err error) {
	wanted = wanted && s.writable
	var others []state.Part
	if c.peers.anyPerRank && c.method == fit && !c.job.Alone() {
		others, err = s.gatherPerRank(c, wanted)
	}
	if err != nil || !wanted {
		return err
	}
	if _, err := s.offerBest(); err != nil {
		return err
	}
	s.failed = true // until the file is in place
	if err := s.weights.checkFinite(s.place().step, false); err != nil {
		return err
	}
	path, err := s.folder.Save(s.parts(others)...)
	if err != nil {
		return fmt.Errorf("train: saving: %w", err)
	}
	s.unsaved, s.savedAt, s.newest, s.loadedByHand, s.failed = nothing, s.place(), path, false, false
	s.savedWhen = time.Now()
	if prune {
		err = wrap("removing an old checkpoint", s.folder.Prune())
	}
	return job.Worse(err, c.emit(&Event{Kind: Saved, Path: path}))
}

// A checkpoint holds each process's Checkpoints.PerRank under this prefix and its rank.
const rankPrefix = "gradfold.rank."

// describePerRank names this process's PerRank, under its prefix.
func (s *saver) describePerRank(r *state.Registry) {
	if s.perRankAtWindowStart != nil && !r.Loading() {
		s.perRankAtWindowStart.State(r)
		return
	}
	for _, part := range s.cfg.Checkpoints.PerRank {
		state.Prefix(rankPrefix+strconv.Itoa(s.cfg.rank), part).State(r)
	}
}

// windowOpened copies PerRank in a job. A checkpoint leaves out such a window while
// it is open, so it must not hold its effects.
func (s *saver) windowOpened() error {
	s.changed()
	if s.cfg.size == 1 || len(s.cfg.Checkpoints.PerRank) == 0 || s.perRankAtWindowStart != nil {
		return nil
	}
	copied, err := snapshot.Take(partFunc(s.describePerRank))
	if err == nil {
		s.perRankAtWindowStart = copied
	}
	return wrap("Checkpoints.PerRank", err)
}

func (s *saver) windowClosed() { s.perRankAtWindowStart = nil }

// gatherPerRank returns, on rank 0, the PerRank of the other processes, if rank 0
// wants to save.
func (s *saver) gatherPerRank(c *call, wanted bool) (others []state.Part, err error) {
	wishes, err := job.GatherValues(c.job, nil, wanted)
	if err != nil || !wishes[0] {
		return nil, err
	}
	mine, err := snapshot.Take(partFunc(s.describePerRank))
	all, err := job.GatherAtRoot(c.job, wrap("saving Checkpoints.PerRank", err), mine)
	for _, other := range all {
		others = append(others, other)
	}
	return others, err
}

// otherRanksIn returns parts that load the other processes' PerRank from a file.
// The load fails if some of that state has no process to go to.
func (s *saver) otherRanksIn(h safetensors.Header) []state.Part {
	ranks := 0
	others := snapshot.Blank(h, func(name string) bool {
		rest, isPerRank := strings.CutPrefix(name, rankPrefix)
		digits, _, _ := strings.Cut(rest, ".")
		rank, err := strconv.Atoi(digits)
		if !isPerRank || err != nil {
			return false
		}
		ranks = max(ranks, rank+1)
		return rank > 0
	})
	return []state.Part{others, partFunc(func(r *state.Registry) {
		if ranks > s.cfg.size {
			r.Fail(fmt.Errorf("it holds the Checkpoints.PerRank of %d processes, and this job has %d", ranks, s.cfg.size))
		}
	})}
}
