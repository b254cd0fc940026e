package store

import "github.com/gradfold/gradfold/internal/kernels"

// CopyBlocks is copy in pieces, since the runtime cannot preempt one long copy.
func CopyBlocks[A Float](dst, src []A) {
	const piece = 16 * kernels.Block
	for n := min(len(dst), len(src)); n > piece; n -= piece {
		copyPiece(dst[:piece], src)
		dst, src = dst[piece:], src[piece:]
	}
	copy(dst, src)
}

// copyPiece is a call, and so a point at which the goroutine can be stopped.
//
//go:noinline
func copyPiece[A Float](dst, src []A) { copy(dst, src) }
