package train

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/layout"
)

// This file is what the processes of a job settle at the start of a call.

// peers is what may differ from one process to the next.
type peers struct {
	train                []layout.Layout // by rank
	valid                string          // the layouts, as text
	anyValid, anyPerRank bool
	scored               bool // rank 0 has a Score
}

// meet sets c.peers. It fails if err is set on any process, if they do not make the
// same call with the same settings, or if their loaders are known to repeat or drop
// batches. Either dataset may be nil.
func (l *loop) meet(c *call, train, valid *dataset, err error) error {
	if !c.job.Alone() {
		if err := c.job.Compare(grad.ErrConfig, append(l.cfg.terms(), "called "+string(c.method))); err != nil {
			return err
		}
	}
	type peer struct {
		Train, Valid         *layout.Layout
		HasPerRank, HasScore bool
	}
	describe := func(data *dataset) *layout.Layout {
		if data == nil || err != nil {
			return nil
		}
		return new(layoutOf(data.loader))
	}
	all, err := job.GatherValues(c.job, err, peer{describe(train), describe(valid), len(l.cfg.Checkpoints.PerRank) > 0, l.cfg.Score != nil})
	var trains, valids []*layout.Layout
	p := &c.peers
	for rank, other := range all {
		p.scored = all[0].HasScore
		if other.HasScore && !p.scored {
			return configError("rank %d has a Score, and only that of rank 0 is called", rank)
		}
		trains, valids = append(trains, other.Train), append(valids, other.Valid)
		if other.Train != nil {
			p.train = append(p.train, *other.Train)
		}
		p.anyValid, p.anyPerRank = p.anyValid || other.Valid != nil, p.anyPerRank || other.HasPerRank
	}
	p.valid = fmt.Sprint(valids)
	if err != nil || c.job.Alone() {
		return err
	}
	return cmp.Or(shardError("training", layout.CheckShards(trains)), shardError("validation", layout.CheckShards(valids)))
}

// shardError is a mistake in the settings, and also data that does not fit, as
// when a checkpoint meets another batch size. It matches both errors.
func shardError(data string, cause error) error {
	if cause == nil {
		return nil
	}
	return configError("the shards of the %s data do not fit together: %w%.0w", data, cause, checkpoint.ErrMismatch)
}

// shareState gives every process the state of rank 0, at the start of a job and
// after any of them was loaded.
func (l *loop) shareState(c *call) error {
	if c.job.Alone() {
		return nil
	}
	type report struct {
		Synchronized bool
		Resumed      string
	}
	all, err := job.GatherValues(c.job, nil, report{l.origin == synchronized, l.saver.resumed})
	if err != nil || !slices.ContainsFunc(all, func(r report) bool { return !r.Synchronized }) {
		return err
	}
	if err := l.saver.share(c, all[0].Resumed, func(err error) error { return l.compareParams(c, err) }); err != nil {
		return err
	}
	if l.origin == loaded { // A fresh rank 0 stays so, since its Fit may still resume.
		l.origin = synchronized
	}
	return nil
}

// compareParams is a barrier that also fails unless all processes have the same parameters.
func (l *loop) compareParams(c *call, err error) error {
	if err := c.job.Barrier(err); err != nil {
		return err
	}
	terms := []string{fmt.Sprintf("float%d parameters", 8*l.weights.elementSize)}
	for _, p := range l.weights.trained.Whole().All() {
		role := "frozen"
		if l.weights.isTrained(p.Name()) {
			role = "trained"
		}
		terms = append(terms, fmt.Sprintf("the %s parameter %q of shape %v", role, p.Name(), p.Shape()))
	}
	return c.job.Compare(grad.ErrParam, terms)
}
