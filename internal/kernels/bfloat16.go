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

// noiseStep is what the noise grows by from one element to the next.
const noiseStep = 2 * asm.NoiseFactor

// noiseSteps holds the multiples of noiseStep, for the assembly to add a vector of.
var noiseSteps = func() (steps [asm.MaxStride]uint32) {
	for i := range steps {
		steps[i] = uint32(i) * noiseStep
	}
	return steps
}()

// Seed chooses the random bits that round a bfloat16 operand. Element i of the
// whole array, which must be on the heap, gets the upper half of key + i·noiseStep.
// A key that is random therefore gives every element uniform bits, and these do
// not depend on how the work is cut.
//
// A kernel knows an element's address but not its index, so the seed that it is
// given has the address of the array taken out.
func (op *Op[A]) Seed(number int, key uint32, whole Operand) {
	op.seeds[number] = key - noiseAt(0, whole.data)
}

func noiseAt(seed uint32, element unsafe.Pointer) uint32 {
	return seed + uint32(uintptr(element))*asm.NoiseFactor
}

// roundStochastic needs an x of at most MaxBFloat16 in magnitude.
func roundStochastic(x float32, noise uint32) BFloat16 {
	return BFloat16((math.Float32bits(x) + noise>>16) >> 16)
}
