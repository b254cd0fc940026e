package train

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train/internal/folder"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

var (
	// ErrDone is what RunEpoch returns once Epochs or MaxSteps is reached.
	ErrDone = errors.New("all epochs have run")

	// ErrStop is for an Observer to return. Fit then saves, and returns nil.
	ErrStop = job.ErrStop
)

// Trainer runs the training that a [Config] describes. It is for one goroutine
// at a time, and none of its own outlives a call.
//
// It is a state.Part that covers all parameters, frozen ones too, the
// optimizer, the open window, the position in the data, and the running means
// and counts. A resumed run has the same bits and the same summaries, on any
// number of Devices.
type Trainer[A grad.Float, B any] struct {
	cfg           Config[A, B]
	params        *grad.Params[A] // the whole set, of which the optimizer may have a view
	acc           *grad.Accumulator[A]
	chosenAverage opt.Averager
	rank, size    int
	activity      atomic.Int32
	folder        *folder.Folder
	progress[A]
	transient
}

// transient is what lasts from one call to the next, but is not saved. A load
// resets it.
type transient struct {
	origin    origin
	saveState saveState
	resumed   resumption

	newest       string // the checkpoint that Fit saved or resumed from last
	savedAt      [3]int // of the last save or load
	loadedByHand bool   // the program has loaded the state, and Fit has not saved since
	fatalSkip    *fatalSkip

	validation    validationPass // one that was interrupted goes on from here
	bestCandidate folder.Scores  // what the weights have just scored, until the folder has seen it

	perRankAtWindowStart *snapshot.Snapshot // in a job, while a window is open
}

// origin says where the Trainer's state has come from.
type origin int

const (
	fresh  origin = iota // it has neither run nor been loaded, so Fit resumes
	loaded               // the other processes of a job may have another state
	inStep               // all processes have the same
)

