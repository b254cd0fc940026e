package hf

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

// A Pair is two texts whose embeddings should be close, such as a query and its answer.
type Pair struct {
	_ [0]func()

	Anchor, Positive Sequence

	// Negatives are texts that should be far from the Anchor. There may be none.
	Negatives []Sequence
}

const (
	contrastiveScale = 20

	// groupTokens is how many tokens are embedded at once. Products gain little from more rows.
	groupTokens = 512

	// groupAnchors is how many anchors are scored at once, which keeps the scores' memory linear in the batch.
	groupAnchors = 256
)

// ContrastiveLoss is sentence-transformers' MultipleNegativesRankingLoss, on cosines times 20: each Anchor must pick its
// Positive from all Positives and Negatives of the batch. The metric "accuracy" is the share that does.
//
// Such a loss changes if its batch is split, so give it the whole batch, and do not accumulate. It embeds a few sequences at
// a time, and does so again in the backward pass. A batch of any size then gets its exact gradient, in memory that hardly grows.
func (m *Model[A]) ContrastiveLoss(t *nn.Tape[A], batch []Pair) nn.Loss[A] {
	if !m.ready(t) {
		return nn.Loss[A]{}
	}
	// The anchors come first, then their positives in the same order, then the negatives.
	n := len(batch)
	texts := make([]Sequence, 2*n)
	for i, pair := range batch {
		texts[i], texts[n+i] = pair.Anchor, pair.Positive
		texts = append(texts, pair.Negatives...)
		for _, s := range append([]Sequence{pair.Anchor, pair.Positive}, pair.Negatives...) {
			if err := checkSequence(m.config, s); err != nil {
				t.Fail(fmt.Errorf("%w: a sequence of pair %d of the batch %w", grad.ErrShape, i, err))
				return nn.Loss[A]{}
			}
		}
	}
	embeddings := m.embedInGroups(t, texts)
	candidates := nn.Gather(embeddings, consecutive(n, len(texts)))

	var terms []nn.Value[A]
	var hits float64
	for first := 0; first < n || first == 0; first += groupAnchors {
		anchors := consecutive(first, min(first+groupAnchors, n))
		var accuracy float64
		terms = append(terms, t.Recompute(func() nn.Value[A] {
			scores := nn.Scale(nn.MatMulT(nn.Gather(embeddings, anchors), candidates), contrastiveScale)
			accuracy, _ = nn.Accuracy(scores, anchors)
			return nn.CrossEntropy(scores, anchors).Terms
		}))
		hits += float64(accuracy * float64(len(anchors)))
	}
	t.Metric("accuracy", hits/float64(max(n, 1)), float64(n))
	return nn.Loss[A]{Terms: nn.Stack(terms...), Weight: float64(n)}
}

// embedInGroups returns the embeddings of sequences that have been checked, at unit length.
func (m *Model[A]) embedInGroups(t *nn.Tape[A], texts []Sequence) nn.Value[A] {
	var groups []nn.Value[A]
	for {
		count, size := 0, 0
		for count < len(texts) && (count == 0 || size+len(texts[count].IDs) <= groupTokens) {
			size += len(texts[count].IDs)
			count++
		}
		in := m.tokens(t, texts[:count])
		if in == nil {
			return nn.Value[A]{}
		}
		embed := func() nn.Value[A] { return nn.Normalize(m.embed(t, in)) }
		texts = texts[count:]
		if len(groups) == 0 && len(texts) == 0 {
			return embed() // Running the only group twice would save no memory.
		}
		groups = append(groups, t.Recompute(embed))
		if len(texts) == 0 {
			return nn.Stack(groups...)
		}
	}
}

// consecutive returns the numbers from first up to end, without end.
func consecutive(first, end int) []int {
	numbers := make([]int, end-first)
	for i := range numbers {
		numbers[i] = first + i
	}
	return numbers
}
