package train

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/layout"
	"github.com/gradfold/gradfold/train/internal/pipeline"
)

// method is one of the Trainer's methods that run models.
type method string

const (
	fit      method = "Fit"
	runEpoch method = "RunEpoch"
	evaluate method = "Evaluate"
)

// What a Trainer is doing.
const (
	idle int32 = iota
	running
	observing // an Observer has an event, and may call Evaluate
)

// call is what lasts for one call of a method. The loop hands it to its parts.
//
// Work that can fail on one process alone is followed by a barrier, and whatever
// decides which barrier comes next is the same on all processes.
type call struct {
	ctx    context.Context
	method method
	job    *job.Job
	peers  peers

	training, validation *pipeline.Pipeline // the passes that are under way
	stepping             bool               // the optimizer is in a step, which a panic would leave half done

	cfg      *settings
	position func() Position
	activity *atomic.Int32
}

// enter runs body as a call of m, unless another call is running.
func (l *loop) enter(ctx context.Context, m method, body func(*call) error) error {
	switch {
	case l == nil:
		return errNotMade
	case ctx == nil:
		return configError("the context is nil")
	case l.activity.CompareAndSwap(idle, running):
		defer l.activity.Store(idle)
	case m == evaluate && l.activity.CompareAndSwap(observing, running):
		defer l.activity.Store(observing)
	default:
		return configError("the Trainer is already running")
	}
	c := &call{ctx: ctx, method: m, job: job.New(ctx, l.cfg.Collective), cfg: l.cfg, position: l.stepper.position, activity: &l.activity}
	// These close last, so that a loader which is slow to give up does not delay a save.
	defer closePass(&c.training)
	defer closePass(&c.validation)
	if m != evaluate {
		defer l.saver.close()
	}
	returned := false
	defer func() {
		if returned {
			return
		}
		c.job.ReportPanic()
		if m == fit && c.job.Alone() && !c.stepping {
			closePass(&c.training)
			_ = l.saver.saveAtEnd(c, false, true) // The panic matters more than a failure to save.
		}
	}()
	err := body(c)
	returned = true
	return err
}

var errNotMade = configError("the Trainer was not made by train.New")

func closePass(pass **pipeline.Pipeline) {
	(*pass).Close()
	*pass = nil
}

// emit gives the observers an event during which no device is running.
func (c *call) emit(e *Event) error {
	if c.job.Alone() && len(c.cfg.Observers) > 0 {
		c.activity.Store(observing)
		defer c.activity.Store(running)
	}
	return c.notify(e)
}

// notify gives e to every observer, whichever of them fail.
func (c *call) notify(e *Event) (err error) {
	for _, observe := range c.cfg.Observers {
		e.Position, e.Batches, e.Epochs, e.MaxSteps = c.position(), c.peers.train[c.cfg.rank].Len, c.cfg.Epochs, c.cfg.MaxSteps
		err = job.Worse(err, observe(*e))
	}
	return err
}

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
	if err := c.job.Compare(grad.ErrConfig, append(l.cfg.terms(), "called "+string(c.method))); err != nil {
		return err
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
	// Shards that do not fit are a mistake in the settings, and also data that does not
	// fit, as when a checkpoint meets another batch size. So both errors match.
	for i, cause := range []error{layout.CheckShards(trains), layout.CheckShards(valids)} {
		if cause != nil {
			return configError("the shards of the %s data do not fit together: %w%.0w", []string{"training", "validation"}[i], cause, checkpoint.ErrMismatch)
		}
	}
	return nil
}

// shareState gives every process the run of rank 0, at the start of a job and after
// any of them was loaded.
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
	if err := l.saver.share(c, all[0].Resumed); err != nil {
		return err
	}
	if l.origin == loaded { // A fresh rank 0 stays so, since its Fit may still resume.
		l.origin = synchronized
	}
	return nil
}
