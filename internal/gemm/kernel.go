package gemm

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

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

	// If streamStep is not 0, the loops for a packed B also prefetch the memory from
	// stream on, that many bytes in each streamSteps of k.
	stream     uintptr
	streamStep int
}

const (
	aAheadBytes   = 128 // of each row of A, that one tile prefetches
	streamSteps   = 4   // of k, in which a tile prefetches up to maxStreamStep bytes
	maxStreamStep = 128
	maxStripes    = 4 // in a tile of the kernel for one row
)

// stripes is the argument of the kernel for one row of float32s. A tile of one row
// would have too few chains, so this reads several panels side by side. They are
// stripeRows wide, and it widens their elements in registers. Distances are in bytes.
type stripes struct {
	a     unsafe.Pointer
	aStep int

	b              unsafe.Pointer
	bStripe, bStep int
	format         int

	c unsafe.Pointer

	together     int // the stripes in a tile
	tiles, depth int // at least 1
	add          int
}

// moves is the argument of the routine that copies blocks in two nested loops. A
// block is one vector of moveBytes wide once it is widened. Distances are in bytes.
type moves struct {
	to, from       unsafe.Pointer
	toRow, fromRow int // between the stored rows of a block
	format         int // of what is read
	transposed     int // 1 if the blocks are squares, to be transposed
	rows           int // of a block that is not

	outer, toOuter, fromOuter int // a count of at least 1, and the distances to the next
	inner, toInner, fromInner int

	ahead int // from each address that is read to one that x86 prefetches
}

// inAssembly reports whether the routines for stripes and moves can read a format as As.
func inAssembly[A Float](f Format) bool {
	return activeShape() != &shapeGo && (f == FormatFloat64) == (kernels.Size[A]() == 8) && (f != FormatFloat16 || hasFloat16)
}
