package train

import (
	"errors"
	"fmt"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train/internal/pipeline"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// validator runs data through the devices' ValidStep.
type validator[A grad.Float, B any] struct {
	*call[A, B]
	pipe *pipeline.Pipeline[B, Output[A]] // of the pass that is under way, if any
}

// validationPass is how far one process has come through its validation data.
type validationPass struct {
	batch int
	means tally.Tally
}

// validate goes on with the validation of Config.Valid, and records its result.
// It returns nil if no process has that data.
//
// Only a scheduled validation counts for Patience and Plateau. One that happens only
// because the run ends here must not steer the run if that is extended later.
func (v *validator[A, B]) validate(scheduled bool) (*tally.Tally, error) {
	total, err := v.measure("Config.Valid", v.cfg.Valid, &v.validation)
	if total == nil {
		return nil, err
	}
	scores := scoresOf(total)
	if err := v.cfg.Monitor.checkReported(scores); err != nil {
		return nil, err
	}
	if math.IsInf(v.cfg.Monitor.cost(scores), 0) {
		v.unscored = v.unscored || v.validatedAt < 0 && math.IsInf(v.earlyStopping.bestCost, 0)
	} else {
		v.unscored, v.bestCandidate = false, scores
	}
	v.validation, v.validationDue, v.validatedAt = validationPass{}, false, v.step
	v.markChanged()
	if scheduled {
		v.earlyStopping.record(v.cfg.Monitor, scores)
		if v.cfg.Plateau != nil {
			v.cfg.Plateau.Observe(scores[v.cfg.Monitor.Metric])
		}
	}
	return total, nil
}

// evaluate is Trainer.Evaluate.
func (v *validator[A, B]) evaluate(data Loader[B]) (*tally.Tally, error) {
	if err := v.compareSettings(); err != nil {
		return nil, err
	}
	if err := v.job.Barrier(errors.Join(checkLoader("the data of Evaluate", data), checkEvaluators(v.cfg.Devices, "Evaluate was called"))); err != nil {
		return nil, err
	}
	if _, err := v.gatherPeers(nil, data); err != nil {
		return nil, err
	}
	if err := v.shareState(); err != nil {
		return nil, err
	}
	return v.measure("the data of Evaluate", data, new(validationPass))
}

// measure finishes a pass over data, which may be nil, and returns the means of
// all processes that have any.
func (v *validator[A, B]) measure(name string, data Loader[B], pass *validationPass) (total *tally.Tally, err error) {
	var mine []byte
	if data != nil {
		err = v.runPass(data, pass)
		mine = pass.means.AppendTo(nil)
	}
	all, err := v.job.Gather(err, mine)
	if err != nil {
		return nil, err
	}
	v.closePass()
	for _, encoded := range all {
		if len(encoded) == 0 {
			continue
		}
		part, err := tally.Parse(encoded)
		if err != nil {
			return nil, v.job.Fail(err)
		}
		if total == nil {
			total = new(tally.Tally)
		}
		total.Merge(&part)
	}
	if total != nil && total.Loss.Weight() == 0 {
		return nil, fmt.Errorf("train: %w: %s gave no batches for epoch %d, or every Output.Weight was 0", grad.ErrEmpty, name, v.epoch)
	}
	return total, nil
}

func (v *validator[A, B]) runPass(data Loader[B], pass *validationPass) error {
	cfg := pipeline.Config[B, Output[A]]{
		Name: "validation", Epoch: v.epoch, First: pass.batch, Source: sourceOf(data, v.epoch, pass.batch),
		Prepare: v.cfg.Prepare, HoldChanges: v.cfg.Average != nil, Interruptible: v.job.Alone(),
	}
	for _, model := range v.cfg.Devices {
		cfg.Steps = append(cfg.Steps, model.(Evaluator[A, B]).ValidStep)
	}
	v.pipe = pipeline.Open(v.ctx, cfg)
	// A table must grow while it holds the training weights, so the average is
	// swapped out for each change that Prepare asks for.
	for {
		if err := v.withAverage(func() error { return v.addResults(pass) }); err != nil {
			return err
		}
		if changed, err := v.pipe.RunHeldChange(); err != nil || !changed {
			return err
		}
	}
}

func (v *validator[A, B]) addResults(pass *validationPass) error {
	// No device may be running when the weights are swapped back, even after a panic.
	defer v.pipe.Abandon()
	for v.ctx.Err() == nil {
		v.inModel = true
		out, err := v.pipe.Next(math.MaxInt)
		v.inModel = false
		if out == nil {
			return v.pipe.Pause(err)
		}
		if err := out.checkWeights(); err != nil {
			return v.pipe.Pause(fmt.Errorf("train: validation batch %d of epoch %d: %w", pass.batch, v.epoch, err))
		}
		pass.means.Add(out.Weight, out.Loss, out.Metrics, out.MetricWeights)
		pass.batch++
	}
	return v.pipe.Pause(v.ctx.Err())
}

func (v *validator[A, B]) closePass() {
	v.pipe.Close()
	v.pipe = nil
}
