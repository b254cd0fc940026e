package train

import (
	"context"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/opt"
)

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
	if i := slices.IndexFunc(s.Observers, func(o Observer) bool { return o == nil }); i >= 0 {
		return configError("Observers[%d] is nil", i)
	}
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
		return fmt.Errorf("train: the Schedule: %w", err)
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
	return c.check()
}

// checkValidation fails if the settings need more of a validation than the run has.
func (s *settings) checkValidation(hasValid, hasScore bool) error {
	switch {
	case hasValid:
	case hasScore && s.Monitor.Metric == "":
		return configError("Score without Valid gives no loss, so Monitor.Metric must name one of its results")
	case !hasScore && s.needsValid() != "":
		return configError("%s needs a validation: set Valid or Score", s.needsValid())
	}
	return nil
}

// needsValid names a setting that makes no sense without validations, if any is set.
func (s *settings) needsValid() string {
	switch {
	case s.Patience > 0:
		return "Patience"
	case s.ValidEvery > 0:
		return "ValidEvery"
	case s.Plateau != nil:
		return "Plateau"
	case s.Monitor.goal() != "":
		return "Monitor"
	default:
		return ""
	}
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
