package train_test

import (
	"context"
	"iter"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

func read[B any](l train.Loader[B], epoch, skip int) (all []B, err error) {
	for b, err := range l.Batches(context.Background(), epoch, skip) {
		if err != nil {
			return all, err
		}
		all = append(all, b)
	}
	return all, nil
}

var ten = []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}

// strict is a user's loader that panics if asked to skip beyond its end.
type strict []int

func (s strict) Len() int { return len(s) }

func (s strict) Batches(ctx context.Context, epoch, skip int) iter.Seq2[int, error] {
	return train.Slice(s[skip:]).Batches(ctx, epoch, 0)
}

func TestShuffledServesEachItemOnceInAnOrderFixedBySeedAndEpoch(t *testing.T) {
	items := slices.Clone(ten)
	l := train.Shuffled(items, 4, 7)
	first := must(read(l, 0, 0))
	assert.Equal(t, 3, l.Len())
	assert.Equal(t, []int{4, 4, 2}, []int{len(first[0]), len(first[1]), len(first[2])})
	assert.ElementsMatch(t, ten, slices.Concat(first...))
	assert.Equal(t, first[1:], must(read(train.Shuffled(items, 4, 7), 0, 1)))
	assert.NotEqual(t, first, must(read(l, 1, 0)))
	assert.NotEqual(t, first, must(read(train.Shuffled(items, 4, 8), 0, 0)))
	assert.NotEqual(t, must(read(l, 1, 0)), must(read(train.Shuffled(items, 4, 8), 0, 0)))

	clear(first[0])
	assert.Equal(t, ten, items, "a batch is a copy")
}

// A checkpoint holds a batch number, so the order must outlast releases of Go
// and be the same on every machine.
func TestShuffledOrderNeverChanges(t *testing.T) {
	assert.Equal(t, [][]int{{6, 1, 9, 0, 3, 2, 5, 4, 7, 8}}, must(read(train.Shuffled(ten, math.MaxInt, 7), 3, 0)))
}

func TestShardKeepsEverySizethBatchFromAnySkip(t *testing.T) {
	for name, whole := range map[string]train.Loader[int]{"Slice": train.Slice(ten), "a user's": strict(ten)} {
		for rank, want := range [][]int{{0, 4, 8}, {1, 5, 9}, {2, 6}, {3, 7}} {
			l := train.Shard(whole, rank, 4)
			assert.Equal(t, len(want), l.Len(), name)
			for skip := range len(want) + 1 {
				assert.True(t, slices.Equal(want[skip:], must(read(l, 0, skip))), "%s, rank %d, skip %d", name, rank, skip)
			}
			assert.Empty(t, must(read(l, 0, math.MaxInt)), name)
		}
		assert.Equal(t, []int{3, 7}, must(read(train.Shard(train.Shard(whole, 1, 2), 1, 2), 0, 0)), name)
		none := train.Shard(whole, 11, math.MaxInt)
		assert.Zero(t, none.Len(), name)
		assert.Empty(t, must(read(none, 0, 0)), name)
	}
}

func TestShardPassesOnAnErrorInAnotherRanksBatch(t *testing.T) {
	l := train.Shard(tapped(batches(0, 1, 2), func(_ context.Context, i int) error { return []error{nil, errBoom}[i] }), 0, 2)
	got, err := read(l, 0, 0)
	assert.Equal(t, batches(0), got)
	assert.ErrorIs(t, err, errBoom)
	assert.Equal(t, -1, l.Len())
}

func TestStreamIsOpenedWithTheEpochAndSkip(t *testing.T) {
	l := train.Stream(func(ctx context.Context, epoch, skip int) iter.Seq2[int, error] {
		return train.Slice([]int{epoch, skip}).Batches(ctx, 0, 0)
	})
	assert.Equal(t, []int{3, 5}, must(read(l, 3, 5)))
	assert.Equal(t, -1, l.Len())
}

func TestLoadersStopWhenTheirReaderDoes(t *testing.T) {
	for _, l := range []train.Loader[int]{train.Slice(ten), train.Shard[int](strict(ten), 1, 2)} {
		calls := 0
		l.Batches(t.Context(), 0, 0)(func(int, error) bool { calls++; return false })
		assert.Equal(t, 1, calls)
	}
}

func TestBadArgumentsMakeLoadersThatFail(t *testing.T) {
	good := train.Shuffled(ten, 2, 0)
	for _, l := range []train.Loader[[]int]{
		train.Shuffled(ten, 0, 0), train.Stream[[]int](nil), train.Shard[[]int](nil, 0, 1),
		train.Shard(good, -1, 1), train.Shard(good, 0, 0), train.Shard(train.Shuffled(ten, -1, 0), 0, 1),
		train.Stream(func(context.Context, int, int) iter.Seq2[[]int, error] { return nil }),
	} {
		_, err := read(l, 0, 0)
		require.ErrorIs(t, err, grad.ErrConfig)
		assert.LessOrEqual(t, l.Len(), 0)
	}
	for _, l := range []train.Loader[[]int]{good, train.Stream(good.Batches), train.Shard(train.Stream(good.Batches), 0, 1)} {
		_, err := read(l, 0, -1)
		assert.ErrorIs(t, err, grad.ErrConfig)
	}
}
