package checkpoint

import (
	"hash/crc32"
	"io"
)

const (
	// pieceSize is large enough for a piece to outweigh waking its goroutine.
	pieceSize = 1 << 20

	// piecesInFlight is one being read, one being summed, and those that wait.
	piecesInFlight = 4
)

func readAt(r io.ReaderAt, p []byte, offset int64) error {
	if n, err := r.ReadAt(p, offset); n < len(p) {
		return readError(err)
	}
	return nil
}

// readSummed reads n bytes from offset on, and returns their CRC-32. They go
// into dst, and wrap around if it is shorter: it must then hold piecesInFlight
// pieces exactly. Summing takes as long as reading from the page cache, so a
// second goroutine does it meanwhile.
func readSummed(r io.ReaderAt, dst []byte, offset, n int64) (sum uint32, err error) {
	if n <= pieceSize {
		err = readAt(r, dst[:n], offset)
		return crc32.ChecksumIEEE(dst[:n]), err
	}
	pieces, result := make(chan []byte, piecesInFlight-2), make(chan uint32)
	go func() {
		var sum uint32
		for piece := range pieces {
			sum = crc32.Update(sum, crc32.IEEETable, piece)
		}
		result <- sum
	}()
	for done := int64(0); done < n && err == nil; done += pieceSize {
		piece := dst[done%int64(len(dst)):][:min(pieceSize, n-done)]
		err = readAt(r, piece, offset+done)
		pieces <- piece
	}
	close(pieces)
	return <-result, err
}
