package kernels

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type weight float32 // a named type must reach the same code

// optionsOf has all the options of each kernel.
var optionsOf = map[Kernel]Options{
	OpScale:      Boosted | ScalePlus,
	OpSGD:        Boosted | SGDL2 | SGDHeavy | SGDNesterov,
	OpAdam:       Boosted | AdamL2 | AdamAMSGrad,
	OpAdagrad:    Boosted | AdagradL2,
	OpRowSquares: Boosted,
	OpRMSprop:    Boosted | RMSpropL2 | RMSpropCentered | RMSpropHeavy,
	OpLion:       Boosted,
	OpDCASGD:     Boosted | DCASGDAdaptive,
	OpMeanSquare: Boosted,
}

// eachOp calls f for every kernel with every set of its options.
func eachOp[A Float](t *testing.T, f func(t *testing.T, op *Op[A], rng *rand.Rand)) {
	for kernel, sig := range signatures {
		for options := range optionsOf[Kernel(kernel)] + 1 {
			t.Run(fmt.Sprintf("%s/%T/%03b", sig.name, A(0), options), func(t *testing.T) {
				rng := rand.New(rand.NewPCG(uint64(kernel), uint64(options)))
				op := Op[A]{Kernel: Kernel(kernel), Options: options}
				for i := range op.K {
					op.K[i] = A(0.1 + rng.Float64())
				}
				f(t, &op, rng)
			})
		}
	}
}

func ordinary[A Float](rng *rand.Rand) A { return A(rng.Float64()*4 - 1) }

// awkward mixes in the values at which instruction sets are likely to differ.
func awkward[A Float](rng *rand.Rand) A {
	tiny := MinNormal[A]()
	special := []float64{0, math.NaN(), math.Inf(1), tiny, tiny / 2, tiny / 1024, tiny * 1.5, math.Sqrt(tiny), Max[A](), 1}
	if rng.IntN(2) == 0 {
		return ordinary[A](rng)
	}
	return A(math.Copysign(special[rng.IntN(len(special))], rng.Float64()-0.5))
}

func same[A Float](a, b A) bool {
	x, y := float64(a), float64(b)
	return math.Float64bits(x) == math.Float64bits(y) || math.IsNaN(x) && math.IsNaN(y)
}

// trial runs one call in Go and on every other instruction set, with each
// operand in the memory that place gives, and compares all of that memory.
type trial[A Float] struct {
	op    *Op[A]
	runs  Runs
	draw  func(*rand.Rand) A
	place func(operand, n int) (around, data []A)
	cuts  []int // where dense work ends one tensor and starts the next
}

func (tr trial[A]) check(t *testing.T, rng *rand.Rand) {
	t.Helper()
	probe := Call[A]{op: tr.op, runs: tr.runs}
	count := 3
	if tr.op.Kernel != OpRowAdagrad {
		count = signatures[tr.op.Kernel].operands
	}
	var around, operands, before, want [][]A
	for i := range count {
		a, data := tr.place(i, probe.needs(i))
		for j := range a {
			a[j] = tr.draw(rng)
		}
		around, operands, before = append(around, a), append(operands, data), append(before, slices.Clone(a))
	}
	var wantResults []float64
	defer func(before bool) { prefetchStreams = before }(prefetchStreams)
	for turn, set := range slices.Concat(supported, supported[1:]) {
		for i := range around {
			copy(around[i], before[i])
		}
		prefetchStreams = turn >= len(supported) // a routine has a main loop for each
		results := tr.run(set, operands)
		if set == Go {
			wantResults = results
			for _, a := range around {
				want = append(want, slices.Clone(a))
			}
		}
		if !slices.EqualFunc(wantResults, results, same) {
			t.Fatalf("%v, %+v: results %v, in Go %v", set, tr.runs, results, wantResults)
		}
		for i := range around {
			for j, x := range around[i] {
				if !same(x, want[i][j]) {
					t.Fatalf("%v, %+v: operand %d has %v at %d, in Go %v", set, tr.runs, i, x, j, want[i][j])
				}
			}
		}
	}
}

