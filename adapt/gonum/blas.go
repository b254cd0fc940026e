package gonum

import (
	"gonum.org/v1/gonum/blas"
	gonumblas "gonum.org/v1/gonum/blas/gonum"

	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
)

// BLAS is gonum's own BLAS, but with the products of package matrix as its Sgemm
// and Dgemm. One line gives them to an existing program, mat.Dense.Mul included:
//
//	blas64.Use(gonum.BLAS{})
//	blas32.Use(gonum.BLAS{})
//
// Each element of C becomes one chain of fused multiply-adds, which starts at
// beta·C[i,j] and has alpha·A[i,k] and B[k,j] as its factors. Unlike gonum, it
// skips no zeros in A, so 0·Inf is NaN. As BLAS specifies, an alpha of 0 reads
// neither A nor B, and a beta of 0 does not read C.
//
// Arguments that do not fit, and a C that overlaps A or B, go to gonum's routine,
// so a program panics exactly where it did before.
type BLAS struct {
	_ [0]func()
	gonumblas.Implementation
}

// Sgemm computes C = alpha·A·B + beta·C, with A and B transposed as tA and tB say.
func (impl BLAS) Sgemm(tA, tB blas.Transpose, m, n, k int, alpha float32, a []float32, lda int, b []float32, ldb int, beta float32, c []float32, ldc int) {
	if !tryGemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) {
		impl.Implementation.Sgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
	}
}

// Dgemm is Sgemm in float64.
func (impl BLAS) Dgemm(tA, tB blas.Transpose, m, n, k int, alpha float64, a []float64, lda int, b []float64, ldb int, beta float64, c []float64, ldc int) {
	if !tryGemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) {
		impl.Implementation.Dgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
	}
}

// tryGemm does nothing and returns false unless there is a sound product to compute.
func tryGemm[A gemm.Float](tA, tB blas.Transpose, m, n, k int, alpha A, a []A, lda int, b []A, ldb int, beta A, c []A, ldc int) bool {
	left, leftOK := factor(tA, a, m, k, lda)
	right, rightOK := factor(tB, b, k, n, ldb)
	dst := gemm.Strided(c, m, n, ldc)
	if !leftOK || !rightOK || min(m, n, k) < 1 || gemm.Check(dst, left, right) != nil {
		return false
	}
	for i := range m {
		switch row := c[i*ldc:][:n]; {
		case beta == 0 && alpha == 0:
			clear(row)
		case beta != 0 && beta != 1:
			kernels.Copy(row, row, beta)
		}
	}
	if alpha != 0 {
		gemm.Multiply(dst, left.Scaled(alpha), right, gemm.Options{Add: beta != 0})
	}
	return true
}

// factor views a BLAS operand that is rows × cols once it has been transposed as t says.
func factor[A gemm.Float](t blas.Transpose, data []A, rows, cols, stride int) (v gemm.View[A], ok bool) {
	if t == blas.Trans || t == blas.ConjTrans {
		return gemm.Strided(data, cols, rows, stride).T(), true
	}
	return gemm.Strided(data, rows, cols, stride), t == blas.NoTrans
}
