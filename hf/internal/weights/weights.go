// Package weights finds the tensors of a model or an adapter in its safetensors files, and streams them.
package weights

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/unsupported"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/nn"
)

// The files in which transformers keeps a model's weights.
const (
	File      = "model.safetensors"
	IndexFile = "model.safetensors.index.json"
)

// Pickles are the files in which PyTorch's own format keeps them.
var Pickles = []string{"pytorch_model.bin", "pytorch_model.bin.index.json"}

// Set is the tensors of some open files. Taking each tensor that has a place leaves those that have none.
type Set struct {
	Paths []string // of the files

	key     func(name string) string
	tensors map[string]*Tensor // by key
	files   []*safetensors.File
}

// NewSet returns an empty set, in which two names are the same if key gives the same for both.
func NewSet(key func(name string) string) *Set {
	return &Set{key: key, tensors: map[string]*Tensor{}}
}

// OpenModel adds a folder's model.safetensors, or else the shards that its index names.
func (s *Set) OpenModel(f folder.Folder) error {
	switch {
	case !f.Has(File) && f.Has(IndexFile):
		return s.openShards(f)
	case !f.Has(File) && slices.ContainsFunc(Pickles, f.Has):
		return fmt.Errorf("%s: %w; convert it in Python: load it with its class's from_pretrained, and call "+
			"save_pretrained(folder), which writes safetensors", f.Dir, unsupported.Errorf("the pickle %s", Pickles[0]))
	}
	return s.Open(f, File)
}

func (s *Set) openShards(f folder.Folder) error {
	text, err := f.ReadText(IndexFile, folder.ConfigLimit)
	if err != nil {
		return err
	}
	index, err := safetensors.ReadIndex(bytes.NewReader(text), int64(len(text)))
	if err != nil {
		return readError(f.Path(IndexFile), err)
	}
	for _, shard := range slices.Compact(slices.Sorted(maps.Values(index.Shards))) {
		if err := s.Open(f, shard); err != nil {
			return err
		}
	}
	for _, name := range slices.Sorted(maps.Keys(index.Shards)) {
		if t := s.Find(name); t == nil || t.Path != f.Path(index.Shards[name]) {
			return fmt.Errorf("%s: %w: it puts %.200q in %.200q, which does not have it",
				f.Path(IndexFile), checkpoint.ErrCorrupt, name, index.Shards[name])
		}
	}
	return nil
}

// Open adds the tensors of one file.
func (s *Set) Open(f folder.Folder, name string) error {
	path := f.Path(name)
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return f.Missing(name)
	}
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	file, err := safetensors.Open(path)
	if err != nil {
		return readError(path, err)
	}
	s.files, s.Paths = append(s.files, file), append(s.Paths, path)
	for _, t := range file.Tensors {
		if other := s.Find(t.Name); other != nil {
			return fmt.Errorf("%s: %w: %.200q is also stored as %.200q in %s", path, checkpoint.ErrCorrupt, t.Name, other.Name, other.Path)
		}
		s.tensors[s.key(t.Name)] = &Tensor{t, path, file.Data}
	}
	return nil
}

// readError tells damage to a file from a failure of the file system.
func readError(path string, err error) error {
	if errors.As(err, new(safetensors.FormatError)) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%s: %w: %w", path, checkpoint.ErrCorrupt, err)
	}
	return fmt.Errorf("%s: %w", path, err)
}

// Close closes the files.
func (s *Set) Close() {
	for _, file := range s.files {
		file.Close()
	}
}

// Find returns the tensor of this name, or nil if there is none or it has been taken.
func (s *Set) Find(name string) *Tensor { return s.tensors[s.key(name)] }

// Take is Find, and removes the tensor from the set.
func (s *Set) Take(name string) *Tensor {
	t := s.Find(name)
	delete(s.tensors, s.key(name))
	return t
}

// Left returns the tensors that have not been taken, in the order of their names.
func (s *Set) Left() []*Tensor {
	return slices.SortedFunc(maps.Values(s.tensors), func(a, b *Tensor) int { return strings.Compare(a.Name, b.Name) })
}

// Tensor is a stored tensor, which can be read while its Set is open.
type Tensor struct {
	safetensors.Tensor
	Path string
	data io.ReaderAt
}

var formats = map[safetensors.Dtype]nn.Format{
	safetensors.F64: nn.Float64, safetensors.F32: nn.Float32, safetensors.F16: nn.Float16, safetensors.BF16: nn.BFloat16,
}

// Check refuses a tensor that is not floats of this shape.
func (t *Tensor) Check(shape []int) error {
	if _, ok := formats[t.Dtype]; !ok {
		return unsupported.Errorf("%s: the element type %.20s of %.200q", t.Path, t.Dtype, t.Name)
	}
	if !slices.EqualFunc(t.Shape, shape, func(stored int64, n int) bool { return stored == int64(n) }) {
		return fmt.Errorf("%s: %w: %.200q has the shape %v, and by the config it should have %v",
			t.Path, checkpoint.ErrMismatch, t.Name, t.Shape, shape)
	}
	return nil
}

func (t *Tensor) reader() io.Reader { return io.NewSectionReader(t.data, t.Begin, t.Len()) }

// Read returns the values of a tensor that has passed Check, as a matrix.
func (t *Tensor) Read(rows, cols int) (*nn.Frozen, error) {
	m, err := nn.ReadFrozen(t.reader(), formats[t.Dtype], rows, cols)
	if err != nil {
		return nil, readError(t.Path, fmt.Errorf("%.200q: %w", t.Name, err))
	}
	return m, nil
}

// Equal reports whether two tensors have the same type, shape and checksum.
func (t *Tensor) Equal(other *Tensor) (bool, error) {
	if t.Dtype != other.Dtype || !slices.Equal(t.Shape, other.Shape) {
		return false, nil
	}
	var sums [2]uint32
	for i, each := range []*Tensor{t, other} {
		sum := crc32.NewIEEE()
		if _, err := io.Copy(sum, each.reader()); err != nil {
			return false, readError(each.Path, err)
		}
		sums[i] = sum.Sum32()
	}
	return sums[0] == sums[1], nil
}
