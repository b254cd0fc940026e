package state_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

func TestATagMustBeTheSameInTheFile(t *testing.T) {
	m := export(t, tag("rule", "adam"))
	assert.Equal(t, map[string]string{"rule": "adam"}, m.tags)
	assert.NoError(t, state.Import(m, tag("rule", "adam")))
	for want, part := range map[string]state.Part{
		`"rule" should be "sgd", and is "adam"`: tag("rule", "sgd"),
		`"mode" should be "", and is missing`:   tag("mode", ""),
	} {
		err := state.Import(m, part)
		assert.ErrorIs(t, err, state.ErrMismatch)
		assert.ErrorContains(t, err, want)
	}
}

func TestBadNamesAreTheProgramsFaultAndNotAMismatch(t *testing.T) {
	x := tensor("x", []int{1})
	m := export(t, x)
	for _, c := range []struct {
		want  string
		parts []state.Part
	}{
		{`two parts want the name "x": wrap one of them in state.Prefix`, []state.Part{x, x}},
		{"state.Prefix", []state.Part{x, tag("x", "")}},
		{"empty or not UTF-8", []state.Part{tensor("", []int{1})}},
		{"empty or not UTF-8", []state.Part{state.Prefix("\xff", x)}},
		{`the tag "t" is not UTF-8`, []state.Part{tag("t", "\xff")}},
	} {
		for _, err := range []error{exportErr(c.parts...), state.Import(m, c.parts...)} {
			assert.ErrorContains(t, err, c.want)
			assert.NotErrorIs(t, err, state.ErrMismatch)
		}
	}
}

func TestTheFirstFailureStandsAndIsAMismatchOnlyInALoad(t *testing.T) {
	first := errors.New("first")
	failing := partFunc(func(r *state.Registry) {
		r.Fail(nil)
		assert.NoError(t, r.Err())
		r.Fail(first)
		r.Fail(errors.New("second"))
		state.Tensor(r, "", []int{1})
		assert.ErrorIs(t, r.Err(), first)
	})
	later := partFunc(func(*state.Registry) { t.Error("a part was visited after a failure") })
	assert.Equal(t, first, exportErr(failing, later))
	err := state.Import(&memory{}, failing, later)
	assert.ErrorIs(t, err, first)
	assert.EqualError(t, err, "checkpoint does not fit: first")
}

func TestOnLoadRunsInOrderAfterEveryTensorIsRead(t *testing.T) {
	x := 5
	var seen []int
	part := partFunc(func(r *state.Registry) {
		r.OnLoad(func() { seen = append(seen, x) })
		r.OnLoad(nil)
		r.OnLoad(func() { seen = append(seen, -x) })
	})
	m := export(t, part, scalar("x", &x))
	assert.Empty(t, seen, "a save ran OnLoad")
	x = 0
	require.NoError(t, state.Import(m, part, scalar("x", &x)))
	assert.Equal(t, []int{5, -5}, seen)
}

func TestDeferRunsLastAndInReverseHoweverItEnds(t *testing.T) {
	var log string
	locking := partFunc(func(r *state.Registry) {
		r.Defer(func() { log += "a" })
		r.Defer(nil)
		r.Defer(func() { log += "b" })
		r.OnLoad(func() { log += "load " })
	})
	require.NoError(t, state.Export(func([]state.Item, map[string]string) error { log += "write "; return nil }, locking))
	assert.Equal(t, "write ba", log)

	log = ""
	require.NoError(t, state.Import(&memory{}, locking))
	assert.Equal(t, "load ba", log)

	log = ""
	require.Error(t, state.Import(&memory{}, partFunc(func(r *state.Registry) { r.Fail(assert.AnError); locking.State(r) })))
	assert.Equal(t, "ba", log)

	log = ""
	assert.Panics(t, func() { _ = exportErr(locking, partFunc(func(*state.Registry) { panic("in State") })) })
	assert.Equal(t, "ba", log)
}

func TestARegistryOutsideASaveOrLoadIgnoresEveryCall(t *testing.T) {
	var afterSave, afterLoad *state.Registry
	m := export(t, tensor("x", []int{1}), partFunc(func(r *state.Registry) { afterSave = r }))
	require.NoError(t, state.Import(m, partFunc(func(r *state.Registry) { afterLoad = r })))

	for _, r := range []*state.Registry{nil, {}, afterSave, afterLoad} {
		x, deferred := []int{7}, false
		state.Tensor(r, "x", x)
		state.Scalar[int](r, "nil", nil)
		assert.Equal(t, 7, state.Value(r, "x", 7))
		assert.Equal(t, []int{7}, state.Slice(r, "x", x))
		state.Prefix("p", tag("a", "b")).State(r)
		state.Binary("rng", rand.NewPCG(1, 2)).State(r)
		r.Tag("a", "b")
		r.Fail(assert.AnError)
		r.OnLoad(func() { t.Error("OnLoad ran") })
		r.Defer(func() { deferred = true })
		assert.True(t, deferred, "a lock would stay taken")
		assert.NoError(t, r.Err())
	}
}

func TestTakenKnowsTheNamesInUseUnderThePrefix(t *testing.T) {
	var taken []bool
	ask := partFunc(func(r *state.Registry) { taken = append(taken, r.Taken("a"), r.Taken("b")) })
	export(t, tensor("a", []int{1}), ask, state.Prefix("p", ask))
	ask.State(nil)
	assert.Equal(t, []bool{true, false, false, false, false, false}, taken)
}
