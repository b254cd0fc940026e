package gemm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"unsafe"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

// stripeRows is the rows of a Packed matrix that are interleaved.
const stripeRows = 16

// Packed is a constant matrix W, as a linear layer stores it: a row for each output.
// It is held once, in the bits of its format, and is safe for any number of goroutines.
//
// W is cut into stripes of 16 rows, and the last is filled up with zeros. A stripe
// is stored column by column, so it is a panel of Wᵀ on every instruction set.
type Packed struct {
	_          [0]func()
	data       []byte
	format     Format
	rows, cols int
}

// ReadPacked reads a little-endian, row-major matrix, and no byte beyond it.
// It needs memory for one stripe beyond the result.
func ReadPacked(r io.Reader, f Format, rows, cols int) (*Packed, error) {
	w, err := newPacked(f, rows, cols)
	if err != nil || len(w.data) == 0 {
		return w, err
	}
	rowBytes := cols * f.size()
	buffer := make([]byte, min(rows, stripeRows)*rowBytes)
	for row := 0; row < rows; row += stripeRows {
		stripe := buffer[:min(rows-row, stripeRows)*rowBytes]
		if _, err := io.ReadFull(r, stripe); err != nil {
			if errors.Is(err, io.EOF) {
				err = io.ErrUnexpectedEOF
			}
			return nil, fmt.Errorf("reading a matrix of %d × %d: %w", rows, cols, err)
		}
		w.setStripe(row, stripe)
	}
	return w, nil
}

// newPacked returns a matrix of zeros.
func newPacked(f Format, rows, cols int) (*Packed, error) {
	switch {
	case f > FormatBFloat16:
		return nil, fmt.Errorf("%w: %d is not a format of elements", check.ErrShape, f)
	case rows < 0 || cols < 0:
		return nil, fmt.Errorf("%w: a matrix of %d × %d has a negative size", check.ErrShape, rows, cols)
	case rows > math.MaxInt/max(cols, 1)/f.size()-stripeRows:
		return nil, fmt.Errorf("%w: a matrix of %d × %d has a size that overflows", check.ErrShape, rows, cols)
	}
	data, err := mem.Zeros[byte](roundUp(rows, stripeRows) * cols * f.size())
	if err != nil {
		return nil, fmt.Errorf("a matrix of %d × %d: %w", rows, cols, err)
	}
	return &Packed{data: data, format: f, rows: rows, cols: cols}, nil
}

// setStripe stores the little-endian rows of the stripe that starts at a row.
func (w *Packed) setStripe(row int, rows []byte) {
	size := w.format.size()
	for ; len(rows) > 0; row, rows = row+1, rows[w.cols*size:] {
		switch to := w.at(row, 0); size {
		case 2:
			for j := range w.cols {
				*advance((*uint16)(to), j*stripeRows) = binary.LittleEndian.Uint16(rows[2*j:])
			}
		case 4:
			for j := range w.cols {
				*advance((*uint32)(to), j*stripeRows) = binary.LittleEndian.Uint32(rows[4*j:])
			}
		default:
			for j := range w.cols {
				*advance((*uint64)(to), j*stripeRows) = binary.LittleEndian.Uint64(rows[8*j:])
			}
		}
	}
}

// Shape returns the rows and the columns.
func (w *Packed) Shape() (rows, cols int) { return w.rows, w.cols }

// at returns the address of an element.
func (w *Packed) at(row, col int) unsafe.Pointer {
	inStripe := row % stripeRows
	return unsafe.Pointer(&w.data[((row-inStripe)*w.cols+col*stripeRows+inStripe)*w.format.size()])
}

// PackedRow writes a row of w, widened or rounded to A, to a dst of its length.
func PackedRow[A Float](dst []A, w *Packed, row int) {
	w.copyRow(unsafe.Pointer(unsafe.SliceData(dst)), len(dst), kernels.Size[A]() == 4, row)
}

//go:noinline
func (w *Packed) copyRow(dst unsafe.Pointer, length int, single bool, row int) {
	switch {
	case row < 0 || row >= w.rows || length != w.cols:
		panic("gemm: PackedRow is out of range")
	case length == 0:
	case single:
		convertRun((*float32)(dst), 1, w.at(row, 0), stripeRows, w.format, length)
	default:
		convertRun((*float64)(dst), 1, w.at(row, 0), stripeRows, w.format, length)
	}
}

// stripes returns the panels of wᵀ, from a stripe's first row and a column of w on.
func (w *Packed) stripes(row, col int) panels {
	step := stripeRows * w.format.size()
	return panels{w.at(row, col), w.cols * step, step, w.format}
}
