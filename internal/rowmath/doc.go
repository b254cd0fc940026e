// Package rowmath is the arithmetic of a network's layers: activations, softmax,
// norms, losses, rotary positions and dropout. Its kernels are generated from
// formulas in internal/kernels/asm/gen, as Go (loops.go) and as assembly.
//
// Each function works on one row or one flat run, on the calling goroutine, and
// allocates nothing. It takes any length and alignment, and panics if its slices
// differ in length. A destination may be the very same slice as any source, but
// may not overlap one otherwise.
//
// Every instruction set gives the bits of the Go loop, except that a NaN may have
// another sign or payload. An element's bits do not depend on its place in the
// slice. A sum has 16 float64 lanes, and is cut into blocks of 16,384 elements.
//
// # Errors
//
// The bounds are in units in the last place (ULPs) of the result, for both types.
// Add, Sub, Mul, Div, Scale, DivBy and Sqrt are correctly rounded.
//
//	function            ULPs  and for x < 0
//	Exp, Log            1.5
//	Sigmoid             3
//	Tanh, SiLU          4
//	GELU                9     + 1.5·x²
//	GELUTanh            4     + 4·|x| + |x|³/3
//	SiLUBackward        6
//	GELUBackward        9     + 1.5·x²
//	GELUTanhBackward    6     + 4·|x| + |x|³/3
//	BinaryCrossEntropy  3
//	ScaledExp           3     + 1.5·|x|, with x − peak for x
//	Softmax             6     + 3·|x|, with scale·(x − peak) for x
//
// The terms that grow with x are about what an error of one ULP in x would cause.
// A slope is the sum of two terms, and crosses zero, so its bound is in the last
// place of the sum of their sizes. LogSumExp and LogSoftmax are within 3 ULPs of
// the result or of 1, whichever is larger. A norm's x̂ is within 4 in the same
// sense, even far from zero, so long as the row's squares fit in a float64.
//
// Many processors are slow on subnormal numbers. So Softmax gives 0 in place of
// one, and the other functions that use an exponential, but for Exp itself, may give 0
// for a result below 1000 times the smallest normal number.
package rowmath
