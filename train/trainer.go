package train

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync/atomic"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/store"
)

var (
	// ErrDone is what RunEpoch returns once Epochs or MaxSteps is reached.
	ErrDone = errors.New("all epochs have run")

	// ErrStop is for an Observer to return. Fit then saves, and returns nil.
	ErrStop = errors.New("stop training")
)

// Trainer runs the training that a [Config] describes. It is for one goroutine
// at a time, and none of its own outlives a call.
//
// It is a state.Part that covers all parameters, frozen ones too, the
// optimizer, the open window, the position in the data, and the running means
// and counts. A resumed run has the same bits and the same summaries, on any
// number of Devices.
type Trainer[A grad.Float, B any] struct {
	cfg        Config[A, B]
	params     *grad.Params[A] // the whole set, of which the optimizer may have a view
	acc        *grad.Accumulator[A]
	rank, size int
	progress[A]

	// What follows is not saved.
	validBatch int   // a validation that was cut short goes on from here,
	valid      tally // with these means
	folder     folder
	begun      bool // it has run or been loaded, so Fit must not resume
	shared     bool // the job's processes have had the same state since the last load
	busy       atomic.Bool
	restoring  bool // a load during a call is the Trainer's own
}

// New checks cfg and returns a Trainer at the start of the run. It reads no
// file and does not communicate.
func New[A grad.Float, B any](cfg Config[A, B]) (*Trainer[A, B], error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Devices = slices.Clone(cfg.Devices)
	cfg.Observers = slices.Clone(cfg.Observers)
	cfg.Checkpoints.Extra = slices.Clone(cfg.Checkpoints.Extra)
	if a := &cfg.Accumulation; a.Steps == 0 && a.Ramp == nil && a.Target == 0 {
		a.Steps = 1
	}
	trained := cfg.Optimizer.Params()
	acc, err := grad.NewAccumulator(trained, cfg.Accumulation)
	if err != nil {
		return nil, fmt.Errorf("train: Accumulation: %w", err)
	}
	t := &Trainer[A, B]{cfg: cfg, params: (*grad.Params[A])((*store.Params[A])(trained).Whole()), acc: acc, size: 1}
	if cfg.Collective != nil {
		t.rank, t.size = cfg.Collective.Rank(), cfg.Collective.Size()
	}
	t.epoch, t.bestLoss, t.cursors = cfg.StartEpoch, math.Inf(1), make([]cursor, t.size)
	return t, nil
}

// RunEpoch trains to the end of the current epoch, steps on its last short
// window, and validates. It ignores Checkpoints and Patience. After the last
// epoch it returns [ErrDone].
//
// When ctx ends, or a model, loader, schedule, optimizer or observer fails, it
// returns that error. Nothing is lost: the next call goes on where this one
// stopped, and repeats no event. If an observer fails on EpochDone, the Summary
// is valid too. A panic in a model or loader is raised on the caller's goroutine.
func (t *Trainer[A, B]) RunEpoch(ctx context.Context) (summary Summary, err error) {
	err = t.call(ctx, false, func(r *run[A, B]) error {
		if t.done() {
			return ErrDone
		}
		finished, err := r.runEpoch()
		if finished != nil {
			summary = *finished
		}
		return err
	})
	return summary, err
}

// Fit runs the remaining epochs as RunEpoch does, with Checkpoints and
// Patience. It returns the summaries of the epochs that this call finished,
// even with an error. When nothing remains it returns none, and no error.
//
// When ctx ends, Fit saves and returns ctx.Err(). If that save fails, the error
// is the save's instead.
func (t *Trainer[A, B]) Fit(ctx context.Context) (summaries []Summary, err error) {
	err = t.call(ctx, true, func(r *run[A, B]) error {
		for !t.done() && !t.outOfPatience() {
			finished, err := r.runEpoch()
			if finished != nil {
				summaries = append(summaries, *finished)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if errors.Is(err, ErrStop) {
		err = nil
	}
	return summaries, err
}

// Position says how far the run has come.
func (t *Trainer[A, B]) Position() Position {
	if t == nil {
		return Position{}
	}
	return Position{Epoch: t.epoch, Batch: int(t.cursor.Batch), Step: t.step}
}

func (t *Trainer[A, B]) done() bool {
	return t.cfg.Epochs > 0 && t.epoch >= t.cfg.Epochs || t.phase == between && t.outOfSteps()
}

func (t *Trainer[A, B]) outOfSteps() bool { return t.cfg.MaxSteps > 0 && t.step >= t.cfg.MaxSteps }

func (t *Trainer[A, B]) outOfPatience() bool {
	return t.cfg.Patience > 0 && t.staleEpochs >= t.cfg.Patience
}

func (t *Trainer[A, B]) usable() error {
	if t == nil || t.acc == nil {
		return configError("the Trainer was not made by train.New")
	}
	return nil
}
