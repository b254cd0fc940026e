package gemm

import (
	"bytes"
	"encoding/binary"
	"io"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
)

var formats = []Format{FormatFloat32, FormatFloat64, FormatFloat16, FormatBFloat16}

// halfValue returns the value of 16 bits by IEEE 754's definition.
func halfValue(f Format, bits uint16) float64 {
	fractionBits := 7
	if f == FormatFloat16 {
		fractionBits = 10
	}
	top := 1<<(15-fractionBits) - 1
	exponent, fraction := int(bits)>>fractionBits&top, math.Ldexp(float64(int(bits)%(1<<fractionBits)), -fractionBits)
	sign := float64(1 - 2*int(bits>>15))
	switch {
	case exponent == top && fraction > 0:
		return math.NaN()
	case exponent == top:
		return math.Inf(int(sign))
	case exponent == 0:
		return sign * math.Ldexp(fraction, 1-top/2)
	default:
		return sign * math.Ldexp(1+fraction, exponent-top/2)
	}
}

// randomPacked returns a matrix in a format, and its values.
func randomPacked[A Float](t testing.TB, f Format, rows, cols int, rng *rand.Rand) (*Packed, View[A]) {
	file, values := make([]byte, 0, rows*cols*f.size()), make([]A, rows*cols)
	for i := range values {
		x := rng.Float64() - 0.5
		switch f {
		case FormatFloat32:
			x = float64(float32(x))
			file = binary.LittleEndian.AppendUint32(file, math.Float32bits(float32(x)))
		case FormatFloat64:
			file = binary.LittleEndian.AppendUint64(file, math.Float64bits(x))
		default:
			bits := uint16(rng.Uint32())&0x87ff | 0x3800
			x = halfValue(f, bits)
			file = binary.LittleEndian.AppendUint16(file, bits)
		}
		values[i] = A(x)
	}
	w, err := ReadPacked(bytes.NewReader(file), f, rows, cols)
	require.NoError(t, err)
	return w, Of(values, rows, cols)
}

// runPacked compares a trial on a Packed B with Multiply, on every instruction set.
// The trial's bit for b says whether B is the transpose.
func runPacked[A Float](t *testing.T, c trial, f Format, rng *rand.Rand, allocate allocator[A]) {
	t.Helper()
	dst, a := randomView(c, 0, c.m, c.n, rng, allocate), randomView(c, 1, c.m, c.k, rng, allocate)
	if c.scaleA {
		a = a.Scaled(0.3)
	}
	transposed, rows, cols := c.transposed&4 != 0, c.k, c.n
	if transposed {
		rows, cols = cols, rows
	}
	w, b := randomPacked[A](t, f, rows, cols, rng)
	if transposed {
		b = b.T()
	}
	before, want := slices.Clone(dst.data), dst
	want.data = slices.Clone(before)
	Multiply(want, a, b, c.Options)
	for _, set := range kernels.Supported() {
		restore := kernels.Use(set)
		copy(dst.data, before)
		MultiplyPacked(dst, a, w, transposed, c.Options)
		restore()
		requireSameBits(t, want.data, dst.data, described{set, c})
	}
}

func TestAPackedFactorGivesThePlainOnesBits(t *testing.T) {
	withHelpers(t, packedProducts[float32], packedProducts[float64])
}

func packedProducts[A Float](t *testing.T) {
	rng := rand.New(rand.NewPCG(11, 0))
	shapes := append(largeShapes(), [3]int{3, 0, 4}, [3]int{0, 3, 4}, [3]int{3, 4, 0})
	for range 100 {
		shapes = append(shapes, [3]int{1 + rng.IntN(20), 1 + rng.IntN(70), 1 + rng.IntN(150)})
	}
	for _, s := range shapes {
		for _, transposed := range []int{0, 4} {
			c := randomTrial(rng, s[0], s[1], s[2])
			c.transposed = c.transposed&3 | transposed
			runPacked(t, c, formats[rng.IntN(len(formats))], rng, onHeap[A])
		}
	}
}

func TestEveryTileOfStripes(t *testing.T) {
	rng := rand.New(rand.NewPCG(15, 0))
	for _, f := range formats {
		for m := 1; m <= maxWidenedRows+1; m++ {
			for n := 1; n <= 3*maxStripes+1; n++ {
				c := randomTrial(rng, m, 1+rng.IntN(9), n*stripeRows+rng.IntN(2)*rng.IntN(stripeRows))
				c.transposed |= 4
				runPacked(t, c, f, rng, onHeap[float32])
			}
		}
	}
}

