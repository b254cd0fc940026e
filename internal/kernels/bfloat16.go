package kernels

import (
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// BFloat16 is the upper half of a float32. Kernels round to it stochastically:
// they add 16 random bits to the lower half, and then drop that half.
type BFloat16 uint16

// MaxBFloat16 is the largest finite BFloat16, at which kernels saturate.
const MaxBFloat16 = 0x1.fep127

// Float32 widens b, which is exact.
func (b BFloat16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// noiseSteps is for the assembly, which adds a vector of them to the noise of its first element.
var noiseSteps = func() (steps [asm.MaxStride]uint32) {
	for i := range steps {
		steps[i] = uint32(uint16(i) * asm.NoiseStep)
	}
	return steps
}()

// Seed chooses the random bits that round a bfloat16 operand. Element i of the
// whole array, which must be on the heap, gets key + i·NoiseStep, modulo 2¹⁶.
// A key that is random therefore gives every element uniform bits, and these do
// not depend on how the work is cut.
//
// A kernel knows an element's address but not its index, so the seed that it is
// given has the address of the array taken out.
func (op *Op[A]) Seed(number int, key uint16, whole Operand) {
	op.seeds[number] = uint32(key - noiseAt(0, whole.data))
}

func noiseAt(seed uint32, element unsafe.Pointer) uint16 {
	return uint16(seed) + uint16(uintptr(element)/2)*asm.NoiseStep
}

// roundStochastic needs an x of at most MaxBFloat16 in magnitude.
func roundStochastic(x float32, noise uint16) BFloat16 {
	return BFloat16((math.Float32bits(x) + uint32(noise)) >> 16)
}
