package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
)

func bothTypes(t *testing.T, single, double func(*testing.T)) {
	t.Run("float32", single)
	t.Run("float64", double)
}

// element returns the address of a view's (i, j).
func element[A Float](v View[A], i, j int) *A {
	if v.transposed {
		i, j = j, i
	}
	return &v.data[i*v.stride+j]
}

// definition computes a product as the package describes it, one chain at a time.
// Another test compares fma32 with exact arithmetic.
func definition[A Float](dst, a, b View[A], add bool) {
	rows, depth := a.Shape()
	_, cols := b.Shape()
	for i := range rows {
		for j := range cols {
			var s A
			if add {
				s = *element(dst, i, j)
			}
			for k := range depth {
				x, y := A(a.scale**element(a, i, k)), A(b.scale**element(b, k, j))
				if kernels.Size[A]() == 4 {
					s = A(fma32(float32(x), float32(y), float32(s)))
				} else {
					s = A(math.FMA(float64(x), float64(y), float64(s)))
				}
			}
			*element(dst, i, j) = s
		}
	}
}

// requireSameBits takes all NaNs for equal.
func requireSameBits[A Float](t *testing.T, want, got []A, context fmt.Stringer) {
	t.Helper()
	for i, w := range want {
		if w, g := float64(w), float64(got[i]); math.Float64bits(w) != math.Float64bits(g) && !(math.IsNaN(w) && math.IsNaN(g)) {
			t.Fatalf("%v: element %d is %x, want %x", context, i, g, w)
		}
	}
}

// trial is one product, with random elements.
type trial struct {
	m, k, n        int
	transposed     int // a bit each for dst, a and b
	gap            int // between the rows of each matrix
	scaleA, scaleB bool
	Options
}

func (c trial) String() string {
	type fields trial
	return fmt.Sprintf("%+v", fields(c))
}

// allocator returns n elements for dst, a or b, which are operands 0, 1 and 2.
type allocator[A Float] func(operand, n int) []A

func onHeap[A Float](_, n int) []A { return make([]A, n) }

func randomView[A Float](c trial, operand, rows, cols int, rng *rand.Rand, allocate allocator[A]) View[A] {
	v := Strided[A](nil, rows, cols, cols+c.gap)
	if c.transposed>>operand&1 == 1 {
		v = Strided[A](nil, cols, rows, rows+c.gap).T()
	}
	v.data = allocate(operand, v.extent())
	for i := range v.data {
		v.data[i] = A(rng.Float64() - 0.5)
	}
	return v
}

// run compares a trial with the definition on every instruction set. That
// includes the gaps between the rows of dst, which must stay as they are.
func run[A Float](t *testing.T, c trial, rng *rand.Rand, allocate allocator[A]) {
	t.Helper()
	dst := randomView(c, 0, c.m, c.n, rng, allocate)
	a, b := randomView(c, 1, c.m, c.k, rng, allocate), randomView(c, 2, c.k, c.n, rng, allocate)
	if c.scaleA {
		a = a.Scaled(0.3)
	}
	if c.scaleB {
		b = b.Scaled(-1.7)
	}
	if c.Symmetric {
		b = a.T()
		definition(dst, a, b, false)
	}
	require.NoError(t, Check(dst, a, b))
	before, want := slices.Clone(dst.data), dst
	want.data = slices.Clone(before)
	definition(want, a, b, c.Add)
	if c.Symmetric && !c.Add {
		for i := range c.m * c.n {
			*element(dst, i/c.n, i%c.n) = 7
		}
		before = slices.Clone(dst.data)
	}
	for _, set := range kernels.Supported() {
		restore := kernels.Use(set)
		copy(dst.data, before)
		squares := Multiply(dst, a, b, c.Options)
		restore()
		requireSameBits(t, want.data, dst.data, described{set, c})
		if c.Measure {
			require.Equal(t, kernels.Squares(want.data, 1), squares, "%v", described{set, c})
		}
	}
}

type described struct {
	set   kernels.ISA
	trial trial
}

func (d described) String() string { return fmt.Sprint(d.set, " ", d.trial) }

func randomTrial(rng *rand.Rand, m, k, n int) trial {
	return trial{
		m: m, k: k, n: n, transposed: rng.IntN(8), gap: rng.IntN(2) * rng.IntN(20),
		scaleA: rng.IntN(6) == 0, scaleB: rng.IntN(6) == 0,
		Options: Options{Add: rng.IntN(2) == 0, Workers: rng.IntN(4)},
	}
}

func TestEveryTileOfEveryKernel(t *testing.T) {
	t.Log("instruction sets:", kernels.Supported())
	bothTypes(t, everyTile[float32], everyTile[float64])
}

