package kernels

import (
	"math"
	"unsafe"
)

// Kernels on whole slices, on the caller's goroutine.

// Run runs op on the first n elements of each array. An unused one may be nil.
func Run[A Float](op *Op[A], n int, arrays ...[]A) Result {
	var at pointers
	for i, data := range arrays {
		if data != nil || i == 0 {
			at[i] = unsafe.Pointer(unsafe.SliceData(data[:n:len(data)]))
		}
	}
	return consecutive(op, &at, n)
}

func run[A Float](op Op[A], n int, arrays ...[]A) float64 { return Run(&op, n, arrays...)[0] }

// Copy sets dst[i] = scale·src[i].
func Copy[A Float](dst, src []A, scale A) { run(NewOp(OpCopy, scale), len(src), src, dst) }

// Add sets dst[i] += scale·src[i].
func Add[A Float](dst, src []A, scale A) { run(NewOp(OpAdd, scale), len(src), src, dst) }

// Scale is Copy with the rounding that an update rule gives its gradient.
func Scale[A Float](dst, src []A, scale float64) {
	run(GradientOp[A](OpScale, scale), len(src), src, dst)
}

// Fill sets dst[i] = value.
func Fill[A Float](dst []A, value A) { run(NewOp(OpFill, value), len(dst), dst) }

// Squares returns Σ(scale·x[i])².
func Squares[A Float](x []A, scale A) float64 { return run(NewOp(OpSquares, scale), len(x), x) }

// Total returns Σ scale·x[i].
func Total[A Float](x []A, scale A) float64 { return run(NewOp(OpTotal, scale), len(x), x) }

// Peak returns the largest magnitude in x, passing over NaN.
func Peak[A Float](x []A) float64 { return run(NewOp[A](OpPeak, 1), len(x), x) }

// Finite reports whether x has no NaN and no infinity.
func Finite[A Float](x []A) bool { return run(NewOp[A](OpExponent, 1), len(x), x) <= math.MaxFloat64 }
