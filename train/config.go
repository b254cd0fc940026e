package train

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/internal/rule"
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
	if check.Nil(c.Optimizer) || c.Optimizer.Params() == nil {
		return configError("Optimizer is nil or has no Params")
	}
	if c.Optimizer.Params().Len() == 0 {
		return configError("the Optimizer has no parameters, so nothing would be trained: does its Select match any?")
	}
	return checkNoNil("Devices", c.Devices)
}

// settings is a Config without its type parameters. It does not change after New.
type settings struct {
	limits
	StartEpoch, StartStep, Epochs, ValidEvery, MaxSkips int

	hasValid     bool
	Schedule     opt.Schedule
	Plateau      *opt.Plateau
	Accumulation grad.Config
	Monitor      Monitor
	Average      opt.Averager
	Observers    []Observer
	ParamNorms   bool
	Collective   grad.Collective
	Checkpoints  Checkpoints
	Replicas     int
	Seed         uint64
	Score        func(context.Context) (map[string]float64, error)

	rank, size int
}

// limits are the settings that can cut an epoch short. Checkpoints hold them as JSON.
type limits struct{ MaxSteps, Patience int }

// check also fills in the defaults, and copies the caller's slices.
func (s *settings) check() error {
	for _, count := range s.counts() {
		if count.value < 0 {
			return configError("%s must not be negative, got %d", count.name, count.value)
		}
	}
	switch {
	case s.Average != nil && check.Nil(s.Average):
		return configError("Average is a nil %T", s.Average)
	case s.Collective != nil && check.Nil(s.Collective):
		return configError("Collective is a nil %T", s.Collective)
	case s.Plateau != nil && s.Plateau.Config().Factor == 0:
		return configError("Plateau was not made by opt.NewPlateau")
	case s.Plateau != nil && s.Plateau.Config().Maximize != s.Monitor.Maximize:
		return configError("Monitor.Maximize is %t, and the Maximize of Plateau must be the same", s.Monitor.Maximize)
	case s.Schedule == nil:
		return configError("Schedule is nil: for a fixed rate use opt.Constant")
	case s.Epochs == 0 && s.MaxSteps == 0:
		return configError("the run needs an end: set Epochs, MaxSteps or both")
	case s.Epochs > 0 && s.StartEpoch > s.Epochs:
		return configError("StartEpoch is %d, beyond Epochs, which is %d", s.StartEpoch, s.Epochs)
	case s.MaxSteps > 0 && s.StartStep > s.MaxSteps:
		return configError("StartStep is %d, beyond MaxSteps, which is %d", s.StartStep, s.MaxSteps)
	}
	if err := s.checkValidation(s.hasValid, s.Score != nil); err != nil && s.Collective == nil { // In a job, another process may have them.
		return err
	}
	if err := check.Amount("Monitor.MinDelta", s.Monitor.MinDelta); err != nil {
		return fmt.Errorf("train: %w", err)
	}
	if err := rule.CheckSchedule(s.Schedule, s.StartStep, s.MaxSteps); err != nil {
		return wrap("the Schedule", err)
	}
	s.size, s.Observers = 1, slices.Clone(s.Observers)
	if s.Collective != nil {
		if err := collective.Check(s.Collective); err != nil {
			return configError("%w", err)
		}
		s.rank, s.size = s.Collective.Rank(), s.Collective.Size()
	}
	if a := &s.Accumulation; a.Steps == 0 && a.Ramp == nil && a.Target == 0 {
		a.Steps = 1
	}
	c := &s.Checkpoints
	c.Extra, c.PerRank, c.NewParams = slices.Clone(c.Extra), slices.Clone(c.PerRank), slices.Clone(c.NewParams)
	return cmp.Or(checkNoNil("Observers", s.Observers), c.check())
}

// checkValidation fails if the settings need more of a validation than the run has.
func (s *settings) checkValidation(hasValid, hasScore bool) error {
	if hasScore && !hasValid && s.Monitor.Metric == "" {
		return configError("Score without Valid gives no loss, so Monitor.Metric must name one of its results")
	}
	needing := slices.Index([]bool{s.Patience > 0, s.ValidEvery > 0, s.Plateau != nil, s.Monitor.goal() != ""}, true)
	if needing >= 0 && !hasValid && !hasScore {
		return configError("%s needs a validation: set Valid or Score", []string{"Patience", "ValidEvery", "Plateau", "Monitor"}[needing])
	}
	return nil
}

type count struct {
	name  string
	value int
}

func (s *settings) counts() []count {
	return []count{
		{"StartEpoch", s.StartEpoch}, {"Epochs", s.Epochs}, {"MaxSteps", s.MaxSteps},
		{"MaxSkips", s.MaxSkips}, {"Patience", s.Patience}, {"StartStep", s.StartStep}, {"ValidEvery", s.ValidEvery},
	}
}

// terms lists the settings that all processes of a job must have in common.
func (s *settings) terms() []string {
	var terms []string
	for _, count := range s.counts() {
		terms = append(terms, fmt.Sprintf("%s %d", count.name, count.value))
	}
	a := &s.Accumulation
	return append(terms,
		fmt.Sprintf("Monitor %q with MinDelta %v", s.Monitor.goal(), s.Monitor.MinDelta),
		fmt.Sprintf("Plateau %+v", s.Plateau.Config()), fmt.Sprint("Average ", s.Average != nil),
		fmt.Sprint("Accumulation.Mode ", a.Mode), fmt.Sprint("Accumulation.Scale ", a.Scale),
		fmt.Sprint("Accumulation.MaxValue ", a.MaxValue), fmt.Sprint("Accumulation.TrackNoise ", a.TrackNoise || a.MaxTarget > 0),
		fmt.Sprint("Accumulation.MaxNorm ", a.MaxNorm), fmt.Sprint("Accumulation.NonFinite ", a.NonFinite))
}

func configError(format string, args ...any) error {
	return fmt.Errorf("train: %w: %w", grad.ErrConfig, fmt.Errorf(format, args...))
}

// wrap says where err, which may be nil, has happened.
func wrap(where string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("train: %s: %w", where, err)
}

func checkNoNil[T any](field string, list []T) error {
	if i := slices.IndexFunc(list, func(entry T) bool { return check.Nil(entry) }); i >= 0 {
		return configError("%s[%d] is nil", field, i)
	}
	return nil
}
