package gemm

import (
	"math/rand/v2"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

// A plan touches no element, so this can try sizes that no test could multiply.
func TestEveryPlanFitsAWorkspace(t *testing.T) {
	defer func(before int) { sliceBytes = before }(sliceBytes)
	for _, sliceBytes = range []int{192 << 10, maxSliceBytes} {
		kernelstest.Each(t, func(t *testing.T) { bothTypes(t, plansFit[float32], plansFit[float64]) })
	}
}

func plansFit[A Float](t *testing.T) {
	rng, w, left := rand.New(rand.NewPCG(10, 0)), new(workspace), new(leftSpace)
	size := func() int { return 1 + rng.IntN(1<<rng.IntN(16)) }
	random := func(rows, cols int, scale A) operand[A] {
		if rng.IntN(2) == 0 {
			return operand[A]{nil, rows, cols, 1, rows, scale}
		}
		return operand[A]{nil, rows, cols, cols, 1, scale}
	}
	packed := func(rows, cols, width int) int { return kernels.CeilDiv(cols, width) * packedStride[A](rows, width) }
	for range 3000 {
		m, k, n := size(), size(), size()
		p := plan[A]{task: task[A]{c: random(m, n, 1), a: random(m, k, A(1+rng.IntN(2))), b: random(k, n, A(1+rng.IntN(2)))}}
		if rng.IntN(3) == 0 {
			p.b, p.w, p.transposedW = operand[A]{}, &Packed{format: formats[rng.IntN(len(formats))]}, rng.IntN(2) == 0
		}
		o := Options{Workers: rng.IntN(3), Measure: rng.IntN(2) == 0}
		p.start(&o)
		p.arrange(&o)
		at := p.area(rng.IntN(p.down * p.across))
		rows, cols := at.bottom-at.top, at.right-at.left
		packedCols := min(p.sliceCols, cols)
		if !p.packB {
			packedCols = 1 // the edge
		}
		fits := min(p.depth, p.sliceCols, rows, cols, p.workers) > 0 &&
			p.panelCols*kernels.Size[A]() <= maxPanelBytes &&
			packed(p.depth, packedCols, p.panelCols) <= len(elements[A](w.b[:])) &&
			(!p.packA || rows*leftStride[A](p.depth) <= len(elements[A](left[:]))) &&
			(p.c.colStride == 1 || rows*roundUp(cols, p.lanes) <= len(elements[A](w.c[:])))
		if !fits {
			require.Failf(t, "the plan does not fit", "%+v", p)
		}
	}
}

func TestEachOf32WorkersGetsAnEvenShareOfALayer(t *testing.T) {
	const workers = 32
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(workers))
	matrix := func(rows, cols int) operand[float32] { return operand[float32]{nil, rows, cols, cols, 1, 1} }
	kernelstest.Each(t, func(t *testing.T) {
		for _, s := range [][3]int{{1152, 384, 384}, {384, 1152, 1536}, {512, 576, 192}, {512, 1536, 576}, {64, 49152, 576}, {1, 576, 49152}} {
			m, k, n := s[0], s[1], s[2]
			c, a, w := matrix(m, n), matrix(m, k), &Packed{format: FormatBFloat16}
			for _, task := range []task[float32]{
				{c: c, a: a, b: matrix(k, n)}, {c: c, a: a, b: matrix(n, k).transpose()}, {c: c, a: matrix(k, m).transpose(), b: matrix(k, n)},
				{c: c, a: a, w: w}, {c: c, a: a, w: w, transposedW: true},
			} {
				p := plan[float32]{task: task}
				p.start(&Options{})
				p.arrange(&Options{})
				require.Equal(t, workers, p.workers, "%+v", p)
				covered := 0
				for number := range p.down * p.across {
					at := p.area(number)
					size := (at.bottom - at.top) * (at.right - at.left)
					require.True(t, size > 0 && size <= m*n/workers, "a block of %d in %+v", size, p)
					covered += size
				}
				require.Equal(t, m*n, covered)
			}
		}
	})
}
