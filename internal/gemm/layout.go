package gemm

import "unsafe"

// Layout returns how a view is stored: the stride of its stored rows, and
// whether those are its columns.
func (v View[A]) Layout() (stride int, transposed bool) { return v.stride, v.transposed }

// At rebuilds a checked view from its first element, its Shape and its Layout.
func At[A Float](first *A, rows, cols, stride int, transposed bool) View[A] {
	if transposed {
		rows, cols = cols, rows
	}
	v := View[A]{rows: rows, cols: cols, stride: stride, scale: 1, transposed: transposed}
	v.data = unsafe.Slice(first, v.extent())
	return v
}
