package dataset

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func idx(data []byte, lengths ...uint32) []byte {
	file := []byte{0, 0, 8, byte(len(lengths))}
	for _, n := range lengths {
		file = binary.BigEndian.AppendUint32(file, n)
	}
	return append(file, data...)
}

func gzipped(t testing.TB, data []byte) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, err := w.Write(data)
	require.NoError(t, err)
	require.NoError(t, w.Close())
	return file.Bytes()
}

func TestEveryTruncationIsRefused(t *testing.T) {
	plain := idx([]byte("abcdefghijkl"), 2, 2, 3)
	for _, file := range [][]byte{plain, gzipped(t, plain)} {
		data, err := readIDX(bytes.NewReader(file), 2, 3)
		require.NoError(t, err)
		require.Equal(t, "abcdefghijkl", string(data))
		for n := range file {
			_, err := readIDX(bytes.NewReader(file[:n]), 2, 3)
			assert.Error(t, err, "the first %d of %d bytes", n, len(file))
		}
	}
}

func TestAGzipChecksumIsChecked(t *testing.T) {
	file := gzipped(t, idx([]byte{1, 2, 3}, 3))
	file[len(file)-8] ^= 1
	_, err := readIDX(bytes.NewReader(file))
	assert.ErrorIs(t, err, gzip.ErrChecksum)
}

func TestAHeaderCannotCauseALargeAllocation(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := readIDX(bytes.NewReader(idx([]byte{1}, maxIDXBytes)))
	runtime.ReadMemStats(&after)
	assert.ErrorContains(t, err, "cut short")
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

// What is accepted must be exactly the encoding of what is returned.
func FuzzReadIDX(f *testing.F) {
	sound := idx([]byte("abcdefghijkl"), 2, 2, 3)
	f.Add(sound)
	f.Add(gzipped(f, sound))
	f.Add(idx(nil, 1<<32-1, 2, 3))
	f.Fuzz(func(t *testing.T, file []byte) {
		data, err := readIDX(bytes.NewReader(file), 2, 3)
		if err != nil {
			return
		}
		if r, err := gzip.NewReader(bytes.NewReader(file)); err == nil {
			file, err = io.ReadAll(r)
			require.NoError(t, err)
		}
		require.Equal(t, file, idx(data, uint32(len(data)/6), 2, 3))
	})
}
