package sparsify

import (
	"fmt"
	"math/bits"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/state"
)

// pattern is a set of blocks, as pairs of a word's number and its 64 bits. Empty
// words are left out, so a pattern is small whether few or most blocks are in it.
type pattern []int64

func (p pattern) len() (n int) {
	for pair := range slices.Chunk(p, 2) {
		n += bits.OnesCount64(uint64(pair[1]))
	}
	return n
}

// jaccard returns the share of their union that two patterns have in common.
func (p pattern) jaccard(q pattern) float64 {
	words := make(map[int64]int64, len(p)/2)
	for pair := range slices.Chunk(p, 2) {
		words[pair[0]] = pair[1]
	}
	common := 0
	for pair := range slices.Chunk(q, 2) {
		common += bits.OnesCount64(uint64(pair[1] & words[pair[0]]))
	}
	if union := p.len() + q.len() - common; union > 0 {
		return float64(common) / float64(union)
	}
	return 1
}

// patternBuilder builds a pattern from blocks in any order.
type patternBuilder struct {
	words []uint64 // These are all zero between uses.
	found pattern
}

func (b *patternBuilder) start(blocks int) {
	if n := kernels.CeilDiv(blocks, 64); n > len(b.words) {
		b.words = make([]uint64, n)
	}
	b.found = b.found[:0]
}

func (b *patternBuilder) add(block int) {
	if b.words[block/64] == 0 {
		b.found = append(b.found, int64(block/64), 0)
	}
	b.words[block/64] |= 1 << (block % 64)
}

// finish returns the pattern, which is valid until the next start.
func (b *patternBuilder) finish() pattern {
	for i := 0; i < len(b.found); i += 2 {
		b.found[i+1], b.words[b.found[i]] = int64(b.words[b.found[i]]), 0
	}
	return b.found
}

// historyLength is how many patterns a history keeps.
const historyLength = 100

// history is the last patterns, oldest first.
type history struct {
	pairs   []int64 // the patterns, end to end
	start   int     // The pairs before this belong to patterns that were dropped.
	lengths []int   // of each pattern
}

func (h *history) add(p pattern) {
	if len(h.lengths) == historyLength {
		h.start += h.lengths[0]
		h.lengths = slices.Delete(h.lengths, 0, 1)
	}
	if h.start > len(h.pairs)/2 {
		h.pairs, h.start = slices.Delete(h.pairs, 0, h.start), 0
	}
	h.pairs, h.lengths = append(h.pairs, p...), append(h.lengths, len(p))
}

func (h *history) all() []pattern {
	patterns, rest := make([]pattern, len(h.lengths)), h.pairs[h.start:]
	for i, n := range h.lengths {
		patterns[i], rest = rest[:n], rest[n:]
	}
	return patterns
}

// stability returns the mean similarity of consecutive patterns.
func (h *history) stability() (mean float64) {
	patterns := h.all()
	for i := 1; i < len(patterns); i++ {
		mean += patterns[i-1].jaccard(patterns[i])
	}
	return mean / float64(max(1, len(patterns)-1))
}

// hotAndCold counts the blocks that are in at least 80% of the patterns, and those in none.
func (h *history) hotAndCold(blocks int) (hot, cold int) {
	counts := make([]uint8, blocks+63)
	for pair := range slices.Chunk(h.pairs[h.start:], 2) {
		for word := uint64(pair[1]); word != 0; word &= word - 1 {
			counts[64*pair[0]+int64(bits.TrailingZeros64(word))]++
		}
	}
	for _, n := range counts[:blocks] {
		if n == 0 {
			cold++
		} else if 5*int(n) >= 4*len(h.lengths) {
			hot++
		}
	}
	return hot, cold
}

// state saves or loads the patterns. A load drops those that were made with another block size.
func (h *history) state(r *state.Registry, prefix string, blocks int) {
	stored := history{
		pairs:   state.Slice(r, prefix+"patterns", h.pairs[h.start:]),
		lengths: state.Slice(r, prefix+"pattern_lengths", h.lengths),
	}
	if state.Value(r, prefix+"blocks", blocks) != blocks {
		stored = history{}
	}
	if !stored.fits(blocks) {
		r.Fail(fmt.Errorf("%q does not hold patterns of %d blocks", prefix+"patterns", blocks))
	}
	r.OnLoad(func() { *h = stored })
}

// fits reports whether loaded numbers are patterns of that many blocks.
func (h *history) fits(blocks int) bool {
	left := len(h.pairs)
	for _, n := range h.lengths {
		if n < 0 || n > left || n%2 != 0 {
			return false
		}
		left -= n
	}
	for pair := range slices.Chunk(h.pairs, 2) {
		if pair[0] < 0 || pair[0] >= int64(kernels.CeilDiv(blocks, 64)) {
			return false
		}
	}
	return left == 0 && len(h.lengths) <= historyLength
}
