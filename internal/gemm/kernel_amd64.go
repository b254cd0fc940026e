//go:build !purego

package gemm

import (
	"github.com/klauspost/cpuid/v2"

	"github.com/gradfold/gradfold/internal/kernels"
)

// activeShape returns the tile of the micro-kernel in use.
func activeShape() *tileShape {
	switch set := kernels.Active(); {
	case !kernels.HasFMA():
		return &shapeGo
	case set == kernels.AVX512:
		return &shapeAVX512
	case set == kernels.AVX2:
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

// hasFloat16 is whether assembly can widen half-precision numbers.
var hasFloat16 = cpuid.CPU.Supports(cpuid.F16C)

// AVX-512 takes these routines from AVX2, as memory bounds them.
const moveBytes = 32

func runMoves(m *moves)     { movesAVX2(m) }
func runStripes(t *stripes) { stripesAVX2(t) }
