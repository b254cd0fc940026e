//go:build !purego

package kernels

import (
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
)

// cpuid withholds AVX-512 where the operating system does not save its registers.
func TestOnlyFeaturesThatCPUIDReportsAreUsed(t *testing.T) {
	var cpu cpuid.CPUInfo
	cpu.Enable(cpuid.AVX)
	assert.Equal(t, []ISA{Go}, setsOf(&cpu))
	cpu.Enable(cpuid.AVX2, cpuid.AVX512F)
	assert.Equal(t, []ISA{Go, AVX2}, setsOf(&cpu))
	cpu.Enable(cpuid.AVX512DQ, cpuid.AVX512VL)
	assert.Equal(t, []ISA{Go, AVX2, AVX512}, setsOf(&cpu))
}
