package train

import (
	"slices"
	"strings"
	"time"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/state"
)

// Checkpoints tells Fit where and when to save. With Dir set, it saves after
// each epoch, when its context ends, on [ErrStop] and on an error, each time to a
// new checkpoint-NNNNNNNN.safetensors. It also keeps the parameters, Extra and
// PerRank of the best validation as best.safetensors, which only a better model
// replaces.
//
// Fit first resumes from the newest sound file in Dir, unless you have loaded the
// Trainer yourself or it has already run as far. A file that is damaged, or whose
// trained weights or optimizer state are not finite, is a Damaged event and is
// passed over. If all are damaged, or the newest sound one does not fit, Fit fails
// rather than start afresh.
//
// In a job only rank 0 uses Dir, Every, Keep and Interval. The others get its
// state, that of Extra included, through the Collective.
type Checkpoints struct {
	_     [0]func()
	Dir   string // created if need be, and locked while Fit runs
	Every int    // also save every this many optimizer steps
	Keep  int    // how many of the newest files to keep; 0 keeps all

	// Interval also saves after the first step that ends this long after the last
	// save, or after the run began or resumed.
	Interval time.Duration

	// Extra is your own state, saved and restored with the rest. Wrap a part in
	// state.Optional to add it to a run that is under way.
	Extra []state.Part

	// PerRank is like Extra, but each process of a job gets its own back, as a
	// model's random generator needs. A job saves it as it was when the open
	// window began, because that window's batches are run again on resuming.
	// The best file has that of rank 0.
	PerRank []state.Part

	// NewParams names the parameters that were added to a run that is under way, or
	// their layers: "head" stands for "head.weight" too. If the checkpoint lacks
	// one, it keeps its values and starts with fresh state.
	NewParams []string

	// NewAverage says that the opt.EMA in the Optimizer was added to a run that is
	// under way. If the checkpoint lacks the average, it starts at the next step.
	NewAverage bool

	// Resize, if set, gets the stored shape of each parameter before Fit loads
	// a file that it has found sound. A program whose tables grow during
	// training calls grad.Params.Rebind here. The load fills the new rows.
	Resize func(shapes map[string][]int) error
}

func (c *Checkpoints) check() error {
	if c.Every < 0 || c.Keep < 0 || c.Interval < 0 {
		return configError("Checkpoints.Every, Keep and Interval must not be negative, got %d, %d and %v", c.Every, c.Keep, c.Interval)
	}
	isNil := func(p state.Part) bool { return check.Nil(p) }
	if i := slices.IndexFunc(c.Extra, isNil); i >= 0 {
		return configError("Checkpoints.Extra[%d] is nil", i)
	}
	if i := slices.IndexFunc(c.PerRank, isNil); i >= 0 {
		return configError("Checkpoints.PerRank[%d] is nil", i)
	}
	return nil
}

// isNew reports whether NewParams covers the parameter.
func (c *Checkpoints) isNew(param string) bool {
	return slices.ContainsFunc(c.NewParams, func(name string) bool {
		return strings.HasPrefix(param+".", strings.TrimSuffix(name, ".")+".")
	})
}
