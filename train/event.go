package train

import "fmt"

// Position counts what is finished: epochs, micro-batches of the current
// epoch, and optimizer steps of the whole run. In a job, Batch is this
// process's own.
type Position struct {
	_                  [0]func()
	Epoch, Batch, Step int
}

// String gives the three counts.
func (p Position) String() string {
	return fmt.Sprintf("epoch %d, batch %d, step %d", p.Epoch, p.Batch, p.Step)
}

// Summary describes one epoch, over all processes of a job.
type Summary struct {
	_       [0]func()
	Epoch   int // counted from 0
	Steps   int // optimizer steps in this epoch
	Skipped int // non-finite windows and micro-batches in this epoch

	// These are means weighted by Output.Weight. Loss is NaN if everything was
	// skipped, and ValidLoss is 0 without Config.Valid.
	Loss, ValidLoss       float64
	Metrics, ValidMetrics map[string]float64
}

// Observer gets every [Event] once, in order, on the goroutine that called Fit
// or RunEpoch. An error ends that call, after the other Observers have had the
// event too.
//
// An Observer may ask for the Trainer's Position and save it at any event.
// During BatchDone, and a micro-batch's Skipped, other Devices may be running.
// During all other events none is, so it may also change the parameters or
// grow one with grad.Params.Rebind.
type Observer func(Event) error

// EventKind says what an [Event] reports.
type EventKind int

// The kinds of event.
const (
	EpochStarted EventKind = iota // an epoch begins; not repeated when it is resumed
	BatchDone                     // a training micro-batch has joined the window
	StepDone                      // the optimizer has stepped
	Skipped                       // a non-finite window or micro-batch was dropped
	EpochDone                     // an epoch is trained, and validated unless Config.ValidEvery is set
	Saved                         // Fit has written a checkpoint; in a job, on rank 0 only
	Resumed                       // Fit has loaded a checkpoint
	Damaged                       // Fit has passed over a checkpoint; in a job, on rank 0 only
	ValidDone                     // a validation has ended; only under Config.ValidEvery
)

// String returns the name of the constant.
func (k EventKind) String() string {
	names := [...]string{"EpochStarted", "BatchDone", "StepDone", "Skipped", "EpochDone", "Saved", "Resumed", "Damaged", "ValidDone"}
	if k < 0 || int(k) >= len(names) {
		return fmt.Sprintf("EventKind(%d)", int(k))
	}
	return names[k]
}

// Event is something that has happened in a run. A field that does not apply
// to its Kind is zero. An Observer may keep it.
type Event struct {
	_        [0]func()
	Kind     EventKind
	Position Position // after the event

	Batches  int // the length of an epoch: Len of Config.Train, so -1 if unknown
	Epochs   int // Config.Epochs
	MaxSteps int // Config.MaxSteps

	// Loss is that of the micro-batch, the window or the epoch, and Weight is
	// what it is a mean over: BatchDone, StepDone, Skipped and EpochDone.
	Loss, Weight float64

	LR       float64            // StepDone
	GradNorm float64            // StepDone, before clipping
	Metrics  map[string]float64 // StepDone: the window's means

	// GradNorms has the norm, before clipping, of each parameter that got a
	// gradient: StepDone, under Config.ParamNorms.
	GradNorms map[string]float64

	// NoiseScale is that of grad.Accumulator.NoiseScale, or 0 while there is no
	// estimate: StepDone, under grad.Config.TrackNoise or MaxTarget.
	NoiseScale float64

	Summary   Summary // EpochDone; for ValidDone it covers the epoch so far
	Validated bool    // EpochDone and ValidDone: the Summary has a validation's results

	// Best is the best file's path, if this validation has just replaced it: EpochDone
	// and ValidDone; in a job, on rank 0 only.
	Best string

	Err  error  // Skipped, Damaged
	Path string // Saved, Resumed, Damaged
}
