package opt

import "github.com/gradfold/gradfold/state"

// PatternStats describes the updates of one parameter.
type PatternStats struct {
	_ [0]func()

	Updates int
	// MeanSparsity is the share of blocks that were not kept, from 0 to 1. It
	// also counts updates that MinSparsity then had applied whole.
	MeanSparsity float64

	// Stability is the mean Jaccard similarity of consecutive patterns, over the
	// last 100 updates. It needs TrackPatterns.
	Stability float64
	// HotBlocks were kept in at least 80% of those updates, and ColdBlocks in
	// none. They need TrackPatterns and 50 updates.
	HotBlocks, ColdBlocks int
}

// SparseStats sums up all parameters. Each has one update in each step in which
// it gets a gradient.
type SparseStats struct {
	_ [0]func()

	// Params have had an update, and SparseUpdates were passed on as sparse.
	Params, Updates, SparseUpdates int
	// SparseRatio is SparseUpdates / Updates.
	SparseRatio float64
	// Compression is the bytes of dense gradients over the bytes passed on, at 8
	// for an index. It is infinite if nothing at all was passed on.
	Compression float64
	// BytesSaved is the difference of the two.
	BytesSaved int64
}

// sieveStats is the counts of one parameter.
type sieveStats struct {
	updates, sparseUpdates  int
	sparsity                float64 // summed over the updates
	denseBytes, passedBytes int64
	patterns                history
}

func (s *sieveStats) add(kept, blocks int, sparse bool, denseBytes, passedBytes int64) {
	s.updates++
	if sparse {
		s.sparseUpdates++
	}
	s.sparsity += float64(blocks-kept) / float64(max(1, blocks))
	s.denseBytes += denseBytes
	s.passedBytes += passedBytes
}

func (s *sieveStats) describe(blocks int) PatternStats {
	const minUpdates = 50
	p := PatternStats{Updates: s.updates, MeanSparsity: s.sparsity / float64(s.updates), Stability: s.patterns.stability()}
	if len(s.patterns.lengths) >= minUpdates {
		p.HotBlocks, p.ColdBlocks = s.patterns.hotAndCold(blocks)
	}
	return p
}

func (s *sieveStats) state(r *state.Registry, prefix string, blocks int) {
	state.Scalar(r, prefix+"updates", &s.updates)
	state.Scalar(r, prefix+"sparse_updates", &s.sparseUpdates)
	state.Scalar(r, prefix+"sparsity_sum", &s.sparsity)
	state.Scalar(r, prefix+"dense_bytes", &s.denseBytes)
	state.Scalar(r, prefix+"passed_bytes", &s.passedBytes)
	s.patterns.state(r, prefix, blocks)
}

// sparseTotal adds up the counts of several parameters.
type sparseTotal struct {
	stats      SparseStats
	denseBytes int64
}

func (t *sparseTotal) add(s *sieveStats) {
	if s.updates > 0 {
		t.stats.Params++
	}
	t.stats.Updates += s.updates
	t.stats.SparseUpdates += s.sparseUpdates
	t.stats.BytesSaved += s.denseBytes - s.passedBytes
	t.denseBytes += s.denseBytes
}

func (t *sparseTotal) describe() SparseStats {
	s := t.stats
	if s.Updates > 0 {
		s.SparseRatio = float64(s.SparseUpdates) / float64(s.Updates)
	}
	if t.denseBytes > 0 {
		s.Compression = float64(t.denseBytes) / float64(t.denseBytes-s.BytesSaved)
	}
	return s
}
