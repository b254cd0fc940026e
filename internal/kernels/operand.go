package kernels

import (
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels/asm"
)

// MaxOperands is the most arrays that a kernel works on.
const MaxOperands = asm.MaxOperands

// Element is the type of an operand's elements.
type Element interface{ Float | BFloat16 }

// Operand is an array of any element type, for the kernels that mix them. The
// zero value stands for an array that the options leave unused.
type Operand struct {
	data  unsafe.Pointer
	bytes int
}

// OperandOf returns data as an Operand.
func OperandOf[E Element](data []E) Operand {
	return Operand{unsafe.Pointer(unsafe.SliceData(data)), len(data) * int(unsafe.Sizeof(E(0)))}
}

// holding returns the address of an array that must have at least that many bytes.
func (o Operand) holding(bytes int) unsafe.Pointer {
	if o.bytes < bytes && o.data != nil {
		panic("kernels: an operand is too short")
	}
	return o.data
}

// pointers is where a kernel's arrays start. One that is unused is nil.
type pointers = [MaxOperands]unsafe.Pointer

// signature describes a kernel. Each set has a bit for an operand or for a result.
type signature struct {
	name                       string
	operands, reductions       int
	indexed, written, bfloat16 uint8 // sets of operands
	maxima                     uint8 // the results that are not sums
	options                    Options
}

func (s *signature) isIndexed(operand int) bool { return s.indexed>>uint(operand)&1 != 0 }

// elementSize returns the bytes in an operand's element, given those of the kernel's type.
func (s *signature) elementSize(operand, size int) int {
	if s.bfloat16>>uint(operand)&1 != 0 {
		return int(unsafe.Sizeof(BFloat16(0)))
	}
	return size
}

// advanced returns the pointers with the contiguous and the indexed operands
// moved on by that many elements.
func (s *signature) advanced(from *pointers, size, contiguous, indexed int) (to pointers) {
	for i, p := range from[:s.operands] {
		elements := contiguous
		if s.isIndexed(i) {
			elements = indexed
		}
		if p != nil {
			to[i] = unsafe.Add(p, elements*s.elementSize(i, size))
		}
	}
	return to
}
