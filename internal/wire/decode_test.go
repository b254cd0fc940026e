package wire

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
)

func decodeAll(data []byte) (scales Scales, entries []Entry[float32], err error) {
	scales, err = Decode(data, func(e Entry[float32]) error {
		entries = append(entries, e)
		return nil
	})
	return scales, entries, err
}

// The checksum is made afresh, so that the input reaches the parser.
func FuzzWhatDecodesIsSoundAndEncodesAgain(f *testing.F) {
	sound := Encode(Scales{0.5, 1}, []Entry[float32]{
		{Name: "w", Shape: []int{1, 2}, Values: []float32{1, 2}},
		{Name: "table", Shape: []int{5}, Runs: kernels.Runs{Width: 2, Index: []int{2}}, Values: []float32{3, 0}},
	})
	for end := range len(sound) - 3 {
		f.Add(sound[:end:end])
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		scales, entries, err := decodeAll(binary.LittleEndian.AppendUint32(body[:len(body):len(body)], checksum(body)))
		if err != nil {
			require.ErrorIs(t, err, check.ErrEncoding)
			return
		}
		for _, e := range entries {
			require.Len(t, e.Values, e.Len())
			for run := range e.Index {
				offset, n := e.At(run)
				require.True(t, offset >= 0 && n > 0)
			}
		}
		_, again, err := decodeAll(Encode(scales, entries))
		require.NoError(t, err)
		require.Len(t, again, len(entries))
	})
}
