package state_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

func TestPrefixesNestAndEndWithTheirPart(t *testing.T) {
	x := tensor("x", []int{1})
	both := partFunc(func(r *state.Registry) { state.Prefix("inner", x).State(r); x.State(r); r.Tag("t", "v") })
	m := export(t, state.Prefix("outer", both), x)
	assert.Equal(t, []string{"outer.inner.x", "outer.x", "x"}, m.names())
	assert.Equal(t, map[string]string{"outer.t": "v"}, m.tags)

	assert.ErrorContains(t, exportErr(state.Prefix("a", x), tensor("a.x", []int{1})), `two parts want the name "a.x"`)
	assert.ErrorContains(t, exportErr(state.Prefix("", x)), "not empty")
}

func TestBinaryIsRestoredOnlyWithEveryOtherPart(t *testing.T) {
	m := export(t, state.Binary("rng", rand.NewPCG(1, 2)))
	got := rand.NewPCG(3, 4)
	require.ErrorIs(t, state.Import(m, state.Binary("rng", got), tag("absent", "")), state.ErrMismatch)
	assert.Equal(t, rand.NewPCG(3, 4), got)
	require.NoError(t, state.Import(m, state.Binary("rng", got)))
	assert.Equal(t, rand.NewPCG(1, 2), got)
}

// careless lends out its own memory, and overwrites it before it checks.
type careless struct {
	data       [3]byte
	marshalErr error
}

func (c *careless) MarshalBinary() ([]byte, error) { return c.data[:], c.marshalErr }

func (c *careless) UnmarshalBinary(data []byte) error {
	if copy(c.data[:], data) != len(c.data) {
		return errors.New("too short")
	}
	return nil
}

func TestBinaryUndoesARefusedValue(t *testing.T) {
	got := &careless{data: [3]byte{1, 2, 3}}
	err := state.Import(export(t, tensor("p.c", []byte{9, 9})), state.Prefix("p", state.Binary("c", got)))
	assert.ErrorIs(t, err, state.ErrMismatch)
	assert.ErrorContains(t, err, `"p.c": too short`)
	assert.Equal(t, [3]byte{1, 2, 3}, got.data)
}

func TestBinaryReportsAValueThatCannotBeMarshaled(t *testing.T) {
	assert.ErrorIs(t, exportErr(state.Binary("c", &careless{marshalErr: assert.AnError})), assert.AnError)
	assert.ErrorContains(t, exportErr(state.Binary("c", nil)), "the value is nil")
	assert.ErrorContains(t, exportErr(state.Binary("c", (*rand.PCG)(nil))), "the value is nil")
}
