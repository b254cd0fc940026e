//go:build purego || !(amd64 || arm64)

package gemm

func activeShape() *tileShape { return &shapeGo }

func runTiles[A Float](_ *tileShape, t *tiles) { tilesGo[A](t) }

// Nothing is inAssembly here, so these are never used.
const (
	hasFloat16 = false
	moveBytes  = 0
)

func runMoves(*moves)     { panic("gemm: no assembly") }
func runStripes(*stripes) { panic("gemm: no assembly") }
