package mem

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestALargeBufferTakesAnOddNumberOfHeapPages(t *testing.T) {
	for n, want := range map[int]int{
		1000:         1008, // whole cache lines
		1 << 19:      1 << 19,
		1<<21 - 100:  1<<21 + 2048, // the runtime would round it up to 8 MiB
		1 << 21:      1<<21 + 2048,
		1<<21 + 2048: 1<<21 + 2048,
		1<<21 + 2049: 1<<21 + 3*2048,
	} {
		assert.Equal(t, want, spaced[float32](n), "%d elements", n)
	}
	assert.Equal(t, 1<<19+1024, spaced[float64](1<<19))
	assert.Equal(t, 1<<21, cap(Aligned[float32](1<<21)), "the spare page is not the caller's")
}
