// Package gemm multiplies matrices: C = A·B, or C += A·B.
//
// Each element of C is one chain of fused multiply-adds in ascending k. The work
// is cut in many ways, but a chain is only ever paused, by storing its sum in C,
// and never split. So every instruction set and any number of workers give the
// same bits, except that a NaN may have another sign or payload.
//
// The layers, from the top:
//
//   - A plan (plan.go) chooses between C = A·B and Cᵀ = Bᵀ·Aᵀ, and cuts C into
//     blocks (partition.go). A worker takes one block at a time (multiply.go).
//   - A block is computed from one slice of B after another (slices.go, block.go). A slice
//     is packed into panels as wide as a tile (pack.go), and stays in the second-level cache.
//   - A micro-kernel keeps one tile of C in registers, and sweeps along a row of
//     tiles (kernel.go, sweep.go). It loads vectors of B and C but single elements of A, so
//     A may have any strides.
//
// A [Packed] matrix stands for B in either orientation. Its slices are widened or
// transposed as they are needed, which costs little beside a product of many rows.
// A product of few rows is bound by memory instead. For it the next slice is
// prefetched (lookahead.go), or a kernel for one row widens in registers.
package gemm

//go:generate go run -C ../kernels/asm/gen/gemm .
