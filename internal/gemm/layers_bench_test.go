package gemm

import (
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"testing"
	"unsafe"

	"github.com/gradfold/gradfold/internal/mem"
)

// coldBytes is more than a last-level cache holds. The benchmarks take their
// weights in turn from that much memory, as the layers of a model do.
const coldBytes = 96 << 20

// arena hands out matrices from one slab of random numbers.
type arena struct {
	slab []float32
	used int
}

func newArena(bytes int) *arena {
	slab := mem.Aligned[float32](bytes / 4)
	for i := range 1 << 12 {
		slab[i] = math.Float32frombits(rand.Uint32()&0x80ff80ff | 0x3e003e00) // each half is a plain bfloat16 too
	}
	for n := 1 << 12; n < len(slab); n *= 2 {
		copy(slab[n:], slab[:n])
	}
	return &arena{slab: slab}
}

func (a *arena) next(n int) []float32 {
	if a.used+n > len(a.slab) {
		a.used = 0
	}
	data := a.slab[a.used:][:n]
	a.used += mem.Padded[float32](n)
	return data
}

// view returns a matrix, which is stored transposed if layout is 'T'.
func (a *arena) view(layout byte, rows, cols int) View[float32] {
	if layout == 'T' {
		return Of(a.next(rows*cols), cols, rows).T()
	}
	return Of(a.next(rows*cols), rows, cols)
}

var (
	weights     = sync.OnceValue(func() *arena { return newArena(coldBytes) })
	activations = sync.OnceValue(func() *arena { return newArena(24 << 20) })
	results     = sync.OnceValue(func() *arena { return newArena(24 << 20) })
)

// layerShape is a product of m × k by k × n. Its layout has a letter for each
// factor, N or T for transposed, and a + if it is added to the result.
type layerShape struct {
	layout  string
	m, k, n int
}

// run times multiply, which gets the result and the left factor.
func (s layerShape) run(b *testing.B, workers int, multiply func(dst, a View[float32], o Options)) {
	dst, a := results().view('N', s.m, s.n), activations().view(s.layout[0], s.m, s.k)
	b.Run(fmt.Sprintf("%s/%dx%dx%d", s.layout, s.m, s.k, s.n), func(b *testing.B) {
		for b.Loop() {
			multiply(dst, a, Options{Add: len(s.layout) == 3, Workers: workers})
		}
		b.ReportMetric(2*float64(s.m)*float64(s.k*s.n)*float64(b.N)/float64(b.Elapsed()), "GFLOP/s")
	})
}

// BenchmarkEncoder times the linear layers of MiniLM, in training and on one sentence.
func BenchmarkEncoder(b *testing.B) {
	for _, s := range []layerShape{
		{"NT", 1152, 384, 384}, {"NT", 1152, 384, 1536}, {"NT", 1152, 1536, 384},
		{"NN", 1152, 384, 384}, {"NN", 1152, 384, 1536}, {"NN", 1152, 1536, 384},
		{"TN", 384, 1152, 384}, {"TN", 384, 1152, 1536}, {"TN", 1536, 1152, 384},
		{"NT", 16, 384, 384}, {"NT", 16, 384, 1536}, {"NT", 16, 1536, 384},
		{"NT", 1, 384, 1536}, {"NT", 9, 384, 1536}, {"NT", 32, 384, 1536}, {"NT", 100, 384, 1536}, {"NN", 32, 384, 1536},
	} {
		cold := weights()
		s.run(b, 0, func(dst, a View[float32], o Options) { Multiply(dst, a, cold.view(s.layout[1], s.k, s.n), o) })
	}
}

// BenchmarkPacked times the frozen layers of SmolLM2-135M, in training and in generation.
func BenchmarkPacked(b *testing.B) {
	shapes := []layerShape{
		{"NT", 512, 576, 576}, {"NT", 512, 576, 192}, {"NT", 512, 576, 1536}, {"NT", 512, 1536, 576}, {"NT", 64, 576, 24576},
		{"NN", 512, 576, 576}, {"NN", 512, 192, 576}, {"NN", 512, 576, 1536}, {"NN", 512, 1536, 576}, {"NN", 64, 24576, 576},
		{"NT", 1, 576, 192}, {"NT", 1, 576, 576}, {"NT", 1, 1536, 576}, {"NT", 1, 576, 24576},
		{"NT", 2, 576, 1536}, {"NT", 4, 576, 1536}, {"NT", 8, 576, 1536}, {"NT", 16, 576, 1536},
	}
	for f, name := range []string{FormatFloat32: "float32", FormatBFloat16: "bfloat16"} {
		if name == "" {
			continue
		}
		b.Run(name, func(b *testing.B) {
			for _, s := range shapes {
				w, transposed, cold := &Packed{format: Format(f), rows: s.k, cols: s.n}, s.layout[1] == 'T', weights()
				if transposed {
					w.rows, w.cols = s.n, s.k
				}
				s.run(b, 0, func(dst, a View[float32], o Options) {
					bytes := s.k * s.n * w.format.size()
					w.data = unsafe.Slice((*byte)(unsafe.Pointer(&cold.next(bytes / 4)[0])), bytes)
					MultiplyPacked(dst, a, w, transposed, o)
				})
			}
		})
	}
}

// BenchmarkThin times LoRA's products at rank 8, in the order x·Aᵀ, h·Bᵀ, dy·B, dh·A, dyᵀ·h and dhᵀ·x.
func BenchmarkThin(b *testing.B) {
	for _, n := range []int{192, 576, 1536} {
		for _, s := range []layerShape{
			{"NT", 512, n, 8}, {"NT+", 512, 8, n}, {"NN", 512, n, 8}, {"NN+", 512, 8, n}, {"TN+", n, 512, 8}, {"TN+", 8, 512, n},
		} {
			right := activations().view(s.layout[1], s.k, s.n)
			s.run(b, 0, func(dst, a View[float32], o Options) { Multiply(dst, a, right, o) })
		}
	}
}

// BenchmarkAttention times one head's products for a band of queries.
func BenchmarkAttention(b *testing.B) {
	for _, head := range [][3]int{{8, 32, 16}, {36, 32, 48}, {64, 64, 256}, {64, 64, 4096}, {1, 64, 128}} {
		rows, width, keys := head[0], head[1], head[2]
		for _, s := range []layerShape{{"NN", rows, width, keys}, {"NN", rows, keys, width}, {"TN+", keys, rows, width}, {"NT", rows, width, keys}} {
			right := activations().view(s.layout[1], s.k, s.n)
			if s.n == width && s.layout[1] == 'N' {
				right = Strided(activations().next(s.k*384), s.k, s.n, 384)
			}
			s.run(b, 1, func(dst, a View[float32], o Options) { Multiply(dst, a, right, o) })
		}
	}
}

func BenchmarkColumnSums(b *testing.B) {
	for _, n := range []int{384, 1536} {
		m := activations().view('N', 1152, n)
		layerShape{"NN", 1, 1152, n}.run(b, 0, func(dst, _ View[float32], o Options) { ColumnSums(dst.data, m, o) })
	}
}

// BenchmarkCopy counts two operations for each element that is transposed.
func BenchmarkCopy(b *testing.B) {
	for _, s := range []layerShape{{"NT", 32, 1, 36}, {"NT", 64, 1, 256}} {
		src := Strided(activations().next(s.n*384), s.n, s.m, 384).T()
		s.run(b, 1, func(dst, _ View[float32], _ Options) { Copy(dst, src) })
	}
}
