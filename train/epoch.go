package train

import (
	"fmt"
	"math"

	"github.com/gradfold/gradfold/grad"
)

// runEpoch goes on with the current epoch, and returns its summary if it ends.
func (r *run[A, B]) runEpoch() (*Summary, error) {
	if err := r.job.meet(r.ctx.Err()); err != nil {
		return nil, err
	}
	if r.phase == between {
		r.phase, r.begun, r.folder.stale = training, true, true
		if err := r.job.meet(r.emit(&Event{Kind: EpochStarted})); err != nil {
			return nil, err
		}
	}
	if r.phase == training {
		if err := r.train(); err != nil {
			return nil, err
		}
		r.phase = validating
	}
	valid, err := r.validate()
	if err != nil {
		return nil, err
	}
	return r.endEpoch(valid)
}

func (r *run[A, B]) train() error {
	// An earlier call may have left a gradient that was not applied.
	err := r.apply(nil)
	for more := true; more && err == nil && !r.outOfSteps(); {
		more, err = r.runWindow()
	}
	if err != nil {
		return err
	}
	r.closePass()
	switch {
	case r.outOfSteps() || r.means.loss.weight > 0 || r.skipped() > 0:
		return nil
	case r.untouched():
		return fmt.Errorf("train: %w: Config.Train gave no batches for epoch %d", grad.ErrEmpty, r.epoch)
	default:
		return fmt.Errorf("train: %w: every Output.Weight of epoch %d was 0: set it to the number of samples or tokens", grad.ErrEmpty, r.epoch)
	}
}

// validate returns the means of all processes that have Config.Valid, or nil
// if none has.
func (r *run[A, B]) validate() (*tally, error) {
	var err error
	var mine []byte
	if r.cfg.Valid != nil {
		r.openPass(validating)
		err = r.pause(r.evaluate())
		mine = r.valid.appendTo(nil)
	}
	all, err := r.job.gather(err, mine)
	if err != nil {
		return nil, err
	}
	r.closePass()

	var total *tally
	for _, encoded := range all {
		if len(encoded) == 0 {
			continue
		}
		part, err := parseTally(encoded)
		if err != nil {
			return nil, r.job.fail(err)
		}
		if total == nil {
			total = new(tally)
		}
		total.merge(&part)
	}
	if total != nil && total.loss.weight == 0 {
		return nil, fmt.Errorf("train: %w: Config.Valid gave no batches for epoch %d, or every Output.Weight was 0", grad.ErrEmpty, r.epoch)
	}
	return total, nil
}

func (r *run[A, B]) evaluate() error {
	for r.ctx.Err() == nil {
		out, err := r.output(math.MaxInt)
		if out == nil {
			return err
		}
		if !finiteAndNotNegative(out.Weight) {
			return configError("validation batch %d of epoch %d: Output.Weight must be finite and not negative, got %v", r.validBatch, r.epoch, out.Weight)
		}
		r.valid.add(out.Weight, out.Loss, out.Metrics)
		r.validBatch++
	}
	return r.ctx.Err()
}

func (r *run[A, B]) endEpoch(valid *tally) (*Summary, error) {
	summary := r.summarize(valid)
	// The observers get maps of their own.
	event := Event{Kind: EpochDone, Loss: summary.Loss, Weight: r.means.loss.weight, Summary: r.summarize(valid), Validated: valid != nil}

	if valid != nil {
		r.folder.best = summary.ValidLoss < r.bestLoss
		if r.staleEpochs++; r.folder.best {
			r.bestLoss, r.staleEpochs = summary.ValidLoss, 0
		}
	}
	r.nextEpoch()
	r.acc.Reset() // a run that was resumed beyond its MaxSteps may have a window open
	r.validBatch, r.valid = 0, tally{}
	r.folder.stale, r.folder.due = true, true

	err := r.emit(&event)
	return &summary, r.job.meet(graver(err, r.saveIfDue()))
}

func (r *run[A, B]) summarize(valid *tally) Summary {
	s := Summary{Epoch: r.epoch, Steps: r.epochSteps, Skipped: r.skipped(), Loss: r.means.loss.value(), Metrics: r.means.means()}
	if valid != nil {
		s.ValidLoss, s.ValidMetrics = valid.loss.value(), valid.means()
	}
	return s
}

func finiteAndNotNegative(x float64) bool { return x >= 0 && x <= math.MaxFloat64 }
