//go:build !purego

package gemm

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/gradfold/gradfold/internal/kernels"
)

// hasFMA is asked apart from AVX2, which a virtual machine may offer without it.
var hasFMA = cpuid.CPU.Supports(cpuid.FMA3)

// activeShape returns the tile of the micro-kernel in use.
func activeShape() *tileShape {
	switch set := kernels.Active(); {
	case set == kernels.AVX512:
		return &shapeAVX512
	case set == kernels.AVX2 && hasFMA:
		return &shapeAVX2
	default:
		return &shapeGo
	}
}

// runTiles runs the micro-kernel that has a shape.
func runTiles[A Float](shape *tileShape, t *tiles) {
	switch single := kernels.Size[A]() == 4; {
	case shape == &shapeAVX2 && single:
		tilesAVX2Float32(t)
	case shape == &shapeAVX2:
		tilesAVX2Float64(t)
	case shape == &shapeAVX512 && single:
		tilesAVX512Float32(t)
	case shape == &shapeAVX512:
		tilesAVX512Float64(t)
	default:
		tilesGo[A](t)
	}
}