// The depths are those of real layers, and the shapes lie on both sides of each limit of choosePackedSlices.
func TestPackedSlicesOfEveryKind(t *testing.T) {
	const cachedRows = cachedABytes / 4 / 576
	shapes := [][3]int{{1, 576, 200}, {4, 576, 70}, {1, maxDepth + 1, 33}, {4, maxDepth + 1, 33}}
	if !testing.Short() {
		shapes = append(shapes, [][3]int{
			{cachedRows, 576, 70}, {cachedRows + 1, 576, 190}, {70, maxWholeDepth, 40}, {70, maxWholeDepth + 1, 140}, {16, 1536, 384},
		}...)
	}
	rng := rand.New(rand.NewPCG(16, 0))
	for _, s := range shapes {
		for _, f := range []Format{FormatFloat32, FormatBFloat16} {
			for transposed := 0; transposed <= 4; transposed += 4 {
				c := trial{m: s[0], k: s[1], n: s[2], transposed: transposed, Options: Options{Workers: 1}}
				runPacked(t, c, f, rng, onHeap[float32])
			}
		}
	}
}

func TestEvery16BitNumberIsWidenedExactly(t *testing.T) {
	kernelstest.Each(t, func(t *testing.T) { bothTypes(t, everyHalf[float32], everyHalf[float64]) })
}

func everyHalf[A Float](t *testing.T) {
	const n = 1 << 16
	var file []byte
	for bits := range n {
		file = binary.LittleEndian.AppendUint16(file, uint16(bits))
	}
	for _, f := range []Format{FormatFloat16, FormatBFloat16} {
		want, got := make([]A, n), make([]A, n)
		for bits := range want {
			want[bits] = A(halfValue(f, uint16(bits)))
		}
		row, err := ReadPacked(bytes.NewReader(file), f, 1, n)
		require.NoError(t, err)
		PackedRow(got, row, 0)
		requireSameBits(t, want, got, trial{})

		// 1·x + -0 is x, whatever x is.
		column, err := ReadPacked(bytes.NewReader(file), f, n, 1)
		require.NoError(t, err)
		for _, m := range []int{1, 7} {
			for _, w := range []*Packed{row, column} {
				got := slices.Repeat([]A{A(math.Copysign(0, -1))}, m*n)
				MultiplyPacked(Of(got, m, n), Of(slices.Repeat([]A{1}, m), m, 1), w, w == column, Options{Add: true})
				requireSameBits(t, want, got[(m-1)*n:], trial{m: m})
			}
		}
	}
}

func TestPackedRowsAreTheRowsThatWereRead(t *testing.T) {
	rng := rand.New(rand.NewPCG(12, 0))
	for _, f := range formats {
		for _, cols := range []int{0, 1, 8, 21} {
			w, values := randomPacked[float32](t, f, 37, cols, rng)
			got := make([]float32, cols)
			for row := range 37 {
				PackedRow(got, w, row)
				require.Equal(t, values.data[row*cols:][:cols], got)
			}
			require.Panics(t, func() { PackedRow(got, w, 37) })
		}
	}
}

func TestReadPackedTakesItsBytesAndNoMore(t *testing.T) {
	r := bytes.NewReader(make([]byte, 17*3*2+5))
	w, err := ReadPacked(iotest.OneByteReader(r), FormatBFloat16, 17, 3)
	require.NoError(t, err)
	rows, cols := w.Shape()
	require.Equal(t, []int{17, 3, 5}, []int{rows, cols, r.Len()})

	for _, length := range []int{0, 7, 16 * 3 * 2, 17*3*2 - 1} {
		_, err = ReadPacked(bytes.NewReader(make([]byte, length)), FormatBFloat16, 17, 3)
		require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	}
	for _, s := range [][2]int{{-1, 1}, {1, -1}, {math.MaxInt, 1}, {1, math.MaxInt}, {math.MaxInt / 64, 64}} {
		_, err = ReadPacked(r, FormatFloat32, s[0], s[1])
		require.ErrorIs(t, err, check.ErrShape)
	}
	_, err = ReadPacked(r, 4, 1, 1)
	require.ErrorIs(t, err, check.ErrShape)
}
