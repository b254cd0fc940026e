package train

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/folder"
	"github.com/gradfold/gradfold/train/internal/pipeline"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// validator runs validations, and keeps the record of their scores.
type validator struct {
	cfg     *settings
	weights *weights
	data    *dataset // nil if this process has none
	record
	pass validationPass // one that was interrupted goes on from here
}

// record is the validator's part of a checkpoint, beside the Plateau.
type record struct {
	due       bool        // ValidEvery asks for a validation before the next step
	latest    int         // the step of the latest validation, or -1
	bestCost  float64     // see Monitor.cost
	sinceBest int         // validations; Patience is compared with this
	unscored  bool        // there were validations, and none had a finite score
	scoredOn  folder.Data // by the latest validation
}

func newRecord() record { return record{latest: -1, bestCost: math.Inf(1)} }

// validationPass is how far one process has come through its validation data.
type validationPass struct {
	batch  int
	means  tally.Tally
	weight float64 // of all processes, once the pass has ended
}

// stepped says that the optimizer has taken its step of that number.
func (v *validator) stepped(step int) {
	v.pass, v.due = validationPass{}, v.cfg.ValidEvery > 0 && step%v.cfg.ValidEvery == 0
}

// validate goes on with the validation of Config.Valid and Config.Score, and records
// its result. It returns nil if no process has either.
//
// Only a scheduled validation counts for Patience and Plateau. One that happens only
// because the run ends here must not steer the run if that is extended later.
func (v *validator) validate(c *call, at Position, scheduled bool) (folder.Scores, error) {
	scores, err := v.measure(c, v.data, at.Epoch, &v.pass)
	if err == nil && c.peers.scored {
		scores, err = v.addScore(c, scores)
	}
	if scores == nil {
		return nil, err
	}
	monitor := v.cfg.Monitor
	if err := monitor.checkReported(scores); err != nil {
		return nil, err
	}
	data := folder.Data{Loaders: c.peers.valid, Weight: min(v.pass.weight, math.MaxFloat64)}
	if data.Differs(v.scoredOn) {
		v.record = newRecord()
		v.cfg.Plateau.ForgetBest()
	}
	v.scoredOn = data
	cost, first := monitor.cost(scores), v.latest < 0 && math.IsInf(v.bestCost, 0)
	v.unscored = math.IsInf(cost, 0) && (first || v.unscored)
	v.pass, v.due, v.latest = validationPass{}, false, at.Step
	if scheduled {
		v.sinceBest++
		if monitor.improves(cost, v.bestCost) {
			v.bestCost, v.sinceBest = cost, 0
		}
		if v.cfg.Plateau != nil {
			v.cfg.Plateau.Observe(scores[monitor.Metric])
		}
	}
	return scores, nil
}

// addScore returns measured together with the results of rank 0's Score.
func (v *validator) addScore(c *call, measured folder.Scores) (_ folder.Scores, err error) {
	var results folder.Scores
	if v.cfg.rank == 0 {
		err = v.weights.withAverage(func() (err error) {
			results, err = v.cfg.Score(c.ctx)
			return err
		})
	}
	all, err := c.job.Gather(wrap("Config.Score", err), []byte(results.Text()))
	if err != nil {
		return nil, err
	}
	scores := folder.ParseScores(string(all[0]))
	for _, name := range slices.Sorted(maps.Keys(scores)) {
		if _, taken := measured[name]; taken || name == "" {
			return nil, configError("Score has a result named %q, which is the name of the validation's loss or of one of its metrics", name)
		}
	}
	maps.Copy(scores, measured)
	return scores, nil
}

// measure finishes a pass over data, which may be nil, and returns the means of
// all processes that have any.
func (v *validator) measure(c *call, data *dataset, epoch int, pass *validationPass) (_ folder.Scores, err error) {
	name := "Config.Valid"
	var mine []byte
	if data != nil {
		name, err = data.name, v.runPass(c, data, epoch, pass)
		mine = pass.means.AppendTo(nil)
	}
	all, err := c.job.Gather(err, mine)
	if err != nil {
		return nil, err
	}
	closePass(&c.validation)
	all = slices.DeleteFunc(all, func(encoded []byte) bool { return len(encoded) == 0 })
	if len(all) == 0 {
		return nil, nil
	}
	var total tally.Tally
	for _, encoded := range all {
		if err := total.MergeEncoded(encoded); err != nil {
			return nil, c.job.Fail(err)
		}
	}
	if total.Loss.Weight() == 0 {
		return nil, fmt.Errorf("train: %w: %s gave no batches for epoch %d, or every Output.Weight was 0", grad.ErrEmpty, name, epoch)
	}
	pass.weight = total.Loss.Weight()
	scores := folder.Scores{}
	maps.Copy(scores, total.Metrics())
	scores[""] = total.Loss.Value()
	return scores, nil
}

