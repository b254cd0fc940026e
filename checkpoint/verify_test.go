package checkpoint

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryTruncationIsRefused(t *testing.T) {
	file := saved(t, trained())
	for n := range file {
		var got model
		require.ErrorIs(t, loadBytes(file[:n], &got), ErrCorrupt, "cut to %d bytes", n)
		require.Zero(t, got)
	}
	assert.ErrorIs(t, loadBytes(append(file, 0)), ErrCorrupt)
}

// No flip may pass as a foreign file, a newer version or a mismatch. One that
// loads can only have changed the header's spelling.
func TestEveryBitFlipIsDamageOrHarmless(t *testing.T) {
	file := saved(t, trained(), tensor("unasked", []byte{1, 2}))
	dataStart := 8 + int(binary.LittleEndian.Uint64(file))
	for bit := range 8 * len(file) {
		if testing.Short() && bit%13 != 0 {
			continue
		}
		flipped := slices.Clone(file)
		flipped[bit/8] ^= 1 << (bit % 8)
		var got model
		if err := loadBytes(flipped, &got); err != nil {
			require.ErrorIs(t, err, ErrCorrupt, "bit %d", bit)
			require.Zero(t, got, "bit %d", bit)
			continue
		}
		require.Less(t, bit/8, dataStart)
		require.Equal(t, trained(), &got, "bit %d", bit)

		flipped[len(flipped)-3] ^= 1
		require.ErrorIs(t, loadBytes(flipped, &got), ErrCorrupt, "bit %d turned the checksum off", bit)
	}
}

func TestTheChecksumCoversWhatTheHeaderMeans(t *testing.T) {
	file := saved(t, trained(), tensor("one", []int64{1}), tensor("two", []int64{2}))
	for what, edit := range map[string][]string{
		"a shape of the same size": {"[2,3]", "[3,2]"},
		"a dtype of the same size": {`"F64"`, `"I64"`},
		"two names swapped":        {`"one"`, `"six"`, `"two"`, `"one"`, `"six"`, `"two"`},
		"a tag":                    {"tag.rule", "tag.role"},
		"a later version":          {`version":"1"`, `version":"2"`},
		"no version":               {"gradfold.version", "stranger.version"},
		"no checksum":              {"gradfold.checksum", "stranger.checksum"},
	} {
		edited := file
		for pair := range slices.Chunk(edit, 2) {
			edited = bytes.Replace(edited, []byte(pair[0]), []byte(pair[1]), 1)
		}
		err := loadBytes(edited)
		assert.ErrorIs(t, err, ErrCorrupt, what)
		assert.ErrorContains(t, err, "changed since it was saved", what)
	}
}

func TestOnlyASoundFileIsFromANewerVersion(t *testing.T) {
	for v, want := range map[string]error{"1": nil, "2": ErrVersion, "0": ErrCorrupt, "x": ErrCorrupt} {
		const zeros = "\x00\x00\x00\x00\x00\x00\x00"
		sum := crc32.ChecksumIEEE([]byte("\x01" + zeros + "\x10" + zeros + "gradfold.version" + "\x01" + zeros + v))
		header := fmt.Sprintf(`{"__metadata__":{"gradfold.version":%q,"gradfold.checksum":"%08x"}}`, v, sum)
		assert.ErrorIs(t, loadBytes(handMade(t, header, []byte{})), want, v)
	}
}
