package safetensors

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func fileOf(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

func open(file []byte) (*Reader, error) { return NewReader(bytes.NewReader(file), int64(len(file))) }

const everyForm = `{
	"b": {"data_offsets": [1, 5], "shape": [], "dtype": "F32", "later": [{}]},
	"__metadata__": {"k": "\u00e9\n"},
	"empty": {"dtype": "F64", "shape": [9223372036854775807, 2, 0], "data_offsets": [1, 1]},
	"packed": {"dtype": "F4", "shape": [4], "data_offsets": [5, 7]},
	"": {"dtype": "BOOL", "shape": [1], "data_offsets": [0, 1]}
} `

func TestReaderAcceptsEveryLegalForm(t *testing.T) {
	r, err := open(fileOf(everyForm, "0123456"))
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"k": "é\n"}, r.Metadata)
	assert.Equal(t, []Tensor{
		{"", "BOOL", []int64{1}, 0, 1},
		{"empty", F64, []int64{1<<63 - 1, 2, 0}, 1, 1},
		{"b", F32, []int64{}, 1, 5},
		{"packed", "F4", []int64{4}, 5, 7},
	}, r.Tensors)
	data, err := io.ReadAll(r.Data)
	require.NoError(t, err)
	assert.Equal(t, "0123456", string(data))

	for _, header := range []string{`{}`, `{"__metadata__":null}`} {
		r, err := open(fileOf(header, ""))
		require.NoError(t, err)
		assert.Empty(t, r.Tensors)
	}
}

func entry(name, dtype, shape, offsets string) string {
	return `"` + name + `":{"dtype":"` + dtype + `","shape":` + shape + `,"data_offsets":` + offsets + `}`
}

var byteA = entry("a", "U8", "[1]", "[0,1]")

var lies = []struct{ header, data, want string }{
	{`{` + entry("a", "U8", "[1099511627776]", "[0,1099511627776]") + `}`, "x", "claims 1099511627776 bytes of data, and 1 follow"},
	{`{` + entry("a", "F32", "[1073741824]", "[0,4]") + `}`, "xxxx", `"a" has 4 bytes, which is not F32 of the shape [1073741824]`},
	{`{` + entry("a", "F32", "[4611686018427387905]", "[0,4]") + `}`, "xxxx", "has 4 bytes"}, // 4·n wraps round to 4
	{`{` + entry("a", "U8", "[4294967296,4294967296]", "[0,0]") + `}`, "", "has 0 bytes"},
	{`{` + entry("a", "U8", "[-1]", "[0,1]") + `}`, "x", "-1 is not a whole number"},
	{`{` + entry("a", "U8", "[null]", "[0,0]") + `}`, "", "null is not a whole number"},
	{`{` + entry("a", "U8", "[1.0]", "[0,1]") + `}`, "x", "1.0 is not a whole number"},
	{`{` + entry("a", "U8", "[1]", "[0,9223372036854775808]") + `}`, "x", "not a whole number"},
	{`{` + entry("a", "U8", "null", "[0,1]") + `}`, "x", "needs a dtype, a shape"},
	{`{` + entry("a", "", "[1]", "[0,1]") + `}`, "x", "needs a dtype, a shape"},
	{`{` + entry("a", "U8", "[1]", "[0,1,2]") + `}`, "x", "two data_offsets"},
	{`{` + byteA + `,` + entry("b", "F4", "[1]", "[1,0]") + `}`, "", "before it begins"},
	{`{` + byteA + `,` + entry("b", "U8", "[1]", "[0,1]") + `}`, "x", "overlaps"},
	{`{` + byteA + `,` + entry("b", "U8", "[1]", "[2,3]") + `}`, "xxx", "hole"},
	{`{` + byteA + `}`, "xyz", "2 bytes follow the last tensor"},
	{`{` + byteA + `,` + entry(`\u0061`, "U8", "[1]", "[1,2]") + `}`, "xx", `"a" occurs twice`},
	{`{"__metadata__":{"k":"1","k":"2"}}`, "", `"k" occurs twice`},
	{`{"__metadata__":{"k":1}}`, "", "expected a string"},
	{`{"__metadata__":{"k":null}}`, "", "expected a string"},
	{`{"__metadata__":[]}`, "", "expected an object"},
	{`{"a":null}`, "", "needs a dtype"},
	{"{\"\xff\":{}}", "", "not UTF-8"},
	{`{}{}`, "", "more follows"},
	{`{` + byteA, "x", "malformed"},
	{`{` + byteA + `,}`, "x", "malformed"},
	{`{` + byteA + `]`, "x", "malformed"},
	{``, "{}", "malformed"},
	{`[]`, "", "does not begin with a safetensors header"},
}

func TestLyingHeadersAreRefusedWithTheCause(t *testing.T) {
	for _, lie := range lies {
		_, err := open(fileOf(lie.header, lie.data))
		assert.ErrorAs(t, err, new(FormatError), lie.header)
		assert.ErrorContains(t, err, lie.want, lie.header)
	}
}

func TestAClaimedLengthIsNeverAllocated(t *testing.T) {
	for _, c := range []struct {
		length uint64
		size   int64
		want   string
	}{
		{maxHeader, 1000, "claims 100000000 bytes, and 992 follow"},
		{maxHeader + 1, 1 << 40, "the format allows 100000000"},
		{1 << 63, 1000, "the format allows"},
		{1<<64 - 1, 1000, "the format allows"},
	} {
		file := append(binary.LittleEndian.AppendUint64(nil, c.length), bytes.Repeat([]byte("{"), 992)...)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := NewReader(bytes.NewReader(file), c.size)
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, c.want)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<10))
	}
}

type brokenDisk struct{}

var errDisk = errors.New("input/output error")

func (brokenDisk) ReadAt([]byte, int64) (int, error)  { return 0, errDisk }
func (brokenDisk) WriteAt([]byte, int64) (int, error) { return 0, errDisk }

func TestAFailedReadIsNotAFormatError(t *testing.T) {
	_, err := NewReader(brokenDisk{}, 100)
	assert.Equal(t, errDisk, err)
}

func FuzzReader(f *testing.F) {
	f.Add(fileOf(everyForm, "0123456"))
	for _, lie := range lies {
		f.Add(fileOf(lie.header, lie.data))
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		r, err := open(file)
		if err != nil {
			require.ErrorAs(t, err, new(FormatError))
			return
		}
		var end int64
		for _, tensor := range r.Tensors {
			require.Equal(t, end, tensor.Begin)
			require.GreaterOrEqual(t, tensor.End, end)
			end = tensor.End
		}
		require.EqualValues(t, len(file), lengthSize+binary.LittleEndian.Uint64(file)+uint64(end))
	})
}
