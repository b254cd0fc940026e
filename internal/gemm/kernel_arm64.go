//go:build !purego

package gemm

import "github.com/gradfold/gradfold/internal/kernels"

// activeShape returns the tile of the micro-kernel in use.
func activeShape() *tileShape {
	if kernels.Active() == kernels.NEON {
		return &shapeNEON
	}
	return &shapeGo
}

// runTiles runs the micro-kernel that has a shape.
func runTiles[A Float](shape *tileShape, t *tiles) {
	switch {
	case shape != &shapeNEON:
		tilesGo[A](t)
	case kernels.Size[A]() == 4:
		tilesNEONFloat32(t)
	default:
		tilesNEONFloat64(t)
	}
}

const (
	hasFloat16 = true
	moveBytes  = 16
)

func runMoves(m *moves)     { movesNEON(m) }
func runStripes(t *stripes) { stripesNEON(t) }
