package pool

import (
	"sync"
	"time"
)

const (
	// After sharing has lost time, jobs run without helpers for a multiple of that
	// time. The multiple starts at 2 and doubles with each loss in a row, up to
	// 2^maxLosses, at which the losses cost under 2%.
	maxLosses    = 6
	longestPause = 250 * time.Millisecond

	// Time that sharing has saved is set against later losses, up to maxSaved.
	maxSaved = 20 * time.Millisecond
	// Saving this much ends a series of losses.
	recoverySaved = 40 * spinTime
	// Losing this little is tolerated, so that a sleeping helper may miss a job or two.
	toleratedLoss = 3 * spinTime
)

// backoff decides whether jobs are shared, from the time that sharing has saved.
// Without a core of its own a helper only costs time: it spins on the caller's
// core, or is descheduled in the middle of a chunk that the caller waits for.
type backoff struct {
	mu         sync.Mutex
	saved      time.Duration // the net gain since the last pause
	pause      time.Duration // the work still to be done without helpers
	losses     int           // the number of pauses in a row
	missedLast bool          // whether no helper came to the last shared job
}

// policy decides whether jobs are shared, and hears how they went.
type policy interface {
	paused() bool
	// offered is called when a job is on offer, before its caller starts on it.
	offered(j *Job)
	recordShared(saved time.Duration, missed bool)
	recordAlone(took time.Duration)
}

// sharing is the policy of the whole process, since its jobs compete for the same cores.
var sharing policy = new(backoff)

func (*backoff) offered(*Job) {}

func (b *backoff) paused() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.pause > 0
}

// recordShared records the time that a shared job saved, which is negative for a
// loss, and whether all helpers missed the job.
func (b *backoff) recordShared(saved time.Duration, missed bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if missed && b.missedLast {
		saved -= spinTime // The helper woke late and spun for nothing, perhaps on the caller's core.
	}
	b.saved, b.missedLast = min(b.saved+saved, maxSaved), missed
	switch {
	case b.saved >= recoverySaved:
		b.losses = 0
	case b.saved < -toleratedLoss:
		b.losses = min(b.losses+1, maxLosses)
		b.saved, b.pause = 0, min(min(-b.saved, longestPause)<<b.losses, longestPause)
	}
}

// recordAlone shortens the pause by a job that ran without helpers.
func (b *backoff) recordAlone(took time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.pause = max(0, b.pause-took)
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

// worked estimates the time spent on a core. It counts the longest chunk as an
// average one, because any time without a core is most likely in that chunk.
func (s *stopwatch) worked() time.Duration {
	others := s.elapsed - s.longest
	return others + others/time.Duration(max(1, s.laps-1))
}
