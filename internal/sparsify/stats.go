package sparsify

import (
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// indexBytes is what the statistics count for the index of one block.
const indexBytes = 8

// Stats counts the updates of one parameter.
type Stats struct {
	Updates, SparseUpdates  int
	SparsitySum             float64 // the share of blocks that were skipped, summed over the updates
	DenseBytes, PassedBytes int64

	patterns history
}

// Stability returns the mean Jaccard similarity of consecutive patterns.
func (s *Stats) Stability() float64 { return s.patterns.stability() }

func (s *Stats) state(r *state.Registry, prefix string, blocks int) {
	state.Scalar(r, prefix+UpdatesName, &s.Updates)
	state.Scalar(r, prefix+"sparse_updates", &s.SparseUpdates)
	state.Scalar(r, prefix+"sparsity_sum", &s.SparsitySum)
	state.Scalar(r, prefix+"dense_bytes", &s.DenseBytes)
	state.Scalar(r, prefix+"passed_bytes", &s.PassedBytes)
	s.patterns.state(r, prefix, blocks)
}

// Stats returns the counts of the parameter at a place in the view.
func (f *filter[A]) Stats(place int) *Stats { return &f.states[place].stats }

// HotAndCold counts a parameter's blocks that nearly all recent updates kept, and
// those that none did. Both are 0 until there are enough patterns to tell.
func (f *filter[A]) HotAndCold(place int) (hot, cold int) {
	p := &f.states[place]
	if len(p.stats.patterns.lengths) < historyLength/2 {
		return 0, 0
	}
	return p.stats.patterns.hotAndCold(kernels.CeilDiv(f.params.Bindings()[f.params.Index(place)].Size, p.selector.BlockSize))
}

// ResetStats forgets the counts and the patterns.
func (f *filter[A]) ResetStats() {
	for i := range f.states {
		f.states[i].stats = Stats{}
	}
}

// count adds an update to a parameter's statistics.
func (f *filter[A]) count(p *paramState[A], in, passed *store.Entry[A]) {
	width := p.selector.BlockSize
	blocks := kernels.CeilDiv(in.Size, width)
	f.pattern.start(blocks)
	if in.Sparse() {
		for run := range in.Index {
			offset, n := in.At(run)
			for block := offset / width; block <= (offset+n-1)/width; block++ {
				f.pattern.add(block)
			}
		}
	} else {
		for _, block := range p.selector.kept {
			f.pattern.add(block)
		}
	}
	kept, s, elementBytes := f.pattern.finish(), &p.stats, int64(kernels.Size[A]())
	if p.selector.TrackPatterns {
		s.patterns.add(kept)
	}
	s.Updates++
	if passed.Sparse() {
		s.SparseUpdates++
	}
	s.SparsitySum += float64(blocks-kept.len()) / float64(max(1, blocks))
	s.DenseBytes += int64(in.Size) * elementBytes
	s.PassedBytes += int64(len(passed.Values))*elementBytes + indexBytes*int64(len(passed.Index))
}
