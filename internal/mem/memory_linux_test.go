package mem

import (
	"os"
	"testing"
	"testing/fstest"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGODEBUGIsReadAsTheRuntimeReadsIt(t *testing.T) {
	for godebug, want := range map[string]bool{
		"":                          false,
		"disablethp=1":              true,
		"gctrace=1,disablethp=1":    true,
		"disablethp=1,disablethp=0": false,
		"disablethp=1,disablethp=x": true,
		"notdisablethp=1":           false,
	} {
		assert.Equal(t, want, disablesHugePages(godebug), godebug)
	}
}

func TestASystemSetToNeverGetsNoHugePages(t *testing.T) {
	const never, madvise = "always madvise [never]\n", "always [madvise] never\n"
	for _, c := range []struct {
		general, ofSize string
		want            bool
	}{
		{"", "", false},
		{never, "", false},
		{madvise, "", true},
		{"[always] madvise never\n", "", true},
		{never, "always [inherit] madvise never\n", false},
		{madvise, "always [inherit] madvise never\n", true},
		{madvise, "always inherit madvise [never]\n", false},
		{never, "always inherit [madvise] never\n", true},
	} {
		settings := fstest.MapFS{
			"hpage_pmd_size":           {Data: []byte("2097152\n")},
			"enabled":                  {Data: []byte(c.general)},
			"hugepages-2048kB/enabled": {Data: []byte(c.ofSize)},
		}
		assert.Equal(t, c.want, systemAllowsHugePages(settings), "%+v", c)
	}
}

// writtenBytes returns the memory that the process holds for data alone. The
// shared page of zeros is not mapped exclusively, and so is not counted.
func writtenBytes(t *testing.T, data []byte) (n int) {
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil || testing.Short() {
		t.Skip("needs the page map of a native process")
	}
	defer func() { require.NoError(t, pagemap.Close()) }()
	const exclusive = 1 << 56
	page := os.Getpagesize()
	flags := make([]uint64, len(data)/page)
	_, err = pagemap.ReadAt(Bytes(flags), int64(uintptr(unsafe.Pointer(&data[0]))/uintptr(page))*8)
	require.NoError(t, err)
	for _, f := range flags {
		if f&exclusive != 0 {
			n += page
		}
	}
	return n
}

func TestALazyBufferHoldsOnlyThePagesThatWereWritten(t *testing.T) {
	const size, writes = 64 << 20, 32
	data := Lazy[byte](size)
	for i := range writes {
		data[i*size/writes] = byte(1 + i)
	}
	limit := 3 * writes * os.Getpagesize()
	if n := writtenBytes(t, data); n > limit+minAdvisedBytes {
		t.Errorf("%d bytes are resident", n)
	}
	data = GrownLazy(data, size+1)
	assert.LessOrEqual(t, writtenBytes(t, data), limit+minAdvisedBytes)

	UseHugePages(data)
	for i := range writes {
		require.Equal(t, []byte{byte(1 + i), 0}, data[i*size/writes:][:2])
	}
}
