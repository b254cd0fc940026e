package pool

import (
	"sync"
	"time"
)

const (
	// A loss is followed by this many times as much work without helpers, so on
	// a busy machine they cost under 2%.
	restPerLoss = 64
	longestRest = 250 * time.Millisecond

	// Gains up to maxCredit are set against later losses, so that one hiccup
	// starts no rest. A trial is enough for a sleeping helper to miss a pass or two.
	maxCredit   = 20 * time.Millisecond
	trialCredit = 3 * patience
)

// ledger decides whether jobs are shared, from the time that sharing has saved.
// Without a core of its own a helper only costs time: it spins on the caller's
// core, or is descheduled in the middle of a chunk that the caller waits for.
type ledger struct {
	mu      sync.Mutex
	balance time.Duration // since the last rest, at most maxCredit
	rest    time.Duration // of work still to be done alone
}

// account is the process's one ledger, since its jobs compete for the same cores.
var account ledger

func (l *ledger) resting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rest > 0
}

// shared records what a shared job saved, which is negative for a loss.
func (l *ledger) shared(saved time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.balance = min(l.balance+saved, maxCredit); l.balance < -trialCredit {
		l.balance, l.rest = 0, min(-l.balance*restPerLoss, longestRest)
	}
}

// alone records a job that was done during a rest.
func (l *ledger) alone(took time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.rest = max(0, l.rest-took)
}

// stopwatch times one goroutine's chunks.
type stopwatch struct {
	start            time.Time
	elapsed, longest time.Duration
	laps             int
}

func (s *stopwatch) lap(elapsed time.Duration) {
	s.elapsed, s.longest, s.laps = elapsed, max(s.longest, elapsed-s.elapsed), s.laps+1
}

// worked takes the longest chunk for an average one: if the goroutine lost its
// core for a while, it was there.
func (s *stopwatch) worked() time.Duration {
	rest := s.elapsed - s.longest
	return rest + rest/time.Duration(max(1, s.laps-1))
}
