package gemm

import "unsafe"

// tileShape is the largest tile of an instruction set's micro-kernel, which also
// handles any smaller number of rows and of vectors.
type tileShape struct{ rows, vectors, vectorBytes int }

// tiles is the argument of a micro-kernel: a row of tiles of C, each the product
// of the same rows of A and its own panel of B. All distances are in bytes.
//
// A call covers one tile's rows of one packed slice of B, which takes some
// microseconds. Assembly cannot be preempted, and the collector must not wait long.
type tiles struct {
	a           unsafe.Pointer
	aRow, aStep int // to the next row, and to the next k

	b             unsafe.Pointer
	bPanel, bStep int // to the next panel, and to the next k

	c    unsafe.Pointer
	cRow int

	rows, vectors int // of one tile
	panels, depth int // the tiles, and the steps of k; at least 1
	add           int // 1 if the chains go on from C, and 0 if they start at 0

	// On x86 each tile prefetches the tile of C below it, and together they
	// prefetch the bytes from aAhead to aAheadEnd, counted from each row of A.
	aAhead, aAheadEnd int
}
