// Package kernels holds gradfold's loops over slices, and chooses the
// instruction set that runs them. Each loop is generated from one formula in
// asm/gen, as Go (loops.go) and as assembly (package asm).
//
// An [Op] is a kernel with its constants. [Spans] binds it to blocks of dense
// memory, and a [Call] to indexed runs, which it cuts into blocks. Blocks may run
// in any order and on any goroutine, and are small, because assembly cannot be
// preempted.
//
// Every instruction set gives the bits of the Go loop, except that a NaN may
// have another sign or payload. For that, each product in a Go loop is wrapped
// in a conversion, A(x*y), which stops the compiler from fusing it with an
// addition, and sums use fixed lanes (see package scalar) and fixed blocks.
package kernels

//go:generate go run -C asm/gen .
