package state_test

import (
	"encoding/binary"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

// checkElement stores values as a matrix. wire is what Data should hold.
func checkElement[E state.Element](t *testing.T, values []E, want state.Type, wire any) {
	m := export(t, tensor("x", values, 1, len(values)))
	data, err := binary.Append(nil, binary.NativeEndian, wire)
	require.NoError(t, err)
	assert.Equal(t, state.Item{Name: "x", Type: want, Shape: []int{1, len(values)}, Data: data}, m.items["x"])
	assert.Equal(t, len(data)/len(values), want.Size())

	got := make([]E, len(values))
	require.NoError(t, state.Import(m, tensor("x", got, 1, len(got))))
	assert.Equal(t, values, got)
}

func TestEveryElementHasOneStoredTypeOnEveryMachine(t *testing.T) {
	type weight float32
	type mode int
	checkElement(t, []float32{1, -2}, state.Float32, []float32{1, -2})
	checkElement(t, []weight{1, -2}, state.Float32, []float32{1, -2})
	checkElement(t, []float64{0.1, -2}, state.Float64, []float64{0.1, -2})
	checkElement(t, []int{1, -2}, state.Int64, []int64{1, -2})
	checkElement(t, []mode{1, -2}, state.Int64, []int64{1, -2})
	checkElement(t, []int64{1 << 40, -2}, state.Int64, []int64{1 << 40, -2})
	checkElement(t, []byte{1, 255}, state.Uint8, []byte{1, 255})
	assert.Zero(t, state.Type(0).Size())
}

func TestScalarsVectorsAndEmptyTensorsKeepTheirShapes(t *testing.T) {
	m := export(t, scalar("scalar", new(int)), tensor("one", []int{7}), tensor[float32]("nil", nil),
		tensor[float32]("wide", nil, math.MaxInt, 2, 0))
	for name, want := range map[string][]int{"scalar": {}, "one": {1}, "nil": {0}, "wide": {math.MaxInt, 2, 0}} {
		assert.Equal(t, want, m.items[name].Shape, name)
	}
	assert.ErrorIs(t, state.Import(m, scalar("one", new(int))), state.ErrMismatch)
	assert.ErrorIs(t, state.Import(m, tensor("scalar", []int{0})), state.ErrMismatch)
}

func TestAShapeMustFitItsData(t *testing.T) {
	for _, shape := range [][]int{{}, {3}, {0}, {-2, -2}, {math.MaxInt/2 + 2, 4}} { // the last wraps round to 4
		assert.ErrorContains(t, exportErr(tensor("x", make([]byte, 4), shape...)), `"x" has 4 elements`, shape)
	}
	assert.ErrorContains(t, exportErr(scalar[int]("x", nil)), `the pointer for "x" is nil`)
}

func TestExportLendsATensorsOwnMemory(t *testing.T) {
	data := []byte{1, 2}
	require.NoError(t, state.Export(func(items []state.Item, _ map[string]string) error {
		assert.Same(t, &data[0], &items[0].Data[0])
		return nil
	}, tensor("x", data)))
}

func TestValueAndSliceReturnWhatIsStoredAndChangeNothing(t *testing.T) {
	count, items := 3, []float64{1, 2, 3}
	var gotCount int
	var gotItems []float64
	part := partFunc(func(r *state.Registry) {
		gotCount, gotItems = state.Value(r, "count", count), state.Slice(r, "items", items)
	})
	m := export(t, part)
	assert.Equal(t, 3, gotCount)
	assert.Equal(t, items, gotItems)

	count, items = 9, []float64{9, 9, 9, 9}
	require.NoError(t, state.Import(m, part))
	assert.Equal(t, 3, gotCount)
	assert.Equal(t, []float64{1, 2, 3}, gotItems)
	assert.Equal(t, []float64{9, 9, 9, 9}, items)

	m.readErr = assert.AnError
	for _, failing := range []*memory{m, {}} {
		require.Error(t, state.Import(failing, part))
		assert.Equal(t, count, gotCount)
		assert.Equal(t, items, gotItems)
	}
}

func TestSliceLoadsOnlyAVector(t *testing.T) {
	part := partFunc(func(r *state.Registry) { state.Slice[byte](r, "x", nil) })
	for _, shape := range [][]int{{}, {1, 1}, {-1}} {
		m := &memory{items: map[string]state.Item{"x": {Type: state.Uint8, Shape: shape}}}
		err := state.Import(m, part)
		assert.ErrorIs(t, err, state.ErrMismatch)
		assert.ErrorContains(t, err, "should be a vector")
	}
}

func TestAnIntIsLoadedWholeOrRefused(t *testing.T) {
	got := []int{0, 0}
	err := state.Import(export(t, tensor("x", []int64{1, 1 << 40})), tensor("x", got))
	if math.MaxInt == math.MaxInt32 {
		assert.ErrorIs(t, err, state.ErrMismatch)
		assert.Equal(t, []int{0, 0}, got)
	} else {
		assert.NoError(t, err)
		assert.EqualValues(t, int64(1<<40), got[1])
	}
}
