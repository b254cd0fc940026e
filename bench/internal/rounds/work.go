package rounds

import (
	"runtime"
	"time"
)

// SlowCall is the time above which a call needs no warm-up: it has been
// through far more data than any cache holds. One such call is a whole turn.
const SlowCall = 100 * time.Millisecond

// Work is a Side that runs in this process.
type Work struct {
	// Call does the job once.
	Call func() error

	// Prepare, if set, runs before each Call, off the clock.
	Prepare func() error

	// Enter, if set, runs before each turn, and what it returns runs after.
	Enter func() (leave func())
}

// Func returns the Work that calls f, which cannot fail.
func Func(f func()) Work {
	return Work{Call: func() error { f(); return nil }}
}

// Turn implements Side. The allocations are those of the whole process during
// the whole turn, because counting them stops the world, which must not come
// between the warm-up and the timed calls.
func (w Work) Turn(length time.Duration) (Sample, error) {
	if w.Enter != nil {
		defer w.Enter()()
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	charged, timed, err := w.repeat(length / 4)
	calls := timed
	if err == nil && length > 0 && charged < SlowCall*time.Duration(timed) {
		charged, timed, err = w.repeat(length)
		calls += timed
	}
	if err != nil {
		return Sample{}, err
	}
	runtime.ReadMemStats(&after)
	return Sample{
		Nanoseconds: float64(charged) / float64(timed),
		Allocs:      float64(after.Mallocs-before.Mallocs) / float64(calls),
		Bytes:       float64(after.TotalAlloc-before.TotalAlloc) / float64(calls),
	}, nil
}

// repeat makes calls until length has passed, and at least one. Where nothing
// has to be prepared it reads the clock only between growing batches of them.
func (w Work) repeat(length time.Duration) (charged time.Duration, calls int, err error) {
	for start := time.Now(); calls == 0 || time.Since(start) < length; {
		batch := 1 + calls/8
		if w.Prepare != nil {
			batch = 1
			if err := w.Prepare(); err != nil {
				return 0, 0, err
			}
		}
		begin := time.Now()
		for range batch {
			if err := w.Call(); err != nil {
				return 0, 0, err
			}
		}
		charged += time.Since(begin)
		calls += batch
	}
	return charged, calls, nil
}
