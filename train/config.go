package train

import (
	"context"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
)

// Config describes a run with element type A and batch type B. It needs Forward
// or Devices, Optimizer, Schedule, Train, and Epochs or MaxSteps. Elsewhere zero
// means off.
type Config[A grad.Float, B any] struct {
	_ [0]func()

	// Forward computes one micro-batch's loss, for training and for validation. It
	// may run on several goroutines at once, each with its own tape, so it must not
	// write to anything that they share. The tapes train the Optimizer's Params, and
	// what it reports with Tape.Metric joins the summaries. A batch may be run more
	// than once. Do not keep a Value or its Data beyond the call.
	Forward func(t *nn.Tape[A], batch B) nn.Loss[A]

	// Replicas is the most calls of Forward at once, and never changes the result.
	// With 0 the Trainer chooses: small micro-batches run side by side, and a large
	// one has all cores to itself, so that more cores do not multiply its memory.
	Replicas int

	// Seed decides the dropout in Forward, together with the epoch, the micro-batch's
	// number and the rank. So a run that is resumed draws the same masks.
	Seed uint64

	// Devices take the place of Forward for a model with its own backward pass.
	// They are replicas of the model that run side by side. Their results
	// are added in data order, so their number never changes the outcome. They
	// share one window: a window of 4 micro-batches keeps at most 4 busy. A
	// model with scratch memory must not be listed twice.
	Devices []Model[A, B]

	// Optimizer also says what is trained: its Params.
	Optimizer opt.Optimizer[A]

	// Schedule gives the learning rate, and advances once per optimizer step.
	Schedule opt.Schedule

	// Plateau, if set, lowers the Schedule's rates when the Monitor's value stops
	// improving. The Trainer gives it each validation and saves it, so it does not
	// belong in Checkpoints.Extra. Its Maximize must be the Monitor's.
	Plateau *opt.Plateau

	// Accumulation counts the micro-batches of all replicas together. With no
	// Steps, Ramp or Target, Steps is 1.
	Accumulation grad.Config

	// Train is the data. Valid, if set, is evaluated after each epoch.
	Train, Valid Loader[B]

	// Score is for what is no mean over batches, such as AUC or recall at 10. Each
	// validation calls it once, while the parameters hold the weights that are
	// validated, and its results join the validation's metrics. Without Valid it is
	// the whole validation, and Monitor must name a metric. In a job, rank 0 calls it
	// and all processes get its results.
	Score func(ctx context.Context) (map[string]float64, error)

	// ValidEvery validates after every so many optimizer steps and when the run
	// ends, and not after epochs. Each validation is then a ValidDone event.
	ValidEvery int

	// Monitor is what Patience and the best file judge a validation by.
	Monitor Monitor

	// Average, if set, supplies the weights for validation, Evaluate and the best
	// file. It is usually the Optimizer too, and is saved as that. Any other
	// Averager that is a state.Part is saved with the run. The average of an
	// opt.ScheduleFree is used whether this is set or not.
	Average opt.Averager

	StartEpoch int // the first epoch to run, from 0; a checkpoint overrides it
	StartStep  int // the first step's number, for the Schedule and MaxSteps; likewise
	Epochs     int // the run ends when this epoch is reached

	// MaxSteps ends the run once Position.Step is this, which cuts its epoch short.
	// If it is raised later, the run goes on with that epoch's next batch, as if
	// the limit had been higher all along. If the data has changed since, the next
	// epoch begins.
	MaxSteps int

	Observers []Observer

	// ParamNorms adds each parameter's gradient norm to StepDone, as Event.GradNorms.
	// It costs one more read of the gradient in each step.
	ParamNorms bool

	// Prepare, if set, is how a table grows as new items appear in the data. It
	// looks at each batch before a model does, training and validation alike, and
	// changes nothing. It returns nil if the batch can run, and otherwise the
	// function that makes room, such as by grad.Params.Rebind.
	//
	// The Trainer calls that function once all earlier batches are finished and
	// while no model runs, so the number of Devices still changes nothing.
	// Prepare may be asked about a batch more than once.
	Prepare func(batch B) (change func() error)

	// Collective makes the Trainer one process of a job. All processes make
	// the same calls, and start from the weights and state of rank 0. Each
	// fills a window from its own Train, and the windows are joined before each
	// step; one whose data has run out joins with an empty window.
	//
	// Summaries, skips and stopping are agreed: an error, a panic or ErrStop on
	// one process ends the call on all. So does the end of one's context, at
	// the next step. Only rank 0 reads and writes checkpoints.
	Collective grad.Collective

	// MaxSkips is how many non-finite windows, or micro-batches under
	// grad.SkipBatch, may be skipped in a row. The next one ends the run with
	// grad.ErrNonFinite. A skip does not advance the schedule, and its loss is
	// left out of the means.
	MaxSkips int

	// Patience ends Fit after this many validations in a row that were no better
	// than the best. Under ValidEvery that cuts the epoch short.
	Patience int

	Checkpoints Checkpoints
}

// settings returns all of c that does not depend on its types.
func (c *Config[A, B]) settings() settings {
	return settings{
		Schedule: c.Schedule, Plateau: c.Plateau, Accumulation: c.Accumulation, Monitor: c.Monitor, Average: c.Average,
		StartEpoch: c.StartEpoch, StartStep: c.StartStep, Epochs: c.Epochs, limits: limits{c.MaxSteps, c.Patience},
		ValidEvery: c.ValidEvery, MaxSkips: c.MaxSkips, Observers: c.Observers, ParamNorms: c.ParamNorms,
		Collective: c.Collective, Checkpoints: c.Checkpoints, hasValid: c.Valid != nil,
		Replicas: c.Replicas, Seed: c.Seed, Score: c.Score,
	}
}

const maxReplicas = 4096

// checkModel checks the rest of c.
func (c *Config[A, B]) checkModel() error {
	switch {
	case c.Forward == nil && len(c.Devices) == 0:
		return configError("set Forward, or give Devices at least one Model")
	case c.Forward != nil && len(c.Devices) > 0:
		return configError("Forward and Devices are both set, and each takes the place of the other")
	case c.Forward == nil && c.Replicas != 0:
		return configError("Replicas is for Forward: with Devices, list each replica there")
	case c.Replicas < 0 || c.Replicas > maxReplicas:
		return configError("Replicas must be from 0 to %d, got %d", maxReplicas, c.Replicas)
	}
	for i, model := range c.Devices {
		if check.Nil(model) {
			return configError("Devices[%d] is nil", i)
		}
	}
	if check.Nil(c.Optimizer) || c.Optimizer.Params() == nil {
		return configError("Optimizer is nil or has no Params")
	}
	if c.Optimizer.Params().Len() == 0 {
		return configError("the Optimizer has no parameters, so nothing would be trained: does its Select match any?")
	}
	return nil
}
