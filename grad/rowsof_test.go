package grad_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/grad"
)

func TestRowsOfTakesEveryIntegerTypeAndNeverWraps(t *testing.T) {
	type userID uint32
	rowsOf[int8](t, -1, math.MaxInt8)
	rowsOf[uint8](t, math.MaxUint8)
	rowsOf[int16](t, math.MinInt16, 1<<8+1)
	rowsOf[uint16](t, math.MaxUint16)
	rowsOf[int32](t, math.MinInt32, 1<<16+1)
	rowsOf[userID](t, math.MaxUint32, 1<<31+1)
	rowsOf[int64](t, math.MinInt64, 1<<32+1, -1<<32+1)
	rowsOf[uint64](t, math.MaxUint64, 1<<63+1, 1<<32+1)
	rowsOf[int](t, -1, 3)
	rowsOf[uintptr](t, 3)
}

func rowsOf[I constraints.Integer](t *testing.T, bad ...I) {
	ps, w := single[float32](3, 1)
	acc := must(grad.NewAccumulator(ps, grad.Config{Steps: 1, Mode: grad.Sum}))
	good := []grad.Grad[float32]{grad.RowsOf(w, []I{2, 0, 2}, []float32{1, 2, 4}), grad.RowsOf(w, []I{1}, []float32{8}), grad.RowsOf(w, []I(nil), nil)}
	check(acc.Add(1, good...))
	for _, i := range bad {
		err := acc.Add(1, good[0], grad.RowsOf(w, []I{0, i}, []float32{1, 1}))
		assert.ErrorIs(t, err, grad.ErrShape)
		assert.ErrorContains(t, err, fmt.Sprintf(`"w" has 3 rows, got the index %d at position 1`, i))
	}
	assert.Equal(t, []float32{2, 8, 5}, taken(t, acc), "%T", bad)

	g := grad.NewGradients(ps)
	check(g.Set(good...))
	assert.Zero(t, testing.AllocsPerRun(3, func() { check(g.Set(good...)) }))
}
