package opt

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

// ParamStats describes one parameter. It is false until that has had an update.
func (m *SparseManager[A]) ParamStats(name string) (PatternStats, bool) {
	if !m.initialized() {
		return PatternStats{}, false
	}
	param, ok := m.params.Lookup(name)
	if !ok {
		return PatternStats{}, false
	}
	place := m.params.Place(param)
	counts := m.filter.Stats(place)
	if counts.Updates == 0 {
		return PatternStats{}, false
	}
	stats := PatternStats{Updates: counts.Updates, MeanSparsity: counts.SparsitySum / float64(counts.Updates), Stability: counts.Stability()}
	stats.HotBlocks, stats.ColdBlocks = m.filter.HotAndCold(place)
	return stats, true
}

// Stats sums up all parameters.
func (m *SparseManager[A]) Stats() SparseStats {
	var total SparseStats
	if !m.initialized() {
		return total
	}
	var denseBytes int64
	for place := range m.params.Len() {
		counts := m.filter.Stats(place)
		if counts.Updates > 0 {
			total.Params++
		}
		total.Updates += counts.Updates
		total.SparseUpdates += counts.SparseUpdates
		total.BytesSaved += counts.DenseBytes - counts.PassedBytes
		denseBytes += counts.DenseBytes
	}
	if total.Updates > 0 {
		total.SparseRatio = float64(total.SparseUpdates) / float64(total.Updates)
	}
	if denseBytes > 0 {
		total.Compression = float64(denseBytes) / float64(denseBytes-total.BytesSaved)
	}
	return total
}

// ResetStats forgets the statistics and the patterns, but not the residuals.
func (m *SparseManager[A]) ResetStats() {
	if m.initialized() {
		m.filter.ResetStats()
	}
}
