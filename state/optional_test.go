package state_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

// pair has two numbers and a tag, and counts its loads.
type pair struct{ a, b, loads int }

func (p *pair) State(r *state.Registry) {
	r.Tag("kind", "pair")
	state.Scalar(r, "a", &p.a)
	b := state.Value(r, "b", p.b)
	r.OnLoad(func() { p.b, p.loads = b, p.loads+1 })
}

func TestAnOptionalPartLoadsWholeOrIsLeftAlone(t *testing.T) {
	seven := 7
	p := pair{a: 1, b: 2}
	require.NoError(t, state.Import(export(t, scalar("other", &seven)), state.Optional(&p)))
	assert.Equal(t, pair{1, 2, 0}, p)

	for name, partial := range map[string]state.Part{
		"one tensor":   scalar("a", &seven),
		"the tag":      tag("kind", "pair"),
		"another type": tensor("a", []float32{1}),
	} {
		assert.ErrorIs(t, state.Import(export(t, partial), state.Optional(&p)), state.ErrMismatch, name)
		assert.Equal(t, pair{1, 2, 0}, p, name)
	}

	require.NoError(t, state.Import(export(t, state.Optional(&pair{a: 3, b: 4})), state.Optional(&p)))
	assert.Equal(t, pair{3, 4, 1}, p)
}

func TestOnlyTheOptionalNamesMayBeMissing(t *testing.T) {
	seven := 7
	file := export(t, state.Prefix("x", tag("kind", "pair")), scalar("x.a", &seven))
	load := func(p *pair, optional string) error {
		return state.Import(file, state.Prefix("x", state.OptionalNames(p, func(name string) bool { return name == optional })))
	}
	p := pair{a: 1, b: 2}
	assert.ErrorIs(t, load(&p, "a"), state.ErrMismatch)
	assert.Equal(t, pair{1, 2, 0}, p)
	require.NoError(t, load(&p, "b"))
	assert.Equal(t, pair{7, 2, 1}, p)
}

func TestThePartAfterAnOptionalOneIsStrict(t *testing.T) {
	assert.ErrorIs(t, state.Import(export(t), state.Optional(new(pair)), tensor("c", []int{1})), state.ErrMismatch)
}
