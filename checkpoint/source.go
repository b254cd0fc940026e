package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

// source is a checked file, as a [state.Source].
type source struct {
	file  *safetensors.Reader
	index map[string]int // into file.Tensors and sums
	ours  bool
	sums  []uint32 // of a file of ours
	*buffers

	// convertsFloats lets any float type fill any other.
	convertsFloats bool

	// shapeErr is an I/O error inside Shape, which Import takes for a mismatch.
	shapeErr error
}

// buffers hold one chunk of a tensor that is converted or transposed.
type buffers struct{ raw, converted []byte }

// sized returns n bytes of a buffer, which it replaces if that is too short.
func sized(buffer *[]byte, n int) []byte {
	if cap(*buffer) < n {
		*buffer = make([]byte, n)
	}
	return (*buffer)[:n]
}

func newSource(r io.ReaderAt, size int64) (*source, error) {
	file, err := safetensors.NewReader(r, size)
	if err != nil {
		return nil, readError(err)
	}
	s := &source{file: file, index: indexByName(file.Tensors), ours: isOurs(file.Header), buffers: &buffers{}}
	s.convertsFloats = !s.ours
	if s.ours {
		s.sums, err = verify(file)
	}
	return s, err
}

// readError tells damage to the file from a failure of the file system.
func readError(err error) error {
	switch {
	case errors.As(err, new(safetensors.FormatError)):
		return fmt.Errorf("%w: %w", ErrCorrupt, err)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("%w: the file shrank while it was being read", ErrCorrupt)
	}
	return err
}

func (s *source) restore(parts ...state.Part) error {
	if !s.ours {
		if err := s.aliasTiedState(parts); err != nil {
			return err
		}
	}
	err := state.Import(s, parts...)
	return cmp.Or(s.shapeErr, err)
}

func (s *source) Tag(name string) (string, bool) {
	value, ok := s.file.Metadata[tagPrefix+name]
	return value, ok
}

func (s *source) Foreign() bool { return !s.ours }

func (s *source) tensor(name string) safetensors.Tensor { return s.file.Tensors[s.index[name]] }

func (s *source) Shape(name string, want state.Type) ([]int, error) {
	if _, ok := s.index[name]; !ok {
		return nil, missingError{name, maps.Keys(s.index)}
	}
	t, to := s.tensor(name), dtypes[want]
	if err := s.checkConversion(t, to); err != nil {
		return nil, err
	}
	if t.Len()/int64(t.Dtype.Size()) > int64(math.MaxInt/to.Size()) {
		return nil, tooLarge(t)
	}
	return shapeOf(t)
}

// checkConversion reads a tensor ahead of the load if some values cannot be
// converted, because Read would find them too late to leave the parts unchanged.
func (s *source) checkConversion(t safetensors.Tensor, to safetensors.Dtype) (err error) {
	from := t.Dtype
	switch {
	case from == to:
	case from == safetensors.F64 && to == safetensors.F32 && s.convertsFloats:
		s.shapeErr = s.eachChunk(t, func(first int, chunk []byte) {
			if i, v := firstOverflow(chunk, from, to); i >= 0 && err == nil {
				err = fmt.Errorf("element %d of %q is %g, which overflows float32", first+i, t.Name, v)
			}
		})
	case isFloat(from) && isFloat(to) && (s.convertsFloats || from == safetensors.BF16 || to == safetensors.BF16):
		// In a file of ours, only the choice for or against bfloat16 may have changed.
	case (from == safetensors.F32 || from == safetensors.F64) && to == safetensors.I64 && len(t.Shape) == 0 && !s.ours:
		// PyTorch counts steps in a float.
		s.shapeErr = s.eachChunk(t, func(_ int, chunk []byte) {
			if v := decoders[from](chunk); v != math.Trunc(v) || math.Abs(v) > 1<<53 {
				err = fmt.Errorf("%q should be a whole number, and is %g", t.Name, v)
			}
		})
	default:
		err = fmt.Errorf("%q should be %s, and is %.40s", t.Name, to, from)
	}
	return cmp.Or(s.shapeErr, err)
}

func shapeOf(t safetensors.Tensor) ([]int, error) {
	shape := make([]int, len(t.Shape))
	for i, d := range t.Shape {
		if d > math.MaxInt {
			return nil, tooLarge(t)
		}
		shape[i] = int(d)
	}
	return shape, nil
}

func tooLarge(t safetensors.Tensor) error {
	return fmt.Errorf("%.200q has the shape %v, which is too large for this machine", t.Name, t.Shape)
}

func (s *source) Read(item state.Item) error {
	i := s.index[item.Name]
	t, to := s.file.Tensors[i], dtypes[item.Type]
	if t.Dtype != to {
		return s.readChunks(i, func(first int, chunk []byte) { convert(item.Data[first*to.Size():], to, chunk, t.Dtype) })
	}
	defer swapOrder(item.Data, to.Size())
	if !s.ours {
		return readAt(s.file.Data, item.Data, t.Begin)
	}
	sum, err := readSummed(s.file.Data, item.Data, t.Begin, t.Len())
	return cmp.Or(err, s.checkUnchanged(i, sum))
}

// readTransposed is Read for a matrix that the file holds transposed.
func (s *source) readTransposed(item state.Item) error {
	from, to := s.tensor(item.Name).Dtype, dtypes[item.Type]
	return s.readChunks(s.index[item.Name], func(first int, chunk []byte) {
		if from == to {
			swapOrder(chunk, to.Size())
		} else {
			converted := sized(&s.converted, len(chunk)/from.Size()*to.Size())
			convert(converted, to, chunk, from)
			chunk = converted
		}
		copyTransposed(item, chunk, first, fromChunk)
	})
}

// readChunks is eachChunk for the last read of tensor i, which must match the first.
func (s *source) readChunks(i int, use func(first int, chunk []byte)) error {
	var sum uint32
	err := s.eachChunk(s.file.Tensors[i], func(first int, chunk []byte) {
		if s.ours {
			sum = crc32.Update(sum, crc32.IEEETable, chunk)
		}
		use(first, chunk)
	})
	return cmp.Or(err, s.checkUnchanged(i, sum))
}

// checkUnchanged compares the sum of tensor i with that of the first read. A
// program such as cp overwrites in place, and may have done so since.
func (s *source) checkUnchanged(i int, sum uint32) error {
	if s.ours && sum != s.sums[i] {
		return fmt.Errorf("%w: the file changed while it was being read", ErrCorrupt)
	}
	return nil
}

// eachChunk streams a tensor to use, with the index of each chunk's first element.
func (s *source) eachChunk(t safetensors.Tensor, use func(first int, chunk []byte)) error {
	for done := int64(0); done < t.Len(); done += chunkSize {
		chunk := sized(&s.raw, int(min(t.Len()-done, chunkSize)))
		if err := readAt(s.file.Data, chunk, t.Begin+done); err != nil {
			return err
		}
		use(int(done/int64(t.Dtype.Size())), chunk)
	}
	return nil
}
