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

// loaded is a batch, or the reason that no more will come.
type loaded[B any] struct {
	batch    B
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

// Source is the data of one pass. It sets At and Len, or else Stream.
type Source[B any] struct {
	// At returns a batch that is in memory, by its number in the epoch.
	At  func(i int) B
	Len int

	// Stream yields the batches from [Config.First] on, and may block.
	Stream func(ctx context.Context) iter.Seq2[B, error]
}

// feed reads a Source: directly if it is in memory, and otherwise
// ahead of its reader, on a goroutine.
type feed[B any] struct {
	at      func(i int) B
	next, n int

	ahead  chan loaded[B] // nil when reading directly
	depth  int            // a burst fills ahead at least this far, and starts at half of it
	wake   chan struct{}
	closed atomic.Bool
	cancel context.CancelFunc
}

func openFeed[B any](ctx context.Context, source Source[B], first, devices int) *feed[B] {
	if source.At != nil {
		return &feed[B]{at: source.At, next: first, n: source.Len}
	}
	loading, cancel := context.WithCancel(ctx)
	depth := max(minAhead, 2*devices)
	f := &feed[B]{ahead: make(chan loaded[B], max(depth, maxAhead)), depth: depth, wake: make(chan struct{}, 1), cancel: cancel}
	var last error
	go catch(func() {
		// A loader that gives up in silence must not look like a finished epoch.
		last = cmp.Or(f.readAhead(source.Stream(loading)), ctx.Err(), errEnd)
	}, func(e *recoveredPanic) {
		f.ahead <- loaded[B]{err: last, panicked: e}
		close(f.ahead)
	})
	return f
}

func (f *feed[B]) readAhead(batches iter.Seq2[B, error]) error {
	burst := time.Now()
	for batch, err := range batches {
		if err != nil {
			return err
		}
		f.ahead <- loaded[B]{batch: batch}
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

func (f *feed[B]) low() bool { return len(f.ahead) <= f.depth/2 }

func (f *feed[B]) wakeLoader() {
	select {
	case f.wake <- struct{}{}:
	default:
	}
}

// poll returns the next item if that needs no waiting. If it does, the caller
// may receive one from f.ahead.
func (f *feed[B]) poll() (item loaded[B], ok bool) {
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
	case f.next < f.n:
		item.batch = f.at(f.next)
		f.next++
	default:
		item.err = errEnd
	}
	return item, true
}

// close stops the loader and waits for it.
func (f *feed[B]) close() {
	if f.ahead != nil {
		f.closed.Store(true)
		f.cancel()
		f.wakeLoader()
		for range f.ahead {
		}
	}
}
