package kernels

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheCapNeverSelectsWhatTheCPULacks(t *testing.T) {
	for name, want := range map[string][]ISA{
		"":       {Go, AVX2},
		"avx512": {Go, AVX2},
		" AVX2":  {Go, AVX2},
		"neon":   {Go},
		"go":     {Go},
		"sse9":   {Go},
	} {
		assert.Equal(t, want, capped([]ISA{Go, AVX2}, name), "%q", name)
	}
	assert.Equal(t, []ISA{Go, AVX2}, capped([]ISA{Go, AVX2, AVX512}, "avx2"))
	assert.Equal(t, []ISA{Go, NEON}, capped([]ISA{Go, NEON}, "avx2"))
}

// CI says what each of its runs is meant to cover, so that none is skipped unseen.
func TestTheExpectedInstructionSetsAreTested(t *testing.T) {
	want := os.Getenv("GRADFOLD_EXPECT_KERNELS")
	if want == "" {
		t.Skipf("GRADFOLD_EXPECT_KERNELS is not set; testing %v", Supported())
	}
	assert.Equal(t, "["+want+"]", fmt.Sprint(Supported()))
	assert.Equal(t, supported[len(supported)-1], Active())
}
