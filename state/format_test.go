package state_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/state"
)

func TestImportRestoresEveryPartOrNone(t *testing.T) {
	m := export(t, tensor("a", []float32{1}), tensor("n", []int{2}), tensor("b", []float32{3, 4}))
	for want, misfit := range map[string]state.Part{
		`no "c"`:              tensor("c", []float32{0}),
		`no "b" of that type`: tensor("b", []float64{0, 0}),
		`"b" should have the shape [2 1], and has [2]`: tensor("b", []float32{0, 0}, 2, 1),
	} {
		a, n := []float32{0}, []int{0}
		hook := partFunc(func(r *state.Registry) { r.OnLoad(func() { t.Error("OnLoad ran") }) })
		err := state.Import(m, tensor("a", a), tensor("n", n), hook, misfit)
		assert.ErrorIs(t, err, state.ErrMismatch)
		assert.ErrorContains(t, err, want)
		assert.Zero(t, a[0])
		assert.Zero(t, n[0])
	}
}

func TestAFailedReadSaysWhetherAnythingChanged(t *testing.T) {
	m := export(t, tensor("x", []byte{1}))
	m.readErr = assert.AnError

	err := state.Import(m, tensor("x", []byte{0}))
	assert.ErrorIs(t, err, assert.AnError)
	assert.ErrorContains(t, err, `reading "x" failed, and the state is now half loaded`)

	assert.Equal(t, assert.AnError, state.Import(m, partFunc(func(r *state.Registry) { state.Slice[byte](r, "x", nil) })))
}

func TestExportWritesOnlyWhenEveryPartSucceeded(t *testing.T) {
	write := func([]state.Item, map[string]string) error { return assert.AnError }
	assert.Equal(t, assert.AnError, state.Export(write, tag("a", "b")))
	assert.NotErrorIs(t, state.Export(write, tag("a", "b"), tag("", "")), assert.AnError)
}

func TestNilArgumentsAreErrors(t *testing.T) {
	assert.ErrorContains(t, state.Export(nil), "needs a function")
	assert.ErrorContains(t, state.Import(nil), "needs a source")
	assert.ErrorContains(t, state.Import((*memory)(nil)), "needs a source")
	for _, part := range []state.Part{nil, (*Queue)(nil), state.Prefix("p", nil)} {
		assert.ErrorContains(t, exportErr(part), "a part is nil")
		assert.ErrorContains(t, state.Import(&memory{}, part), "a part is nil")
	}
}
