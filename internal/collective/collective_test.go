package collective_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
)

func TestAllGatherTakesUnequalSizes(t *testing.T) {
	want := [][]byte{[]byte("zero"), {}, []byte("a longer one")}
	for n := 1; n <= len(want); n++ {
		errs := collectivetest.Run(collectivetest.Group(n), func(m *collectivetest.Member) error {
			got, err := collective.AllGather(t.Context(), m, want[m.Rank()])
			assert.Equal(t, want[:n], got)
			return err
		})
		assert.Equal(t, make([]error, n), errs)
	}
}

func TestAllGatherDoesNotAllocateWhatAStrayMessageClaims(t *testing.T) {
	errs := collectivetest.Run(collectivetest.Group(2), func(m *collectivetest.Member) error {
		if m.Rank() == 1 {
			return m.Exchange(t.Context(), [][]byte{bytes.Repeat([]byte{0xff}, 8), nil}, [][]byte{make([]byte, 8), nil})
		}
		_, err := collective.AllGather(t.Context(), m, nil)
		return err
	})
	assert.ErrorContains(t, errs[0], "rank 1 announced")
}

func TestBroadcastGivesEveryRankTheRootsBytes(t *testing.T) {
	errs := collectivetest.Run(collectivetest.Group(3), func(m *collectivetest.Member) error {
		data := []byte{byte(m.Rank()), 7}
		err := collective.Broadcast(t.Context(), m, 1, data)
		assert.Equal(t, []byte{1, 7}, data)
		return err
	})
	assert.Equal(t, make([]error, 3), errs)
}

func TestBadArgumentsAreErrors(t *testing.T) {
	_, err := collective.AllGather(t.Context(), nil, nil)
	assert.ErrorContains(t, err, "is nil")
	assert.ErrorContains(t, collective.Broadcast(t.Context(), nil, 0, nil), "is nil")
	assert.ErrorContains(t, collective.Broadcast(t.Context(), collectivetest.Group(1)[0], 1, nil), "rank 1 of 1")
}