func everyTile[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 0))
	step := 16 / kernels.Size[A]() // the narrowest vector
	for m := 1; m <= 6; m++ {
		for n := step; n <= 32*step; n += step {
			for _, k := range []int{1, 4, 7, 41} { // The last is deep enough for the loops that stream A.
				run(t, trial{m: m, k: k, n: n, gap: (k - 1) % 10, Options: Options{Add: k != 4}}, rng, onHeap[A])
			}
		}
	}
}

func TestSmallShapesInEveryLayout(t *testing.T) {
	bothTypes(t, smallShapes[float32], smallShapes[float64])
}

func smallShapes[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 0))
	sizes := []int{0, 1, 2, 7, 17, 67}
	if testing.Short() {
		sizes = []int{0, 1, 3, 17}
	}
	for _, m := range sizes {
		for _, k := range sizes {
			for _, n := range sizes {
				for transposed := range 8 {
					c := randomTrial(rng, m, k, n)
					c.transposed = transposed
					run(t, c, rng, onHeap[A])
				}
			}
		}
	}
}

// largeShapes cross each limit of a plan: bands, slices of k, blocks and sharing.
func largeShapes() [][3]int {
	shapes := [][3]int{{50, 400, 19}, {3, 1100, 21}, {13, 2, 4200}, {700, 3, 30}, {330, 2, 340}}
	if testing.Short() {
		return shapes
	}
	return append(shapes, [][3]int{
		{1, 700, 600}, {600, 700, 1}, {1, 5000, 1}, {13, 400, 530}, {270, 530, 17}, {301, 9, 515}, {20, 70, 1100}, {2, 300, 2100},
		{70, 20, 600}, {1100, 400, 2},
	}...)
}

// withHelpers is bothTypes, and fails unless some of the work was shared.
func withHelpers(t *testing.T, single, double func(*testing.T)) {
	pooltest.RequireHelpers(t, 4, func() { bothTypes(t, single, double) })
}

func TestLargeShapesInEveryLayoutOnAnyWorkers(t *testing.T) {
	withHelpers(t, large[float32], large[float64])
}

func large[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 0))
	run(t, trial{m: 350, k: 2, n: 330}, rng, onHeap[A])
	for _, s := range largeShapes() {
		for transposed := range 8 {
			c := randomTrial(rng, s[0], s[1], s[2])
			if c.transposed = transposed; rng.IntN(3) == 0 || !testing.Short() && c.m*c.k*c.n < 1<<20 {
				run(t, c, rng, onHeap[A])
			}
		}
	}
}

func TestMeasureHasTheBitsOfAPassOverTheResult(t *testing.T) {
	withHelpers(t, measured[float32], measured[float64])
}

func measured[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(4, 0))
	shapes := append(largeShapes(), [3]int{100, 0, 100}, [3]int{0, 3, 4}, [3]int{1, 2, 9000}, [3]int{9000, 2, 1}, [3]int{500, 1, 301})
	for _, s := range shapes {
		for workers := 1; workers <= 3; workers += 2 {
			c := randomTrial(rng, s[0], s[1], s[2])
			c.transposed, c.gap, c.Measure, c.Workers = c.transposed&^1, 0, true, workers
			run(t, c, rng, onHeap[A])
		}
	}
}

func TestASymmetricProductHasThePlainOnesBits(t *testing.T) {
	withHelpers(t, symmetric[float32], symmetric[float64])
}

func symmetric[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 0))
	shapes := [][2]int{{1, 5}, {5, 0}, {7, 3}, {16, 9}, {53, 5}, {19, 300}, {350, 1}}
	if !testing.Short() {
		shapes = append(shapes, [2]int{150, 90}, [2]int{70, 300})
	}
	for _, s := range shapes {
		for transposed := range 4 {
			c := randomTrial(rng, s[0], s[1], s[0])
			c.Workers = transposed
			c.transposed, c.scaleA, c.scaleB, c.Symmetric = transposed, false, false, true
			run(t, c, rng, onHeap[A])
		}
	}
}

func TestColumnSumsAddRowsInOrder(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) { bothTypes(t, columnSums[float32], columnSums[float64]) })
}

func columnSums[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 0))
	for _, s := range [][2]int{{0, 5}, {5, 0}, {1, 1}, {32, 10}, {9, 300}, {maxDepth, 3}, {2*maxDepth + 1, 1}, {maxDepth + 70, 17}} {
		for range 6 {
			c := randomTrial(rng, 1, s[0], s[1])
			c.Measure = true
			m, got := randomView(c, 2, c.k, c.n, rng, onHeap[A]), randomView(trial{}, 0, 1, c.n, rng, onHeap[A]).data
			if c.scaleA {
				m = m.Scaled(0.3)
			}
			want := make([]A, c.n)
			if c.Add {
				copy(want, got)
			}
			for i := range c.k * c.n {
				want[i%c.n] += A(m.scale * *element(m, i/c.n, i%c.n))
			}
			squares := ColumnSums(got, m, c.Options)
			requireSameBits(t, want, got, c)
			require.Equal(t, kernels.Squares(want, 1), squares, "%v", c)
		}
	}
}
