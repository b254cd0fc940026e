package gemm

import (
	"sync"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// workspace is the memory in which one goroutine packs B and stages C. It is one
// large allocation, so it starts on a page.
type workspace struct {
	b    [(maxSliceBytes + paddingBytes) / 8]float64
	c    [stagedBytes / 8]float64
	edge [usualBandRows * maxPanelBytes / 8]float64 // a band of the last panel of C
}

// leftSpace holds a packed A. It is apart from the workspace, as most products need none.
type leftSpace [packedABytes / 8]float64

const (
	paddingBytes  = 2 * maxSliceCols * 8 // for the cache lines that pack leaves between panels
	maxPanelBytes = 256                  // in a row of the widest tile
)

var (
	workspaces = sync.Pool{New: func() any { return new(workspace) }}
	leftSpaces = sync.Pool{New: func() any { return new(leftSpace) }}
)

// elements views part of a workspace as As.
func elements[A Float](memory []float64) []A {
	return unsafe.Slice((*A)(unsafe.Pointer(&memory[0])), len(memory)*8/kernels.Size[A]())
}
