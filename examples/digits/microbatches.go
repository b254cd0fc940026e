package main

import (
	"context"
	"iter"
	"slices"

	"github.com/gradfold/gradfold/examples/internal/mlp"
	"github.com/gradfold/gradfold/train"
)

// microBatches shuffles the samples, and serves each batch in micro-batches of
// at most size. The batches are the same at every size.
func microBatches(samples mlp.Batch, batch, size int, seed uint64) train.Loader[mlp.Batch] {
	if batch%size == 0 {
		return train.Shuffled(samples, size, seed)
	}
	each := groups(batch, size)
	return unevenCuts{train.Shuffled(samples, batch, seed), size, each, len(samples)/batch*each + groups(len(samples)%batch, size)}
}

// unevenCuts is the loader for a size that leaves each batch's last micro-batch short.
type unevenCuts struct {
	batches           train.Loader[mlp.Batch]
	size              int
	perBatch, inEpoch int // micro-batches
}

func (u unevenCuts) Len() int { return u.inEpoch }

func (u unevenCuts) Batches(ctx context.Context, epoch, skip int) iter.Seq2[mlp.Batch, error] {
	return func(yield func(mlp.Batch, error) bool) {
		done := skip % u.perBatch * u.size // samples of the first batch
		for batch, err := range u.batches.Batches(ctx, epoch, skip/u.perBatch) {
			if err != nil {
				yield(nil, err)
				return
			}
			for microBatch := range slices.Chunk(batch[min(done, len(batch)):], u.size) {
				if !yield(microBatch, nil) {
					return
				}
			}
			done = 0
		}
	}
}

// groups returns how many groups of at most size it takes to hold n things.
func groups(n, size int) int { return (n + size - 1) / size }
