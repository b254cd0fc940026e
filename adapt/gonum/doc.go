// Package gonum makes gradfold parameters and gradients of gonum's matrices and
// vectors, without copying them.
//
// [AddMatrix] and [AddVector] put a mat.Dense or a mat.VecDense into a
// grad.Params, and optimizers then update it in place. [Matrix] and [Vector]
// hand a gradient to a grad.Accumulator or to grad.Gradients.
//
// [BLAS] gives gonum itself the matrix products of package matrix.
//
// A parameter must keep its memory: write to it with methods such as Copy and
// Set, not with CloneFrom or Reset, which may give it new memory that the
// optimizer does not see.
package gonum