// New checks cfg and returns a Trainer at the start of the run. It reads no
// file and does not communicate.
func New[A grad.Float, B any](cfg Config[A, B]) (*Trainer[A, B], error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg.Devices = slices.Clone(cfg.Devices)
	cfg.Observers = slices.Clone(cfg.Observers)
	cfg.Checkpoints.Extra = slices.Clone(cfg.Checkpoints.Extra)
	cfg.Checkpoints.NewParams = slices.Clone(cfg.Checkpoints.NewParams)
	cfg.Checkpoints.PerRank = slices.Clone(cfg.Checkpoints.PerRank)
	if a := &cfg.Accumulation; a.Steps == 0 && a.Ramp == nil && a.Target == 0 {
		a.Steps = 1
	}
	average, err := rule.Evaluation(cfg.Optimizer, cfg.Average)
	if err != nil {
		return nil, configError("Average: %w", err)
	}
	chosen := cfg.Average
	cfg.Average = average
	trained := cfg.Optimizer.Params()
	acc, err := grad.NewAccumulator(trained, cfg.Accumulation)
	if err != nil {
		return nil, fmt.Errorf("train: Accumulation: %w", err)
	}
	t := &Trainer[A, B]{cfg: cfg, params: (*grad.Params[A])((*store.Params[A])(trained).Whole()), acc: acc, chosenAverage: chosen, size: 1}
	if cfg.Collective != nil {
		t.rank, t.size = cfg.Collective.Rank(), cfg.Collective.Size()
	}
	t.progress = newProgress[A](cfg.StartEpoch, cfg.StartStep, t.size)
	t.folder, t.savedAt = folder.New(cfg.Checkpoints.Dir, cfg.Checkpoints.Keep), t.position()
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
//
// A step can overflow a weight although its gradient is finite. If a trained
// weight or the optimizer's state is not finite when the call would return, its
// error is grad.ErrNonFinite, and names the tensor.
func (t *Trainer[A, B]) RunEpoch(ctx context.Context) (summary Summary, err error) {
	err = t.loop(ctx, runEpoch, func(r *run[A, B]) error {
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
// is the save's instead. It also saves before it returns any other error, and when
// a model or loader panics. A run that has diverged is never saved: Fit returns
// grad.ErrNonFinite, and leaves the folder as it was. That is also the error of a
// finished run in which no validation had a finite score.
func (t *Trainer[A, B]) Fit(ctx context.Context) (summaries []Summary, err error) {
	err = t.loop(ctx, fit, func(r *run[A, B]) error {
		for !t.finished() {
			finished, err := r.runEpoch()
			if finished != nil {
				summaries = append(summaries, *finished)
			}
			if err != nil {
				return err
			}
		}
		if t.unscored {
			return fmt.Errorf("train: %w: no validation had a finite %s, so the run has no best model", grad.ErrNonFinite, cmp.Or(t.cfg.Monitor.Metric, "loss"))
		}
		return nil
	})
	if errors.Is(err, ErrStop) {
		err = nil
	}
	return summaries, err
}

func (t *Trainer[A, B]) loop(ctx context.Context, m method, body func(*run[A, B]) error) error {
	return t.enter(ctx, m, func(c *call[A, B]) error { return c.runLoop(body) })
}

// Evaluate runs data through the ValidStep of the Devices, as a validation would,
// and returns a Summary with only ValidLoss and ValidMetrics. It uses the weights
// of Config.Average, if that is set. It emits no event, loads no checkpoint, and
// changes nothing but what Config.Prepare does.
//
// In a job all processes call it, each with its share of the data, and the
// Summary covers them all. Outside a job, an Observer may call it too, at any
// event during which no device is running.
func (t *Trainer[A, B]) Evaluate(ctx context.Context, data Loader[B]) (summary Summary, err error) {
	err = t.enter(ctx, evaluate, func(c *call[A, B]) error {
		v := validator[A, B]{call: c}
		defer v.closePass()
		return c.reportingPanics(func() error {
			means, err := v.evaluate(data)
			if err == nil {
				summary.ValidLoss, summary.ValidMetrics = means.Loss.Value(), means.Metrics()
			}
			return err
		})
	})
	return summary, err
}

// Position says how far the run has come.
func (t *Trainer[A, B]) Position() Position {
	if t == nil {
		return Position{}
	}
	return Position{Epoch: t.epoch, Batch: int(t.cursor.Batch) - len(t.unreported), Step: t.step}
}

func (t *Trainer[A, B]) done() bool { return t.progress.done(t.cfg.Epochs, t.ownLimits(), false) }
func (t *Trainer[A, B]) finished() bool {
	return t.progress.done(t.cfg.Epochs, t.ownLimits(), true) || t.outOfPatience() && t.cfg.ValidEvery == 0
}

func (t *Trainer[A, B]) ownLimits() limits { return limits{t.cfg.MaxSteps, t.cfg.Patience} }

// done reports whether the run has reached a limit and has no epoch left to close.
// An epoch that was begun under other limits is a later stage's, and stays open.
func (p *progress[A]) done(epochs int, l limits, patient bool) bool {
	closed := p.phase == betweenEpochs
	return epochs > 0 && p.epoch >= epochs ||
		l.MaxSteps > 0 && p.step >= l.MaxSteps && (closed || p.limits.MaxSteps != l.MaxSteps) ||
		patient && l.Patience > 0 && p.earlyStopping.sinceBest >= l.Patience && (closed || p.limits.Patience != l.Patience)
}

func (t *Trainer[A, B]) isTrained(param string) bool {
	_, ok := t.cfg.Optimizer.Params().Lookup(param)
	return ok
}

func (t *Trainer[A, B]) outOfSteps() bool { return t.cfg.MaxSteps > 0 && t.step >= t.cfg.MaxSteps }

func (t *Trainer[A, B]) outOfPatience() bool {
	return t.cfg.Patience > 0 && t.earlyStopping.sinceBest >= t.cfg.Patience
}

func (t *Trainer[A, B]) usable() error {
	if t == nil || t.acc == nil {
		return configError("the Trainer was not made by train.New")
	}
	return nil
}
