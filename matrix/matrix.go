// Package matrix multiplies matrices that live in your own slices.
//
// A product has the same bits on every machine, at any number of goroutines and
// under the tag purego, because each of its elements is one chain of fused
// multiply-adds in ascending k:
//
//	s = fma(a[i,k], b[k,j], s)
//
// Only a NaN's sign and payload may differ. Nothing is skipped, so 0·Inf is NaN.
//
// Large products are shared among up to GOMAXPROCS goroutines. Calls may run at
// the same time, as long as none writes what another uses. A warm call allocates
// nothing.
//
// To add a weight gradient to an accumulator with no buffer in between, give the
// same views to Param.Product in package grad.
package matrix

import (
	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/gemm"
)

// Float is an element type.
type Float = constraints.Float

// ErrShape reports a view that does not fit its slice, shapes that do not fit
// each other, or a result that overlaps a factor. It is grad.ErrShape.
var ErrShape = check.ErrShape

// View is a slice seen as a row-major matrix, or as the transpose of one. Making
// one checks and copies nothing: a length, size or stride that does not fit is
// [ErrShape] from the call that receives it. The zero View is 0 × 0.
type View[A Float] gemm.View[A]

// Of views data as a matrix whose element (i, j) is data[i*cols+j]. Its length
// must be rows*cols. For the start of a longer slice, reslice it or use [Strided].
func Of[A Float](data []A, rows, cols int) View[A] { return View[A](gemm.Of(data, rows, cols)) }

// Strided views data as a matrix whose element (i, j) is data[i*stride+j], such
// as some columns of a wider one. The stride must be at least cols, and data
// must reach the last element.
func Strided[A Float](data []A, rows, cols, stride int) View[A] {
	return View[A](gemm.Strided(data, rows, cols, stride))
}

// T returns the transpose, a view of the same memory.
func (v View[A]) T() View[A] { return View[A](gemm.View[A](v).T()) }

// Mul sets dst = a·b. Each element's chain starts at 0, and dst is not read.
//
// Any of the views may be transposed. dst must not share an element with a or b,
// but it may interleave with them, as two ranges of columns of one matrix do.
// The only error is [ErrShape], and then nothing is written.
func Mul[A Float](dst, a, b View[A]) error { return multiply(dst, a, b, false) }

// MulAdd is [Mul] for dst += a·b. Each element's chain goes on from its value in
// dst, so a product that is computed in several ranges of k, in order, has the
// bits of the whole one.
func MulAdd[A Float](dst, a, b View[A]) error { return multiply(dst, a, b, true) }

func multiply[A Float](dst, a, b View[A], add bool) error {
	if err := gemm.Check(gemm.View[A](dst), gemm.View[A](a), gemm.View[A](b)); err != nil {
		return err
	}
	gemm.Multiply(gemm.View[A](dst), gemm.View[A](a), gemm.View[A](b), gemm.Options{Add: add})
	return nil
}
