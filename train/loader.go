package train

import (
	"context"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/train/internal/layout"
)

// Loader supplies the micro-batches of each epoch.
type Loader[B any] interface {
	// Batches gives the epoch's micro-batches from number skip onward, where
	// skip may be their full number. It gives the same ones whenever it is
	// asked, which is what makes resuming exact.
	//
	// The Trainer reads batches ahead on another goroutine, so a batch's
	// memory must not be reused. It waits for that goroutine before it
	// returns, so a loader that blocks must give up when ctx ends.
	Batches(ctx context.Context, epoch, skip int) iter.Seq2[B, error]

	// Len is the number of micro-batches in an epoch, or -1 if it is unknown.
	// An epoch ends when Batches does. Len is for display, and to refuse to
	// resume in the middle of an epoch whose length has changed.
	Len() int
}

// Slice serves ready batches, in the same order in every epoch.
func Slice[B any](batches []B) Loader[B] {
	at := func(i int) B { return batches[i] }
	return &loader[B]{layout: layout.OfSlice(len(batches)), index: func(int) func(int) B { return at }}
}

// Shuffled cuts items into batches of the given size, the last one short. The
// order depends on seed and the epoch alone. Each batch is a new slice, and
// items is left as it is.
func Shuffled[T any](items []T, size int, seed uint64) Loader[[]T] {
	if size < 1 {
		return &loader[[]T]{err: configError("Shuffled needs a batch size of at least 1, got %d", size)}
	}
	return &loader[[]T]{layout: layout.OfShuffled(len(items), size, seed), index: func(epoch int) func(int) []T {
		order := rand.New(rand.NewPCG(seed, uint64(epoch))).Perm(len(items))
		return func(i int) []T {
			picks := order[i*size:]
			batch := make([]T, min(size, len(picks)))
			for j := range batch {
				batch[j] = items[picks[j]]
			}
			return batch
		}
	}}
}

// Stream serves batches of unknown number from open, which must keep the
// promises of [Loader.Batches].
func Stream[B any](open func(ctx context.Context, epoch, skip int) iter.Seq2[B, error]) Loader[B] {
	if open == nil {
		return &loader[B]{err: configError("Stream needs a function, got nil")}
	}
	return &loader[B]{layout: layout.OfLength(-1), stream: open}
}

// Shard keeps every size-th batch of l, starting at rank: one process's share
// of the data. A loader other than [Slice] and [Shuffled] still loads the
// batches in between.
func Shard[B any](l Loader[B], rank, size int) Loader[B] {
	if check.Nil(l) {
		return &loader[B]{err: configError("Shard needs a loader, got nil")}
	}
	if rank < 0 || rank >= size {
		return &loader[B]{err: configError("Shard needs 0 <= rank < size, got rank %d of %d", rank, size)}
	}
	shard := &loader[B]{whole: l, rank: rank, size: size}
	if own, ok := l.(*loader[B]); ok && own.stream == nil {
		shard.err = own.err
		shard.index = func(epoch int) func(int) B {
			at := own.index(epoch)
			return func(i int) B { return at(rank + i*size) }
		}
		return shard
	}
	shard.stream = func(ctx context.Context, epoch, skip int) iter.Seq2[B, error] {
		return func(yield func(B, error) bool) {
			if skip > layout.EveryNth(math.MaxInt, rank, size) {
				return
			}
			// Start after the last batch that was served rather than at the next
			// one, which may lie beyond the end of the data.
			i := 0
			if skip > 0 {
				i = rank + (skip-1)*size + 1
			}
			for batch, err := range batchesOf(ctx, l.Batches, epoch, i) {
				if (err != nil || i%size == rank) && !yield(batch, err) || err != nil {
					return
				}
				i++
			}
		}
	}
	return shard
}

// loader is what this package's functions return. It has index, stream or err.
type loader[B any] struct {
	// index is for data in memory. That never waits, so the Trainer reads it
	// directly and saves a goroutine's wake-up for each batch.
	index  func(epoch int) (at func(i int) B)
	stream func(ctx context.Context, epoch, skip int) iter.Seq2[B, error]
	err    error // of a constructor's arguments; New refuses the loader

	layout     layout.Layout // unless it is a shard of whole, whose Len may change
	whole      anyLoader
	rank, size int
}

func (l *loader[B]) Len() int       { return l.describe().Len }
func (l *loader[B]) mistake() error { return l.err }

func (l *loader[B]) describe() layout.Layout {
	if l.whole != nil && l.err == nil {
		return layoutOf(l.whole).Shard(l.rank, l.size)
	}
	return l.layout
}

func (l *loader[B]) Batches(ctx context.Context, epoch, skip int) iter.Seq2[B, error] {
	switch {
	case l.err != nil:
		return failing[B](l.err)
	case skip < 0:
		return failing[B](configError("a loader cannot skip %d batches", skip))
	case l.stream != nil:
		return batchesOf(ctx, l.stream, epoch, skip)
	}
	return func(yield func(B, error) bool) {
		at := l.index(epoch)
		for i := skip; i < l.Len() && yield(at(i), nil); i++ {
		}
	}
}

// anyLoader is a Loader of any type of batch.
type anyLoader interface{ Len() int }

// layoutOf returns all that can be known of how l cuts and orders its data.
func layoutOf(l anyLoader) layout.Layout {
	if known, ok := l.(interface{ describe() layout.Layout }); ok {
		return known.describe()
	}
	return layout.OfLength(l.Len())
}

func checkLoader(field string, l anyLoader) error {
	if check.Nil(l) {
		return configError("%s is nil", field)
	}
	if bad, ok := l.(interface{ mistake() error }); ok && bad.mistake() != nil {
		return fmt.Errorf("%w (in %s)", bad.mistake(), field)
	}
	return nil
}

// batchesOf calls a user's function, whose nil result would panic in a range.
func batchesOf[B any](ctx context.Context, open func(context.Context, int, int) iter.Seq2[B, error], epoch, skip int) iter.Seq2[B, error] {
	if batches := open(ctx, epoch, skip); batches != nil {
		return batches
	}
	return failing[B](configError("the loader returned a nil iterator"))
}

func failing[B any](err error) iter.Seq2[B, error] {
	return func(yield func(B, error) bool) {
		var none B
		yield(none, err)
	}
}
