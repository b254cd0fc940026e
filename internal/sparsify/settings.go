// Package sparsify turns dense gradients into sparse ones. It chooses the blocks
// that matter, holds the rest back for the next gradient (error feedback), and
// keeps statistics of what it chose. opt.Sparse and opt.SparseManager are its
// public forms, and docs/sparse.md describes the method.
package sparsify

// Settings are those of opt.SparseConfig for one parameter, with its own block
// size and threshold filled in.
type Settings struct {
	BlockSize                        int
	Threshold, KeepTop, MinSparsity  float64
	Adaptive, Discard, TrackPatterns bool
}

// holdsBack reports whether skipped blocks can be other than zero, and are to be kept.
func (s *Settings) holdsBack() bool {
	return !s.Discard && (s.Threshold > 0 || s.Adaptive || s.KeepTop > 0)
}
