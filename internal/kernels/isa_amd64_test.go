//go:build !purego

package kernels

import (
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/cpu"
)

func TestOnlyFeaturesThatTheSystemSupportsAreUsed(t *testing.T) {
	x86, actual := &cpu.X86, cpu.X86
	t.Cleanup(func() { cpu.X86 = actual })

	x86.HasAVX, x86.HasAVX2, x86.HasAVX512F, x86.HasAVX512DQ, x86.HasAVX512VL = true, true, true, true, true
	x86.HasAVX512BW = true
	assert.Equal(t, []ISA{Go, AVX2, AVX512}, detect())
	for _, feature := range []*bool{&x86.HasAVX512F, &x86.HasAVX512DQ, &x86.HasAVX512VL, &x86.HasAVX512BW} {
		*feature = false
		assert.Equal(t, []ISA{Go, AVX2}, detect())
		*feature = true
	}
	x86.HasAVX2 = false
	assert.Equal(t, []ISA{Go}, detect())
}

func TestGODEBUGTurnsFMAOff(t *testing.T) {
	const setting = "cpu.fma=off"
	if os.Getenv("GODEBUG") == setting {
		assert.False(t, HasFMA())
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "GODEBUG="+setting)
	out, err := child.CombinedOutput()
	assert.NoError(t, err, "%s", out)
}
