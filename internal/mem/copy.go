package mem

// Copy is the built-in copy in pieces, since the runtime cannot preempt one long copy.
func Copy[E Element](dst, src []E) {
	const piece = 128 << 10
	for n := min(len(dst), len(src)); n > piece; n -= piece {
		copyPiece(dst[:piece], src)
		dst, src = dst[piece:], src[piece:]
	}
	copy(dst, src)
}

// copyPiece is a call, and so a point at which the goroutine can be stopped.
//
//go:noinline
func copyPiece[E Element](dst, src []E) { copy(dst, src) }
