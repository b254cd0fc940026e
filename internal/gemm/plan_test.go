package gemm

import (
	"math/rand/v2"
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
	rng, w := rand.New(rand.NewPCG(10, 0)), new(workspace)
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
		p.arrange(Options{Workers: rng.IntN(3), Measure: rng.IntN(2) == 0})
		cols := min(p.sliceCols, p.blockCols)
		fits := min(p.depth, cols, p.blockRows, p.workers) > 0 &&
			p.panelCols*kernels.Size[A]() <= maxPanelBytes &&
			packed(p.depth, 1, p.panelCols) <= len(elements[A](w.bEdge[:])) &&
			(!p.packB || packed(p.depth, cols, p.panelCols) <= len(elements[A](w.b[:]))) &&
			(!p.packA || packed(p.depth, p.blockRows, groupRows) <= len(elements[A](w.a[:]))) &&
			(p.c.colStride == 1 || p.bandRows*cols <= len(elements[A](w.c[:])))
		if !fits {
			require.Failf(t, "the plan does not fit", "%+v", p)
		}
	}
}
