package checkpoint

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

// ExportOptions says how [Export] writes a part's tensors.
type ExportOptions struct {
	_ [0]func()

	// Rename turns one of the part's names into the file's. Nil keeps the names.
	Rename func(name string) string

	// Transpose reports, by the part's name, whether to write a matrix transposed.
	// It has no effect on a vector, and is an error for more than two axes.
	Transpose func(name string) bool

	// DType is "F64", "F32", "F16" or "BF16", to which floats are rounded to nearest
	// even. "" keeps the part's type. Integers always keep theirs.
	DType string

	// Metadata is added to the file's, which otherwise says "format": "pt".
	Metadata map[string]string
}

// Export writes a part, such as a *grad.Params, as a plain safetensors file for
// other tools. It has no checksum, so they may edit it. The file is replaced as
// safely as by [Save], and no second copy of the weights is made.
//
// A symbolic link is always replaced, and the file that it leads to stays.
//
// Tensors that o.Rename gives one name, as tied weights may have, are written once,
// and must be equal. A finite value that would become infinite in o.DType is an
// error too. Any old file then stays as it is.
func Export(path string, part state.Part, o ExportOptions) error {
	err := replace(path, func(file io.WriterAt) error {
		return state.Export(func(items []state.Item, tags map[string]string) error {
			return o.write(file, path, items, tags)
		}, part)
	})
	if err != nil {
		return fmt.Errorf("exporting %q: %w", path, err)
	}
	return nil
}

// exported is a tensor of the part, on its way to the file.
type exported struct {
	state.Item
	entry      safetensors.Tensor // in the header
	transposed bool
}

// write fills the file that will take the place of path.
func (o *ExportOptions) write(file io.WriterAt, path string, items []state.Item, tags map[string]string) error {
	if err := o.check(); err != nil {
		return err
	}
	header := safetensors.Header{Metadata: metadataOf(tags)}
	maps.Copy(header.Metadata, o.Metadata)
	byName := make(map[string]exported, len(items))
	var scratch buffers
	for _, item := range items {
		e, err := o.describe(item)
		if err != nil {
			return err
		}
		first, taken := byName[e.entry.Name]
		if !taken {
			byName[e.entry.Name] = e
			header.Tensors = append(header.Tensors, e.entry)
		} else if err := checkTied(first, e, &scratch); err != nil {
			return err
		}
	}
	if err := checkShard(path, header.Tensors); err != nil {
		return err
	}
	w, err := safetensors.NewWriter(file, header)
	if err != nil {
		return err
	}
	for _, t := range w.Tensors {
		if err := byName[t.Name].writeTo(w, &scratch); err != nil {
			return err
		}
	}
	return w.Close()
}

// checkTied returns an error unless a and b would be stored alike.
func checkTied(a, b exported, scratch *buffers) error {
	hashA, hashB := sha256.New(), sha256.New()
	if err := errors.Join(a.writeTo(hashA, scratch), b.writeTo(hashB, scratch)); err != nil {
		return err
	}
	if a.entry.Dtype != b.entry.Dtype || !slices.Equal(a.entry.Shape, b.entry.Shape) || !bytes.Equal(hashA.Sum(nil), hashB.Sum(nil)) {
		return fmt.Errorf("both %q and %q are renamed to %q, and they are not equal", a.Name, b.Name, a.entry.Name)
	}
	return nil
}

func (o *ExportOptions) check() error {
	if o.DType != "" && !isFloat(safetensors.Dtype(o.DType)) {
		return fmt.Errorf(`DType is %q, and must be "F64", "F32", "F16", "BF16" or empty`, o.DType)
	}
	for _, key := range slices.Sorted(maps.Keys(o.Metadata)) {
		if key == versionKey || key == checksumKey {
			return fmt.Errorf("the metadata key %q would mark the file as a checkpoint", key)
		}
		if !utf8.ValidString(key) || !utf8.ValidString(o.Metadata[key]) {
			return fmt.Errorf("the metadata under %q is not UTF-8", key)
		}
	}
	return nil
}

// describe says how an item is stored.
func (o *ExportOptions) describe(item state.Item) (exported, error) {
	transposed, err := transposes(o.Transpose, item)
	if err != nil {
		return exported{}, err
	}
	t := safetensors.Tensor{Name: renamed(o.Rename, item.Name), Dtype: dtypes[item.Type], Shape: storedShape(item, transposed)}
	if t.Name == "" || !utf8.ValidString(t.Name) {
		return exported{}, fmt.Errorf("%q is renamed to %q, which is empty or not UTF-8", item.Name, t.Name)
	}
	if o.DType != "" && isFloat(t.Dtype) {
		t.Dtype = safetensors.Dtype(o.DType)
	}
	return exported{item, t, transposed}, nil
}

func (e exported) writeTo(w io.Writer, scratch *buffers) error {
	from, to := dtypes[e.Type], e.entry.Dtype
	size := from.Size()
	for done := 0; done < len(e.Data); done += chunkSize {
		chunk := sized(&scratch.raw, min(chunkSize, len(e.Data)-done))
		if e.transposed {
			copyTransposed(e.Item, chunk, done/size, toChunk)
		} else {
			copy(chunk, e.Data[done:])
		}
		swapOrder(chunk, size)
		if from != to {
			if i, v := firstOverflow(chunk, from, to); i >= 0 {
				return fmt.Errorf("element %d of %q is %g, which overflows %s", e.index(done/size+i), e.Name, v, to)
			}
			converted := sized(&scratch.converted, len(chunk)/size*to.Size())
			convert(converted, to, chunk, from)
			swapOrder(converted, to.Size())
			chunk = converted
		}
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}

// index turns the number of an element in the file into its number in the part.
func (e exported) index(inFile int) int {
	if !e.transposed {
		return inFile
	}
	rows, cols := e.Shape[0], e.Shape[1]
	return inFile%rows*cols + inFile/rows
}
