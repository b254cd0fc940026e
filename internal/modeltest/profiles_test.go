package modeltest

import (
	"fmt"
	"os"
	"testing"

	"github.com/klauspost/cpuid/v2"
)

// The library changes its way of working at these limits. The profile or the draw in
// the last column reaches the far side of each, and the profile "small" the near one.
//
//	store   64 terms, after which a plan is freed             many; a batch with a crowd
//	        256 ranges in a leaf of the sum's memory           many
//	        1 cell in 16 used, for sorting them                many, with a batch of few
//	        a view of 1 parameter in 16, for its table         many, with a thin subset
//	        8 gradients and 8,192 values in Set's fast path    tables; setFewRows
//	        8 rows unhashed, 512 added at once, 1 bucket in 16 sparseTerm
//	        4 sources in a fused kernel, and 1 left over       addAll
//	        a product of 4 strips of 256 KiB, under AddAll     layer
//	        65,536 elements of a product checked at a time     layer, with lopsided factors
//	        a copy larger than the last cache                  shared and layer, by TestMain
//	        a weight of 16 units; a unit beyond the type       drawWeight; extreme
//	        squares beyond float64; a scale above 1            extreme
//	        a gradient in the library's own memory             feedBack; setParameters
//	        a gradient from before its table grew              outgrow; maybeGrow
//	sweep   8,192 elements in a block, 16,384 in a chunk       blocks
//	        256 tensors or 64 KiB in a call into assembly      many; blocks
//	        131,072 elements, from which a pass is shared      shared
//	        64 chunks, from which they grow                    huge
//	rule    8 updates applied at once; equal clocks            small; a batch with gaps
//	        4 MiB, from which pages are watched                huge
//	gemm    12 and 48 rows, 256 staged columns                 deep, layer
//	        a depth of 16, 128, 384 and 1,024                  deep
//	        2²⁰ multiply-adds, from which it is shared         deep, layer
//
// Two are beyond a naive model, and have tests in their own packages: a rule's regions
// of 16 MiB, and the blocks of a product of many megabytes.

// TestMain makes the last cache seem small, on a processor whose copies may bypass it.
func TestMain(m *testing.M) {
	cpuid.CPU.VendorID, cpuid.CPU.Cache.L3 = cpuid.AMD, 512<<10
	os.Exit(m.Run())
}

// profile is a kind of scenario. Large ones are slow, so they are rare and have few actions.
type profile struct {
	name          string
	every, offset int // It is for the seeds that leave offset when divided by every.
	actions       int
	draw          func(r random) []*tensor

	depths []int // of products
	cheap  bool  // whether the optimizer must be one rule whose model is quick
}

var shallow = []int{0, 1, 2, 5}

// profiles is searched in order. Half of the scenarios also get a few small tensors.
var profiles = []profile{
	{"huge", 400, 199, 8, func(r random) []*tensor {
		return []*tensor{newTensor([]int{1<<14 + 100 + r.IntN(9), 64}, pick(r, "Rows", "Dense"))}
	}, shallow, true},
	{"layer", 32, 18, 8, func(r random) []*tensor {
		return []*tensor{newTensor(pick(r, []int{1030, 256}, []int{4100, 64}), "Product")}
	}, []int{0, 2, 5}, true},
	{"shared", 48, 13, 25, func(r random) []*tensor {
		return []*tensor{r.drawTensor(128<<10+pick(r, -1, 0, 1, -1000, 9000), false)}
	}, shallow, false},
	{"many", 8, 3, 14, func(r random) []*tensor {
		mixed := r.oneIn(2)
		tensors := times(pick(r, 65, 130, 300), func() *tensor { return r.drawTensor(1+r.IntN(9), mixed) })
		tensors[0].usualForms = []string{pick(r, "Rows", "Product", "ColumnSums")}
		return tensors
	}, shallow, false},
	{"deep", 16, 6, 10, func(r random) []*tensor {
		shape := pick(r, []int{13, 5}, []int{49, 17}, []int{3, 260}, []int{33, 32})
		return []*tensor{newTensor(shape, "Product"), newTensor([]int{shape[1]}, "ColumnSums")}
	}, []int{1, 9, 17, 65, 129, 385, 1025}, false},
	{"cut table", 8, 4, 20, func(r random) []*tensor {
		return []*tensor{newTensor([]int{pick(r, 5, 40), pick(r, 3, 16)}, "Blocks")}
	}, shallow, true},
	{"tables", 8, 7, 50, func(r random) []*tensor {
		return times(pick(r, 1, 3, 9), func() *tensor { return newTensor([]int{pick(r, 5, 40, 600), pick(r, 1, 3, 16)}, "Rows") })
	}, shallow, false},
	{"blocks", 4, 1, 40, func(r random) []*tensor {
		return times(1+r.IntN(2), func() *tensor { return r.drawTensor(pick(r, 4096, 8192, 12288, 16384)+r.IntN(3)-1, r.oneIn(2)) })
	}, shallow, false},
	{"small", 1, 0, 50, func(r random) []*tensor {
		mixed := r.oneIn(2)
		return times(1+r.IntN(pick(r, 3, 6, 20)), func() *tensor { return r.drawSmall(mixed) })
	}, shallow, false},
}

func profileOf(seed int) *profile {
	for i := 0; ; i++ {
		if seed%profiles[i].every == profiles[i].offset {
			return &profiles[i]
		}
	}
}

func (s *scenario[A]) drawTensors() {
	s.tensors = s.profile.draw(s.random)
	if s.oneIn(2) {
		s.tensors = append(s.tensors, times(1+s.IntN(3), func() *tensor { return s.drawSmall(s.oneIn(2)) })...)
	}
	s.Shuffle(len(s.tensors), func(i, j int) { s.tensors[i], s.tensors[j] = s.tensors[j], s.tensors[i] })
	for i, t := range s.tensors {
		t.name, t.weights = fmt.Sprint("p", i), s.values(product(t.shape))
	}
	s.note("%s parameters: %v", s.profile.name, s.tensors)
}

func newTensor(shape []int, usualForms ...string) *tensor {
	return &tensor{shape: shape, usualForms: usualForms, slack: map[int]float64{}}
}

// drawSmall draws a size around that of a vector or of an unrolled loop.
func (r random) drawSmall(anyForm bool) *tensor {
	return r.drawTensor(pick(r, 1, 2, 4, 8, 16, 32, 48, 64, 128, 512)+r.IntN(3)-1, anyForm)
}

// drawTensor returns a tensor of that size, or of a little more to fill its last row.
func (r random) drawTensor(size int, anyForm bool) *tensor {
	tail := pick(r, nil, nil, nil, []int{1}, []int{3}, []int{16}, []int{33}, []int{2, 4})
	shape := append([]int{(size + product(tail) - 1) / product(tail)}, tail...)
	if size == 1 && r.oneIn(2) {
		shape = []int{}
	}
	switch {
	case !anyForm || r.oneIn(2):
		return newTensor(shape, "Dense")
	case r.oneIn(4): // A tied weight, or a table that is to be dense.
		return newTensor(shape, pick(r, "Dense", "Product"), pick(r, "Rows", "Rows", "Product"))
	default:
		return newTensor(shape, pick(r, formNames...))
	}
}

func times[T any](n int, draw func() T) []T {
	drawn := make([]T, n)
	for i := range drawn {
		drawn[i] = draw()
	}
	return drawn
}
