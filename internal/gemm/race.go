//go:build race

package gemm

import (
	"runtime"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// announce tells the race detector what a product touches, as it cannot see into assembly.
func announce[A Float](dst, a, b *View[A]) {
	eachRow(a, runtime.RaceReadRange)
	eachRow(b, runtime.RaceReadRange)
	eachRow(dst, runtime.RaceWriteRange)
}

func eachRow[A Float](v *View[A], touch func(start unsafe.Pointer, bytes int)) {
	for i := 0; i < v.rows && v.cols > 0; i++ {
		touch(unsafe.Pointer(&v.data[i*v.stride]), v.cols*kernels.Size[A]())
	}
}
