// Package rounds times several ways of doing a job against each other on a
// machine whose speed drifts. The sides take short turns, one each in a round,
// and a ratio is the median of the ratios within the rounds.
package rounds

import (
	"fmt"
	"slices"
	"time"
)

// Side is one way of doing the job.
type Side interface {
	// Turn warms up for a quarter of length, and then times calls for about
	// length. A turn of length 0 is one timed call and nothing else.
	Turn(length time.Duration) (Sample, error)
}

// Sample is the mean cost of a call in one turn.
type Sample struct {
	Nanoseconds float64
	Allocs      float64
	Bytes       float64 // allocated
}

// Match is a comparison in progress.
type Match struct {
	// Series holds each side's samples, in the order given to Start.
	Series []Series

	sides  []Side
	length time.Duration
}

// Start gives each side one turn that does not count, in which it faults in
// its pages and grows its buffers.
func Start(length time.Duration, sides ...Side) (*Match, error) {
	m := &Match{Series: make([]Series, len(sides)), sides: sides, length: length}
	if err := m.Round(); err != nil {
		return nil, err
	}
	clear(m.Series)
	return m, nil
}

// Round gives each side a turn. Every other round runs backwards, so that a
// steady drift favours nobody.
func (m *Match) Round() error {
	order := slices.All(m.sides)
	if m.Rounds()%2 == 1 {
		order = slices.Backward(m.sides)
	}
	for i, side := range order {
		sample, err := side.Turn(m.length)
		if err != nil {
			return fmt.Errorf("side %d of %d: %w", i+1, len(m.sides), err)
		}
		m.Series[i] = append(m.Series[i], sample)
	}
	return nil
}

// Rounds returns the number of rounds played.
func (m *Match) Rounds() int { return len(m.Series[0]) }
