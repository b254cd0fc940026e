package state_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

func TestTheInnermostOwnerCountsInASaveAndInALoad(t *testing.T) {
	part := partFunc(func(r *state.Registry) {
		r.OwnedBy("w", state.Other, func() {
			r.OwnedBy("w", state.StepCount, func() { state.Value(r, "step", 1) })
			state.Value(r, "moment", 0.5)
		})
		state.Value(r, "total", 2)
	})
	want := map[string]state.Owner{"step": {Param: "w", Role: state.StepCount}, "moment": {Param: "w"}, "total": {}}

	saved := map[string]state.Owner{}
	for name, item := range export(t, part).items {
		saved[name] = item.Owner
	}
	assert.Equal(t, want, saved)

	missing := map[string]state.Owner{}
	require.NoError(t, state.Import(export(t), partFunc(func(r *state.Registry) {
		state.OptionalNames(part, func(name string) bool {
			missing[name] = r.Owner()
			return true
		}).State(r)
	})))
	assert.Equal(t, want, missing)
}
