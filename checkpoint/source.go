package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strings"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

// source is a checked file, as a [state.Source].
type source struct {
	file   *safetensors.Reader
	index  map[string]int // into file.Tensors and sums
	ours   bool
	sums   []uint32 // of a file of ours
	buffer []byte   // for tensors that are converted

	// shapeErr is an I/O error inside Shape, which Import takes for a mismatch.
	shapeErr error
}

func newSource(r io.ReaderAt, size int64) (*source, error) {
	file, err := safetensors.NewReader(r, size)
	if err != nil {
		return nil, readError(err)
	}
	s := &source{file: file, index: indexByName(file.Tensors), ours: isOurs(file.Header)}
	if s.ours {
		if s.sums, err = verify(file); err != nil {
			return nil, err
		}
	}
	return s, nil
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
	err := state.Import(s, parts...)
	if s.shapeErr != nil {
		return s.shapeErr
	}
	return err
}

func (s *source) Tag(name string) (string, bool) {
	value, ok := s.file.Metadata[tagPrefix+name]
	return value, ok
}

func (s *source) Shape(name string, want state.Type) ([]int, error) {
	i, ok := s.index[name]
	if !ok {
		return nil, missingError{name, s.file.Tensors}
	}
	t, to := s.file.Tensors[i], dtypes[want]
	// In a file of ours, only the choice for or against bfloat16 may have changed.
	mayConvert := !s.ours || t.Dtype == safetensors.BF16 || to == safetensors.BF16
	if t.Dtype != to && (!mayConvert || !convertible(t.Dtype, to)) {
		return nil, fmt.Errorf("%q should be %s, and is %.40s", name, to, t.Dtype)
	}
	if t.Len()/int64(t.Dtype.Size()) > int64(math.MaxInt/to.Size()) {
		return nil, tooLarge(t)
	}
	if t.Dtype == safetensors.F64 && to == safetensors.F32 {
		if err := s.checkNarrowing(t); err != nil {
			return nil, err
		}
	}
	return shapeOf(t)
}

// missingError points to the usual cause, a prefix on one side only. It searches
// only when its text is wanted, because a load may pass over many optional names.
type missingError struct {
	name    string
	tensors []safetensors.Tensor
}

func (e missingError) Error() string {
	for _, t := range e.tensors {
		if strings.HasSuffix(t.Name, "."+e.name) || strings.HasSuffix(e.name, "."+t.Name) {
			return fmt.Sprintf("%q is not in the file, which does have %.200q", e.name, t.Name)
		}
	}
	return fmt.Sprintf("%q is not in the file", e.name)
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

// checkNarrowing reads an F64 tensor ahead of the load, because an overflow
// found in Read would come too late to leave the parts unchanged.
func (s *source) checkNarrowing(t safetensors.Tensor) error {
	var overflow error
	s.shapeErr = s.eachChunk(t, func(first int, chunk []byte) {
		if i, v := firstOverflow(chunk); i >= 0 && overflow == nil {
			overflow = fmt.Errorf("element %d of %q is %g, which overflows float32", first+i, t.Name, v)
		}
	})
	return errors.Join(s.shapeErr, overflow)
}

func (s *source) Read(item state.Item) error {
	i := s.index[item.Name]
	t, to := s.file.Tensors[i], dtypes[item.Type]
	if t.Dtype != to {
		var sum uint32
		err := s.eachChunk(t, func(first int, chunk []byte) {
			sum = crc32.Update(sum, crc32.IEEETable, chunk)
			convert(item.Data[first*to.Size():], to, chunk, t.Dtype)
		})
		return cmp.Or(err, s.checkUnchanged(i, sum))
	}
	defer swapOrder(item.Data, to.Size())
	if !s.ours {
		return readAt(s.file.Data, item.Data, t.Begin)
	}
	sum, err := readSummed(s.file.Data, item.Data, t.Begin, t.Len())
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
	if s.buffer == nil {
		s.buffer = make([]byte, min(s.file.Data.Size(), chunkSize))
	}
	for done := int64(0); done < t.Len(); done += chunkSize {
		chunk := s.buffer[:min(t.Len()-done, chunkSize)]
		if err := readAt(s.file.Data, chunk, t.Begin+done); err != nil {
			return err
		}
		use(int(done/int64(t.Dtype.Size())), chunk)
	}
	return nil
}
