package pool

import (
	"sync"
	"time"
)

const (
	// A loss is followed by some times as much work without helpers: twice as
	// much after a hiccup, and doubling while losses recur, until they cost under 2%.
	maxStrikes  = 6
	longestRest = 250 * time.Millisecond

	// Gains are set against later losses, up to maxCredit, and from goodCredit on
	// they wipe out the strikes. A trial lets a sleeping helper miss a pass or two.
	maxCredit   = 20 * time.Millisecond
	goodCredit  = 40 * patience
	trialCredit = 3 * patience
)

// ledger decides whether jobs are shared, from the time that sharing has saved.
// Without a core of its own a helper only costs time: it spins on the caller's
// core, or is descheduled in the middle of a chunk that the caller waits for.
type ledger struct {
	mu      sync.Mutex
	balance time.Duration // since the last rest, at most maxCredit
	rest    time.Duration // of work still to be done alone
	strikes int           // rests in a row
	absent  bool          // whether no helper came to the last shared job
}

// account is the process's one ledger, since its jobs compete for the same cores.
var account ledger

func (l *ledger) resting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.rest > 0
}

// shared records what a shared job saved, which is negative for a loss.
func (l *ledger) shared(saved time.Duration, absent bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if absent && l.absent {
		saved -= patience // it woke late and spun for nothing, perhaps on the caller's core
	}
	l.balance, l.absent = min(l.balance+saved, maxCredit), absent
	switch {
	case l.balance >= goodCredit:
		l.strikes = 0
	case l.balance < -trialCredit:
		l.strikes = min(l.strikes+1, maxStrikes)
		l.balance, l.rest = 0, min(min(-l.balance, longestRest)<<l.strikes, longestRest)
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