func (v *validator) runPass(c *call, data *dataset, epoch int, pass *validationPass) error {
	c.validation = data.open(c.ctx, pipeline.Config{Name: "validation", Epoch: epoch, First: pass.batch, Interruptible: c.job.Alone()})
	// A table must grow while it holds the training weights, so the average is
	// swapped out for each change that Prepare asks for.
	for {
		if err := v.weights.withAverage(func() error { return pass.addResults(c, epoch) }); err != nil {
			return err
		}
		if changed, err := c.validation.RunHeldChange(); err != nil || !changed {
			return err
		}
	}
}

func (pass *validationPass) addResults(c *call, epoch int) error {
	pipe := c.validation
	// No device may be running when the weights are swapped back, even after a panic.
	defer pipe.Abandon()
	for c.ctx.Err() == nil {
		result, err := pipe.Next(math.MaxInt)
		if result == nil {
			return pipe.Pause(err)
		}
		if err := checkWeights(result); err != nil {
			return pipe.Pause(fmt.Errorf("train: validation batch %d of epoch %d: %w", pass.batch, epoch, err))
		}
		pass.means.Add(result.Weight, result.Loss, result.Metrics, result.MetricWeights)
		pass.batch++
	}
	return pipe.Pause(c.ctx.Err())
}

// describe names the record and the Plateau, given the settings that the file is saved
// with. It returns the record that a load will install.
func (v *validator) describe(r *state.Registry, stored *storedSettings) record {
	record := v.record
	if r.Loading() {
		record = newRecord()
	}
	describeCount(r, "stale_epochs", &record.sinceBest)
	record.bestCost = state.Value(r, statePrefix+"best_loss", record.bestCost)
	describeOptional(r, func() {
		record.latest = state.Value(r, statePrefix+"validated_at", record.latest)
		record.due = describeFlag(r, "validation_due", record.due)
	})
	describeOptional(r, func() { record.unscored = describeFlag(r, "unscored", record.unscored) })
	describeOptional(r, func() { describeJSON(r, "validated_on", &record.scoredOn) })

	newGoal := stored.Goal != v.cfg.Monitor.goal()
	if newGoal || math.IsInf(record.bestCost, -1) { // Released files may hold an infinite best.
		record.bestCost, record.sinceBest = math.Inf(1), 0
	}
	if v.cfg.Plateau != nil && stored.Plateau { // One that the file lacks starts here.
		if newGoal {
			r.Fail(errors.New("its Plateau has followed another Monitor: leave Config.Plateau out until the next save, so that it starts anew"))
		}
		v.cfg.Plateau.State(r)
	}
	r.OnLoad(func() { v.record, v.pass = record, validationPass{} })
	return record
}

// Monitor says what makes one validation better than another, for Patience and
// for the best file. The zero value asks for a strictly lower loss.
type Monitor struct {
	_        [0]func()
	Metric   string  // a metric of the validation, or "" for its loss
	Maximize bool    // higher is better, as for an accuracy
	MinDelta float64 // a validation must beat the best by more than this
}

// goal identifies what costs mean. It is empty for the lowest loss.
func (m Monitor) goal() string {
	switch {
	case m.Maximize:
		return "highest " + m.Metric
	case m.Metric != "":
		return "lowest " + m.Metric
	}
	return ""
}

// setValid fills in the results of a validation, if there was one.
func (s *Summary) setValid(scores folder.Scores) {
	metrics := maps.Clone(scores)
	delete(metrics, "")
	s.ValidLoss = scores[""]
	if len(metrics) > 0 {
		s.ValidMetrics = metrics
	}
}

func (m Monitor) checkReported(scores folder.Scores) error {
	if _, ok := scores[m.Metric]; ok {
		return nil
	}
	reported := "none"
	if names := slices.DeleteFunc(slices.Sorted(maps.Keys(scores)), func(name string) bool { return name == "" }); len(names) > 0 {
		reported = fmt.Sprintf("%q", names)
	}
	return configError(`Monitor.Metric is %q, which the validation does not report: its metrics are %s, and "" is its loss`, m.Metric, reported)
}

// cost is the monitored value, with the sign that makes lower better. A value
// that is missing or not finite has the worst cost.
func (m Monitor) cost(scores folder.Scores) float64 {
	switch value, ok := scores[m.Metric]; {
	case !ok || math.IsNaN(value) || math.IsInf(value, 0):
		return math.Inf(1)
	case m.Maximize:
		return -value
	default:
		return value
	}
}

func (m Monitor) improves(cost, best float64) bool { return cost < best-m.MinDelta }
