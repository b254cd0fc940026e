package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"
)

// The machinery that compares the assembly with the Go loops.

type weight float32 // A named type must reach the same code.

func forBothTypes(t *testing.T, narrow, wide func(*testing.T)) {
	t.Helper()
	if len(supported) == 1 {
		t.Skip("there is no assembly to compare with Go")
	}
	narrow(t)
	wide(t)
}

// eachOp calls f for every kernel with every set of its options. Under -short it
// takes no options, each one alone, and all.
func eachOp[A Float](t *testing.T, f func(t *testing.T, op *Op[A], rng *rand.Rand)) {
	for kernel, sig := range signatures {
		for n := range int(sig.options) + 1 {
			options := Options(n)
			if options&^sig.options != 0 || testing.Short() && options&(options-1) != 0 && options != sig.options {
				continue
			}
			t.Run(fmt.Sprintf("%s/%T/%03b", sig.name, A(0), options), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(kernel), uint64(options)))
				op := Op[A]{Kernel: Kernel(kernel), Options: options}
				for i := range op.K {
					op.K[i] = A(0.1 + rng.Float64())
				}
				for i := range op.seeds {
					op.seeds[i] = rng.Uint32()
				}
				f(t, &op, rng)
			})
		}
	}
}

// lengths is 0 to 300 and some around the block size, for an op with no options
// or with all. The others get fewer.
func lengths[A Float](op *Op[A]) []int {
	extreme := op.Options == 0 || op.Options == signatures[op.Kernel].options
	if !extreme {
		return []int{1, 7, 16, 35, 134}
	}
	var all []int
	for n := range 301 {
		if !testing.Short() || n <= 35 || n%67 == 0 {
			all = append(all, n)
		}
	}
	if testing.Short() {
		return append(all, Block+17)
	}
	return append(all, Block-1, Block, Block+1, 5*Block+77)
}

func ordinary[A Float](rng *rand.Rand) A { return A(rng.Float64()*4 - 1) }

// awkward mixes in the values at which instruction sets are likely to differ.
func awkward[A Float](rng *rand.Rand) A {
	tiny := MinNormal[A]()
	special := [...]float64{0, math.NaN(), math.Inf(1), tiny, tiny / 2, tiny / 1024, tiny * 1.5, math.Sqrt(tiny), Max[A](), 1, 0x1p-126, 0x1p-63}
	if rng.IntN(2) == 0 {
		return ordinary[A](rng)
	}
	return A(math.Copysign(special[rng.IntN(len(special))], rng.Float64()-0.5))
}

func same[A Float](a, b A) bool {
	x, y := float64(a), float64(b)
	return math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
}

// viewAs returns memory as elements of another type.
func viewAs[To, From any](data []From) []To {
	bytes := len(data) * int(unsafe.Sizeof(*new(From)))
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(data))), bytes/int(unsafe.Sizeof(*new(To))))
}

// A placement gives an operand memory for n elements of a size, and returns it
// together with some memory around it.
type placement func(operand, n, size int) (around, data []byte)

// padded places operands between sentinels, each at another alignment.
func padded(shift int) placement {
	return func(operand, n, size int) (around, data []byte) {
		around = viewAs[byte](make([]uint64, (n+48)*size/8+1))
		at := 16 + (shift+5*operand)%16
		return around, around[at*size : (at+n)*size]
	}
}

// trial runs one call in Go and on every other instruction set, with each
// operand in the memory that place gives, and compares all of that memory.
type trial[A Float] struct {
	op    *Op[A]
	runs  Runs
	draw  func(*rand.Rand) A
	place placement
	cuts  []int // where dense work ends one tensor and starts the next
}

func (tr trial[A]) size(operand int) int {
	return signatures[tr.op.Kernel].elementSize(operand, Size[A]())
}

func (tr trial[A]) fill(operand int, memory []byte, rng *rand.Rand) {
	if tr.size(operand) == Size[A]() {
		for i, xs := 0, viewAs[A](memory); i < len(xs); i++ {
			xs[i] = tr.draw(rng)
		}
		return
	}
	for i, xs := 0, viewAs[BFloat16](memory); i < len(xs); i++ {
		xs[i] = BFloat16(math.Float32bits(float32(tr.draw(rng))) >> 16)
	}
}

func (tr trial[A]) compare(t *testing.T, set ISA, operand int, got, want []byte) {
	t.Helper()
	if slices.Equal(got, want) {
		return
	}
	if tr.size(operand) != Size[A]() {
		t.Fatalf("%v, %+v: operand %d is %x, in Go %x", set, tr.runs, operand, viewAs[BFloat16](got), viewAs[BFloat16](want))
	}
	for i, x := range viewAs[A](got) {
		if y := viewAs[A](want)[i]; !same(x, y) {
			t.Fatalf("%v, %+v: operand %d has %v at %d, in Go %v", set, tr.runs, operand, x, i, y)
		}
	}
}

func (tr trial[A]) check(t *testing.T, rng *rand.Rand) {
	t.Helper()
	sig := &signatures[tr.op.Kernel]
	var around, operands, before, want [][]byte
	for i := range sig.operands {
		a, data := tr.place(i, tr.runs.extent(sig.isIndexed(i)), tr.size(i))
		tr.fill(i, a, rng)
		around, operands, before = append(around, a), append(operands, data), append(before, slices.Clone(a))
	}
	wantResults := tr.run(Go, operands)
	for _, a := range around {
		want = append(want, slices.Clone(a))
	}
	defer func(before bool) { prefetchStreams = before }(prefetchStreams)
	for _, set := range supported[1:] {
		for _, prefetchStreams = range []bool{false, true} { // A routine has a main loop for each.
			for i := range around {
				copy(around[i], before[i])
			}
			if results := tr.run(set, operands); !slices.EqualFunc(wantResults, results, same) {
				t.Fatalf("%v, %+v: results %v, in Go %v", set, tr.runs, results, wantResults)
			}
			for i := range around {
				tr.compare(t, set, i, around[i], want[i])
			}
		}
	}
}

// operands returns the arrays from an element on.
func (tr trial[A]) operands(arrays [][]byte, start int) (operands []Operand) {
	for i, data := range arrays {
		data = data[start*tr.size(i):]
		operands = append(operands, Operand{unsafe.Pointer(unsafe.SliceData(data)), len(data)})
	}
	return operands
}

func (tr trial[A]) run(set ISA, arrays [][]byte) (results []float64) {
	defer Use(set)()
	if tr.runs.Width > 0 {
		var c Call[A]
		c.BindOperands(tr.op, tr.runs, tr.operands(arrays, 0))
		results = make([]float64, tr.runs.Count()*tr.op.Kernel.Reductions())
		c.Into(results)
		c.Run()
		return results
	}
	var l Spans[A]
	end := tr.runs.Size
	for _, start := range slices.Backward(append([]int{0}, tr.cuts...)) { // Backward, no span follows the last in memory.
		l.AppendOperands(tr.op, end-start, tr.operands(arrays, start))
		end = start
	}
	l.Run(0, l.Groups())
	for _, result := range l.Results().rest {
		results = append(results, result[:tr.op.Kernel.Reductions()]...)
	}
	return results
}
