package pipeline

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync/atomic"
	"time"
)

// errEnd is the end of an epoch's data. It is not io.EOF, which a loader may
// well fail with.
var errEnd = errors.New("end of the data")

// loaded is the reason that no more batches will come. The zero value is one more batch.
type loaded struct {
	err      error
	panicked *recoveredPanic
}

// A loader's goroutine reads in bursts, because waking it costs microseconds.
// A burst ends at minAhead batches, unless they come so fast that they must be
// small: then it goes on for burstTime, up to maxAhead.
const (
	minAhead  = 8
	maxAhead  = 256
	burstTime = 200 * time.Microsecond
)

// Source is the data of one pass. The pipeline knows a batch only by its number in
// the epoch. Data in memory needs only Len.
type Source struct {
	Len int

	// Stream loads the batches from [Config.First] on, and may block. It yields nil
	// for each, and keeps it until Release.
	Stream  func(ctx context.Context) iter.Seq[error]
	Release func(batch int)
}

// Backlog is the most batches that a Stream has loaded and not yet seen released.
func Backlog(devices int) int { return max(maxAhead, 2*devices) + devices + 1 }

// feed reads a Source: directly if it is in memory, and otherwise
// ahead of its reader, on a goroutine.
type feed struct {
	left int // of the batches in memory

	ahead  chan loaded // nil when reading directly
	depth  int         // a burst fills ahead at least this far, and starts at half of it
	wake   chan struct{}
	closed atomic.Bool
	cancel context.CancelFunc
}

func openFeed(ctx context.Context, source Source, first, devices int) *feed {
	if source.Stream == nil {
		return &feed{left: source.Len - first}
	}
	loading, cancel := context.WithCancel(ctx)
	depth := max(minAhead, 2*devices)
	f := &feed{ahead: make(chan loaded, max(depth, maxAhead)), depth: depth, wake: make(chan struct{}, 1), cancel: cancel}
	var last error
	go catch(func() {
		// A loader that gives up in silence must not look like a finished epoch.
		last = cmp.Or(f.readAhead(source.Stream(loading)), ctx.Err(), errEnd)
	}, func(e *recoveredPanic) {
		f.ahead <- loaded{err: last, panicked: e}
		close(f.ahead)
	})
	return f
}

func (f *feed) readAhead(batches iter.Seq[error]) error {
	burst := time.Now()
	for err := range batches {
		if err != nil {
			return err
		}
		f.ahead <- loaded{}
		if n := len(f.ahead); n == cap(f.ahead) || n >= f.depth && time.Since(burst) > burstTime {
			for !f.low() && !f.closed.Load() {
				<-f.wake
			}
			burst = time.Now()
		}
		if f.closed.Load() {
			break
		}
	}
	return nil
}

func (f *feed) low() bool { return len(f.ahead) <= f.depth/2 }

func (f *feed) wakeLoader() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// poll returns the next item if that needs no waiting. If it does, the caller
// may receive one from f.ahead.
func (f *feed) poll() (item loaded, ok bool) {
	switch {
	case f.ahead != nil:
		select {
		case item = <-f.ahead:
			ok = true
		default:
		}
		if f.low() {
			f.wakeLoader()
		}
		return item, ok
	case f.left > 0:
		f.left--
	default:
		item.err = errEnd
	}
	return item, true
}

// close stops the loader and waits for it.
func (f *feed) close() {
	if f.ahead != nil {
		f.closed.Store(true)
		f.cancel()
		f.wakeLoader()
		for range f.ahead {
		}
	}
}
