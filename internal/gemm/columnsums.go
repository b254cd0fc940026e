package gemm

import (
	"slices"
	"sync"

	"github.com/gradfold/gradfold/internal/kernels"
)

// ones32 and ones64 are the left factor of a sum of rows.
var (
	ones32 = slices.Repeat([]float32{1}, maxDepth)
	ones64 = slices.Repeat([]float64{1}, maxDepth)
)

// ColumnSums adds up the rows of a checked view in order, into a dst as long as
// one of them. It is the product of a row of ones and m.
func ColumnSums[A Float](dst []A, m View[A], o Options) (squares float64) {
	sums := Of(dst, 1, len(dst))
	if sums.empty() {
		return 0
	}
	announce(&sums, &m, &m)
	if kernels.Size[A]() == 4 {
		return sumRows32(operandOf[float32](&sums), operandOf[float32](&m), o)
	}
	return sumRows64(operandOf[float64](&sums), operandOf[float64](&m), o)
}

//go:noinline
func sumRows32(sums, m operand[float32], o Options) float64 {
	return sumRows(&products32, sums, ones32, m, o)
}

//go:noinline
func sumRows64(sums, m operand[float64], o Options) float64 {
	return sumRows(&products64, sums, ones64, m, o)
}

func sumRows[A Float](products *sync.Pool, sums operand[A], ones []A, m operand[A], o Options) (squares float64) {
	for m.rows > len(ones) {
		part := task[A]{c: sums, a: rowMajor(ones, 1, len(ones), 1), b: m.part(0, 0, len(ones), m.cols)}
		multiply(products, &part, &Options{Add: o.Add, Workers: o.Workers})
		m, o.Add = m.part(len(ones), 0, m.rows, m.cols), true
	}
	return multiply(products, &task[A]{c: sums, a: operand[A]{&ones[0], 1, m.rows, 1, 1, 1}, b: m}, &o)
}
