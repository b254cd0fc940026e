package checkpoint

import (
	"bytes"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestPiecesAreSummedInOrderWhetherOrNotTheyWrapAround(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	file := make([]byte, 9*pieceSize+10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(file)
	ring := make([]byte, piecesInFlight*pieceSize)
	for _, n := range []int{0, 1, pieceSize, pieceSize + 1, len(ring), len(file) - 3} {
		want, whole := file[3:3+n], make([]byte, n)
		for _, dst := range [][]byte{whole, ring} {
			sum, err := readSummed(bytes.NewReader(file), dst, 3, int64(n))
			require.NoError(t, err)
			assert.Equal(t, crc32.ChecksumIEEE(want), sum, n)
		}
		assert.True(t, bytes.Equal(want, whole), n)
	}
	for reads := range 10 {
		_, err := readSummed(&failingDisk{file, reads}, ring, 0, int64(len(file)))
		assert.ErrorIs(t, err, errDisk)
	}
}
