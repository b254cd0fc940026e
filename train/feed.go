package train

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"sync/atomic"
)

// errEnd is the end of an epoch's data. It is not io.EOF, which a loader may
// well fail with.
var errEnd = errors.New("end of the data")

// loaded is a batch, or the reason that no more will come.
type loaded[B any] struct {
	batch   B
	err     error
	escaped *escape
}

// feed reads one epoch of a Loader: directly if it is in memory, and otherwise
// ahead of its reader, on a goroutine.
type feed[B any] struct {
	at      func(i int) B
	next, n int

	ahead  chan loaded[B] // nil when reading directly
	closed atomic.Bool
	cancel context.CancelFunc
}

func openFeed[B any](ctx context.Context, l Loader[B], epoch, skip, depth int) *feed[B] {
	if l, ok := l.(indexed[B]); ok {
		return &feed[B]{at: l.open(epoch), next: skip, n: l.n}
	}
	loading, cancel := context.WithCancel(ctx)
	f := &feed[B]{ahead: make(chan loaded[B], depth), cancel: cancel}
	var last error
	go catch(func() {
		// A loader that gives up in silence must not look like a finished epoch.
		last = cmp.Or(f.readAhead(batchesOf(loading, l.Batches, epoch, skip)), ctx.Err(), errEnd)
	}, func(e *escape) {
		f.ahead <- loaded[B]{err: last, escaped: e}
		close(f.ahead)
	})
	return f
}

// readAhead cannot block on the channel for good, since close drains it.
func (f *feed[B]) readAhead(batches iter.Seq2[B, error]) error {
	for batch, err := range batches {
		if err != nil {
			return err
		}
		if f.ahead <- (loaded[B]{batch: batch}); f.closed.Load() {
			break
		}
	}
	return nil
}

// poll returns the next item if that needs no waiting.
func (f *feed[B]) poll() (item loaded[B], ok bool) {
	switch {
	case f.ahead != nil:
		select {
		case item = <-f.ahead:
		default:
			return item, false
		}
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
		for range f.ahead {
		}
	}
}
