package opt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/sparsify"
)

// SparseConfig says which blocks of a dense gradient are worth applying. A
// block is kept if its largest magnitude, scale applied, exceeds the threshold.
// With no threshold, only blocks of exact zeros are skipped.
type SparseConfig struct {
	_ [0]func()

	// BlockSize is the elements in a block. 0 means a row of a matrix, or 32
	// elements of a vector.
	BlockSize int

	Threshold float64
	// Thresholds replaces Threshold for the parameters that it names.
	Thresholds map[string]float64
	// Adaptive uses min(max(0.1σ, threshold), 0.01‖g‖) instead, where σ and ‖g‖
	// are the standard deviation and the norm of each parameter's gradient.
	Adaptive bool
	// KeepTop keeps at most this share of a parameter's blocks, rounded up and
	// largest first.
	KeepTop float64

	// MinSparsity is the share of a parameter's blocks that must be skipped for
	// its gradient to be made sparse. With fewer, or with none, it is applied
	// whole, decay and all.
	MinSparsity float64

	// Discard drops what a threshold or KeepTop holds back. Otherwise that is
	// added to the parameter's next dense gradient (error feedback), which takes
	// two more copies of the parameter in memory.
	Discard bool

	// TrackPatterns remembers which blocks the last 100 updates kept, for [PatternStats].
	TrackPatterns bool
}

// DefaultSparse skips only blocks of zeros, and tracks patterns.
func DefaultSparse() SparseConfig { return SparseConfig{TrackPatterns: true} }

func (c *SparseConfig) check(ps *params.Params) error {
	errs := []error{
		require(c.BlockSize >= 0, "BlockSize", "at least 0", c.BlockSize),
		check.Amount("Threshold", c.Threshold),
		checkFraction("KeepTop", c.KeepTop),
		checkFraction("MinSparsity", c.MinSparsity),
	}
	for _, name := range slices.Sorted(maps.Keys(c.Thresholds)) {
		if _, ok := ps.Whole().Lookup(name); !ok {
			errs = append(errs, fmt.Errorf("%w: Thresholds names %q, which is not in the set", grad.ErrParam, name))
		}
		errs = append(errs, check.Amount(fmt.Sprintf("the threshold of %q", name), c.Thresholds[name]))
	}
	return errors.Join(errs...)
}

// settingsFor returns the settings for one parameter.
func (c *SparseConfig) settingsFor(b *params.Binding) sparsify.Settings {
	s := sparsify.Settings{
		BlockSize: cmp.Or(c.BlockSize, 32), Threshold: c.Threshold, KeepTop: c.KeepTop, MinSparsity: c.MinSparsity,
		Adaptive: c.Adaptive, Discard: c.Discard, TrackPatterns: c.TrackPatterns,
	}
	if c.BlockSize == 0 && b.Rank() > 1 {
		s.BlockSize = max(1, b.Row())
	}
	if threshold, ok := c.Thresholds[b.Name()]; ok {
		s.Threshold = threshold
	}
	return s
}
