//go:build !race

package gemm

func announce[A Float](_, _, _ *View[A]) {}
