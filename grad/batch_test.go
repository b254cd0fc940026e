package grad_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
	"github.com/gradfold/gradfold/matrix"
)

// gradientForms is the number of forms that randomGrad knows. Dense is 0 and Product is 1.
const gradientForms = 5

// randomGrad returns a gradient for a matrix, in one of its forms.
func randomGrad[A grad.Float](random *rand.Rand, p grad.Param[A, grad.Dyn], form int) grad.Grad[A] {
	rows, cols, k := p.Shape()[0], p.Shape()[1], random.IntN(4)
	index := make([]int, k)
	for i := range index {
		index[i] = random.IntN(rows)
	}
	switch form {
	case 0:
		return p.Dense(normals[A](random, rows*cols))
	case 1:
		return p.Product(matrix.Of(normals[A](random, k*rows), k, rows).T(), matrix.Of(normals[A](random, k*cols), k, cols))
	case 2:
		return p.ColumnSums(matrix.Of(normals[A](random, k*rows*cols), k, rows*cols))
	case 3:
		return p.Rows(index, normals[A](random, k*cols))
	default:
		return p.Blocks(max(1, cols-1), index, normals[A](random, k*max(1, cols-1)))
	}
}

// requireSameWindows closes two windows, and requires the same bits of them.
func requireSameWindows[A grad.Float](t *testing.T, want, got *grad.Accumulator[A]) {
	t.Helper()
	require.Equal(t, want.String(), got.String())
	wantG, wantErr := want.Take()
	gotG, gotErr := got.Take()
	require.Equal(t, fmt.Sprint(wantErr), fmt.Sprint(gotErr))
	if wantErr == nil {
		require.True(t, slices.Equal(must(wantG.MarshalBinary()), must(gotG.MarshalBinary())))
		require.Equal(t, wantG.UnclippedNorm(), gotG.UnclippedNorm())
	}
	require.Equal(t, fmt.Sprint(want.NoiseScale()), fmt.Sprint(got.NoiseScale()))
}

func TestAddAllGivesTheBitsOfAddingInTurn(t *testing.T) {
	t.Run("float32", addAllInTurn[float32])
	t.Run("float64", addAllInTurn[float64])
}

func addAllInTurn[A grad.Float](t *testing.T) {
	random, cases := rand.New(rand.NewPCG(5, 6)), 150
	if testing.Short() {
		cases = 12
	}
	shapes := [][]int{{1, 1}, {3, 5}, {17, 2}, {4, 16}, {2, 31}, {3, 2731}}
	for range cases {
		ps := new(grad.Params[A])
		for i := range 1 + random.IntN(4) {
			must(grad.Define(ps, fmt.Sprint(i), must(grad.Zeros[A](shapes[random.IntN(len(shapes))]))))
		}
		cfg := grad.Config{Steps: 1 + random.IntN(9), Mode: grad.Mode(random.IntN(3)), NonFinite: grad.NonFinite(random.IntN(2)), MaxNorm: 1, TrackNoise: random.IntN(2) == 0}
		inTurn, atOnce := must(grad.NewAccumulator(ps, cfg)), must(grad.NewAccumulator(ps, cfg))
		for call := range 4 {
			batches, forms := make([]grad.Batch[A], random.IntN(11)), 1+random.IntN(2)*(gradientForms-1)
			for i := range batches {
				b := &batches[i]
				b.Weight = []float64{0, 1, 1, 2, 3, 5, 7, 1000}[random.IntN(8)]
				for p := range ps.All() {
					for range []int{0, 1, 1, 1, 1, 1, 1, 1, 1, 2}[random.IntN(10)] {
						b.Grads = append(b.Grads, randomGrad(random, p, random.IntN(forms)))
					}
				}
				random.Shuffle(len(b.Grads), func(i, j int) { b.Grads[i], b.Grads[j] = b.Grads[j], b.Grads[i] })
				check(inTurn.Add(b.Weight, b.Grads...))
			}
			check(atOnce.AddAll(batches...))
			if call > 0 {
				requireSameWindows(t, inTurn, atOnce)
			}
		}
	}
}

// These sizes are cut into strips of rows, and shared between workers.
func TestAddAllOnLargeTensorsGivesThoseBitsOnAnyWorkers(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a few megabytes of arithmetic")
	}
	random := rand.New(rand.NewPCG(7, 8))
	ps, w := single[float32](1100, 256)
	v := must(ps.Add("v", make([]float32, 700*201), 700, 201))
	var batches []grad.Batch[float32]
	for i := range 5 {
		batches = append(batches, grad.Batch[float32]{Weight: float64(3 + i), Grads: []grad.Grad[float32]{randomGrad(random, w, 1), randomGrad(random, v, 0)}})
	}
	for workers := 1; workers <= 3; workers++ {
		ps.SetWorkers(workers)
		cfg := grad.Config{Steps: 7, TrackNoise: true}
		inTurn, atOnce := must(grad.NewAccumulator(ps, cfg)), must(grad.NewAccumulator(ps, cfg))
		for _, b := range append(batches, batches[:2]...) {
			check(inTurn.Add(b.Weight, b.Grads...))
		}
		pooltest.RequireHelpers(t, workers, func() {
			atOnce.Reset()
			check(atOnce.AddAll(batches...))
			check(atOnce.AddAll(batches[:2]...))
		})
		requireSameWindows(t, inTurn, atOnce)
	}
}

func batchOf(weight float64, gs ...grad.Grad[float64]) grad.Batch[float64] {
	return grad.Batch[float64]{Weight: weight, Grads: gs}
}

func TestAddAllAddsAllOrNone(t *testing.T) {
	acc, w, v, _ := warm()
	check(acc.SetConfig(grad.Config{Steps: 2, Mode: grad.Sum, NonFinite: grad.SkipBatch}))
	good := batchOf(1, w.Dense([]float64{1, 2}), v.Rows([]int{1}, []float64{4}))
	check(acc.AddAll(good, good))
	for want, bad := range map[error]grad.Batch[float64]{
		grad.ErrShape:     batchOf(0, v.Dense(nil)),
		grad.ErrParam:     batchOf(1, grad.Named("x", []float64{1})),
		grad.ErrConfig:    batchOf(-1),
		grad.ErrNonFinite: batchOf(1, v.Dense([]float64{0, math.Inf(1)})),
	} {
		err := acc.AddAll(good, good, bad, good)
		assert.ErrorIs(t, err, want)
		assert.ErrorContains(t, err, "micro-batch 2")
	}
	assert.ErrorIs(t, acc.AddAll(batchOf(math.MaxFloat64), batchOf(math.MaxFloat64)), grad.ErrConfig)
	assert.Equal(t, 2, acc.Pending())
	g := must(acc.Take())
	check(acc.AddAll()) // adds nothing, and so leaves g alive
	assert.Equal(t, []float64{2, 4, 0, 8}, append(valuesOf(t, g, "w"), valuesOf(t, g, "v")...))
	assert.ErrorIs(t, new(grad.Accumulator[float64]).AddAll(), grad.ErrConfig)
}

func TestAWarmAddAllAllocatesNothing(t *testing.T) {
	acc, w, v, _ := warm()
	values, ids := []float64{1, 2}, []uint64{1, 0}
	assert.Zero(t, testing.AllocsPerRun(3, func() {
		check(acc.AddAll(batchOf(1, w.Dense(values), grad.RowsOf(v, ids, values)), batchOf(2, w.Dense(values), grad.RowsOf(v, ids, values))))
		must(acc.Take())
	}))
}
