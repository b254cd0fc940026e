package hf

import (
	"cmp"
	"encoding/binary"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
)

// sampler picks each next token from its logits.
type sampler[A grad.Float] struct {
	temperature, topP float64
	random            *rand.Rand
	candidates        []candidate
}

// candidate is a token with a multiple of its probability.
type candidate struct {
	token  int
	weight float64
}

func newSampler[A grad.Float](o GenerateOptions) *sampler[A] {
	// ChaCha8 gives unrelated first draws for neighbouring seeds.
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], o.Seed)
	return &sampler[A]{temperature: o.Temperature, topP: o.TopP, random: rand.New(rand.NewChaCha8(seed))}
}

func (s *sampler[A]) pick(logits []A) (int, error) {
	peak := slices.Max(logits)
	if math.IsNaN(float64(peak)) || math.IsInf(float64(peak), 0) {
		return 0, errors.New("the model's logits are not finite")
	}
	if s.temperature == 0 {
		return slices.Index(logits, peak), nil
	}
	s.candidates = s.candidates[:0]
	var total float64
	for token, logit := range logits {
		weight := float64(exact.Exp32(float32(float64(logit-peak) / s.temperature)))
		if weight > 0 {
			s.candidates = append(s.candidates, candidate{token, weight})
			total += weight
		}
	}
	if s.topP > 0 && s.topP < 1 {
		total = s.keepNucleus(total)
	}
	rest := float64(s.random.Float64() * total)
	for _, c := range s.candidates {
		rest -= c.weight
		if rest < 0 {
			return c.token, nil
		}
	}
	return slices.Index(logits, peak), nil // Rounding has left a little over.
}

// keepNucleus keeps the fewest candidates that have the share topP of the total, and returns their weight.
func (s *sampler[A]) keepNucleus(total float64) (kept float64) {
	// Candidates below this weight cannot add up to the share that is dropped, so they need not be sorted.
	least := (1 - s.topP) * total / float64(len(s.candidates))
	s.candidates = slices.DeleteFunc(s.candidates, func(c candidate) bool { return c.weight < least })
	slices.SortFunc(s.candidates, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.weight, a.weight), cmp.Compare(a.token, b.token))
	})
	for i, c := range s.candidates {
		kept += c.weight
		if kept >= s.topP*total {
			s.candidates = s.candidates[:i+1]
			break
		}
	}
	return kept
}
