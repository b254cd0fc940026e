package gemm

import (
	"slices"
	"unsafe"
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
	return sumRows(erase(&sums), erase(&m), o)
}

//go:noinline
func sumRows(sums, m untyped, o Options) (squares float64) {
	ones, size := unsafe.Pointer(&ones64[0]), 8
	if m.single {
		ones, size = unsafe.Pointer(&ones32[0]), 4
	}
	r := request{c: sums, a: untyped{ones, 1, maxDepth, 1, 1, 1, m.single}, b: m}
	for ; m.rows > maxDepth; m.rows -= maxDepth {
		r.b.rows = maxDepth
		multiplyUntyped(&r, &Options{Add: o.Add, Workers: o.Workers})
		r.b.first, o.Add = unsafe.Add(r.b.first, maxDepth*m.rowStride*size), true
	}
	r.a.cols, r.b.rows = m.rows, m.rows
	return multiplyUntyped(&r, &o)
}