func (tr trial[A]) run(set ISA, operands [][]A) []float64 {
	defer Use(set)()
	if tr.runs.Width == 0 {
		var l Spans[A]
		end := tr.runs.Size
		for _, start := range slices.Backward(append([]int{0}, tr.cuts...)) { // so that no span follows the last
			var parts [][]A
			for _, data := range operands {
				parts = append(parts, data[start:end])
			}
			l.Append(tr.op, end-start, parts...)
			end = start
		}
		l.Run(0, l.Groups())
		return l.Results().rest
	}
	var c Call[A]
	c.Bind(tr.op, tr.runs, operands...)
	out := make([]float64, tr.runs.Count())
	c.Into(out)
	c.Run()
	return out
}

// padded places operands between sentinels, each at another alignment.
func padded[A Float](shift int) func(operand, n int) (around, data []A) {
	return func(operand, n int) (around, data []A) {
		around = make([]A, n+48)
		at := 16 + (shift+5*operand)%16
		return around, around[at : at+n]
	}
}

// lengths is 0 to 300, and some around the block size.
func lengths() []int {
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

func forBothTypes(t *testing.T, narrow, wide func(*testing.T)) {
	t.Helper()
	narrow(t)
	wide(t)
}

func TestEveryInstructionSetGivesTheBitsOfGo(t *testing.T) {
	forBothTypes(t, sameBitsDense[weight], sameBitsDense[float64])
}

func sameBitsDense[A Float](t *testing.T) {
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		for _, n := range lengths() {
			trial[A]{op, Runs{Size: n}, awkward[A], padded[A](n / 16), nil}.check(t, rng)
			for shift := range 16 {
				if shift == n%16 || !testing.Short() && n <= 300 && op.Options == optionsOf[op.Kernel] {
					trial[A]{op, Runs{Size: n}, ordinary[A], padded[A](shift), nil}.check(t, rng)
				}
			}
		}
	})
}

// The Go copy has a shorter form for it.
func TestAScaleOfOneGivesTheBitsOfGo(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, kernel := range []Kernel{OpCopy, OpCopySquares, OpCopyPastCache} {
		op := NewOp[float32](kernel, 1)
		for n := range 40 {
			trial[float32]{&op, Runs{Size: n}, awkward[float32], padded[float32](n), nil}.check(t, rng)
		}
	}
}

func TestAGroupOfTensorsGivesTheBitsOfGo(t *testing.T) {
	forBothTypes(t, sameBitsGroup[float32], sameBitsGroup[float64])
}

func sameBitsGroup[A Float](t *testing.T) {
	cuts := []int{1, 2, 2, 9, 25, 57, 130, 131, 387, 390}
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		trial[A]{op, Runs{Size: 500}, ordinary[A], padded[A](3), cuts}.check(t, rng)
		trial[A]{op, Runs{Size: 500}, awkward[A], padded[A](8), cuts}.check(t, rng)
	})
}

func TestRunsGiveTheBitsOfGo(t *testing.T) {
	forBothTypes(t, sameBitsRuns[float32], sameBitsRuns[float64])
}

func sameBitsRuns[A Float](t *testing.T) {
	eachOp(t, func(t *testing.T, op *Op[A], rng *rand.Rand) {
		for _, c := range []struct{ width, runs int }{{1, 300}, {3, 20}, {16, 20}, {37, 13}, {64, 12}, {Block + 5, 2}} {
			if testing.Short() && c.width > Block {
				continue
			}
			size := c.width*c.runs - c.width/2 // the last run is short
			index := append(rng.Perm(c.runs), 0, c.runs-1, 0)
			trial[A]{op, Runs{size, c.width, index}, ordinary[A], padded[A](3), nil}.check(t, rng)
			trial[A]{op, Runs{size, c.width, nil}, awkward[A], padded[A](3), nil}.check(t, rng)

			if op.Kernel == OpAdagrad {
				rows := *op
				rows.Kernel = OpRowAdagrad
				trial[A]{&rows, Runs{c.width * c.runs, c.width, rng.Perm(c.runs)}, ordinary[A], padded[A](3), nil}.check(t, rng)
			}
		}
	})
}

func TestAnIndexOutOfRangeNeverReachesAssembly(t *testing.T) {
	for _, bad := range []int{-1, 2} {
		op := NewOp[float32](OpAdd, 1)
		var c Call[float32]
		c.Bind(&op, Runs{8, 4, []int{bad}}, make([]float32, 4), make([]float32, 8))
		require.Panics(t, func() { c.Run() })
	}
}
