package collectivetest

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestExchangeDeliversByRankAndCountsOnlyWhatLeaves(t *testing.T) {
	group := Group(3)
	errs := Run(group, func(m *Member) error {
		me := byte(m.Rank())
		recv := [][]byte{{9, 9}, {9, 9}, {9, 9}}
		err := m.Exchange(t.Context(), [][]byte{{me, 0}, {me, 1}, {me, 2}}, recv)
		want := [][]byte{{0, me}, {1, me}, {2, me}}
		want[me] = []byte{9, 9}
		assert.Equal(t, want, recv)
		assert.EqualValues(t, 4, m.BytesSent())
		assert.Equal(t, 1, m.Exchanges())
		return err
	})
	assert.Equal(t, make([]error, 3), errs)
}

func TestLengthsThatDisagreeBreakTheJobForAll(t *testing.T) {
	for _, err := range Run(Group(2), func(m *Member) error {
		return m.Exchange(t.Context(), [][]byte{{1}, {1}}, make([][]byte, 2))
	}) {
		assert.ErrorIs(t, err, ErrBroken)
		assert.ErrorContains(t, err, "sent 1 bytes to rank 1, which expected 0")
	}
}

func TestAContextEndsAWaitAndBreaksTheJob(t *testing.T) {
	group, none := Group(2), make([][]byte, 2)
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		for group[0].Exchanges() == 0 {
			runtime.Gosched()
		}
		cancel()
	}()
	assert.ErrorIs(t, group[0].Exchange(ctx, none, none), context.Canceled)
	assert.ErrorIs(t, group[1].Exchange(t.Context(), none, none), ErrBroken)
}

func TestFailAfterLetsThatManyPass(t *testing.T) {
	group, none := Group(2), make([][]byte, 2)
	group[1].FailAfter(1)
	for _, err := range Run(group, func(m *Member) error {
		assert.NoError(t, m.Exchange(t.Context(), none, none))
		return m.Exchange(t.Context(), none, none)
	}) {
		assert.ErrorIs(t, err, ErrBroken)
	}
}
