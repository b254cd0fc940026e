package rowmath

import (
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/kernels"
)

// Float is an element type.
type Float = kernels.Float

// block is the most elements in one call of a routine. Assembly cannot be
// preempted, and the collector must not wait long.
const block = 16384

// A vector is a slice of either element type. The exported functions only wrap
// their slices, so that little generic code is compiled again in each importer.
type vector struct {
	data unsafe.Pointer
	len  int
	size int // bytes in an element
}

func vec[A Float](x []A) vector {
	return vector{unsafe.Pointer(unsafe.SliceData(x)), len(x), int(unsafe.Sizeof(x[0]))}
}

// part returns n > 0 elements from first on.
func (v vector) part(first, n int) vector {
	if first+n > v.len {
		panic(errLengths)
	}
	return vector{unsafe.Add(v.data, first*v.size), n, v.size}
}

// bitsOf rounds x to the element type.
func (v vector) bitsOf(x float64) uint64 {
	if v.size == 4 {
		return uint64(math.Float32bits(float32(x)))
	}
	return math.Float64bits(x)
}

// round returns the number of the element type that is nearest to x.
func (v vector) round(x float64) float64 {
	if v.size == 4 {
		return float64(float32(x))
	}
	return x
}

// minNormal returns the element type's smallest positive number that is not subnormal.
func (v vector) minNormal() float64 {
	if v.size == 4 {
		return kernels.MinNormal[float32]()
	}
	return kernels.MinNormal[float64]()
}

// wordBits repeats an integer constant, as the routines expect it.
func wordBits(w uint32) uint64 { return uint64(w)<<32 | uint64(w) }

const errLengths = "rowmath: the slices' lengths do not match"

// A signature describes a generated kernel.
type signature struct {
	name     string
	operands int
	written  uint8 // a bit for each operand that it writes
	options  int   // how many operands may be absent
	maxima   uint8 // a bit for each result that is a maximum, and not a sum
}

// A call is the arguments and results of a routine. The assembly reads it at fixed offsets.
type call struct {
	options   uint8 // a bit for each optional operand that is there
	n         int
	operands  [maxOperands]unsafe.Pointer
	constants [maxConstants]uint64
	results   [maxReductions]float64
}

func (c *call) bind(operand int, v vector) {
	if v.len != c.n {
		panic(errLengths)
	}
	c.operands[operand] = v.data
}

// operand is for the Go loops. An absent operand stands on the first, so that all slices have one length.
func (c *call) operand(number int) unsafe.Pointer {
	if p := c.operands[number]; p != nil {
		return p
	}
	return c.operands[0]
}

// run runs a kernel on elements of a size. It cuts a long run into blocks, and combines their results in order.
func (c *call) run(kernel, size int) {
	if c.n <= block {
		c.runBlock(kernel, size)
		return
	}
	part := *c
	for done := 0; done < c.n; done += block {
		part.n = min(block, c.n-done)
		for i, p := range &c.operands {
			if p != nil {
				part.operands[i] = unsafe.Add(p, done*size)
			}
		}
		part.runBlock(kernel, size)
		for i, result := range part.results {
			switch {
			case done == 0:
				c.results[i] = result
			case signatures[kernel].maxima>>i&1 != 0:
				c.results[i] = max(c.results[i], result)
			default:
				c.results[i] += result
			}
		}
	}
}

// runBlock runs routine 2·kernel for float32, and 2·kernel+1 for float64.
func (c *call) runBlock(kernel, size int) {
	if kernels.RaceEnabled {
		for i, p := range &c.operands {
			if p != nil {
				kernels.Announce(p, c.n*size, signatures[kernel].written>>i&1 != 0)
			}
		}
	}
	c.execute(2*kernel + size>>3)
}
