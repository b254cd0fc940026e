//go:build purego || !(amd64 || arm64)

package gemm

func activeShape() *tileShape { return &shapeGo }

func runTiles[A Float](_ *tileShape, t *tiles) { tilesGo[A](t) }
