package checkpoint

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/gradfold/gradfold/state"
)

// Load restores parts from the file at path: all of them, or none. It matches
// by name, and ignores what no part asks for. With no parts it only checks the
// file.
//
// Load reads the file twice, once to check it and once straight into the
// parts' memory, so it needs no second copy. Only a failure of that second
// read can leave parts half loaded, and the error then says so.
//
// A file that [Save] wrote loads into the element types that were saved, except
// that bfloat16 converts to and from the other floats. A plain safetensors file
// has no checksum to check, and its F64, F32, F16 and BF16 tensors are converted
// to the part's float type. A value too large for float32 is [ErrMismatch], and
// one too large for bfloat16 becomes the largest there is.
//
// A plain file can continue a PyTorch run. An update rule takes its state from
// "state.<parameter>.<key>", with the keys of PyTorch's state_dict, such as
// "exp_avg" and "step". A parameter that has none starts afresh, if any other has some.
// A tied weight finds its state under whichever of its names the file has it.
func Load(path string, parts ...state.Part) error {
	return withSource(path, func(s *source) error { return s.restore(parts...) })
}

// Shapes returns the shape of every tensor in a file, by name, after checking
// the file as [Load] does. A program whose embedding table grew during a run
// uses it to size the table before Load.
func Shapes(path string) (map[string][]int, error) {
	shapes := map[string][]int{}
	err := withSource(path, func(s *source) (err error) {
		for _, t := range s.file.Tensors {
			if shapes[t.Name], err = shapeOf(t); err != nil {
				return fmt.Errorf("%w: %w", ErrMismatch, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return shapes, nil
}

// withSource opens and checks a file for use. Both reads go through one
// descriptor, so a Save that replaces the file meanwhile does no harm.
func withSource(path string, use func(*source) error) error {
	file, size, err := openRegular(path)
	if err != nil {
		return loadError(path, err)
	}
	defer func() { _ = file.Close() }() // It was only read.
	s, err := newSource(file, size)
	if err == nil {
		err = use(s)
	}
	return loadError(path, err)
}

func loadError(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("loading %q: %w", path, shortError{err})
}

func openRegular(path string) (file *os.File, size int64, err error) {
	// Opening a named pipe would wait for its writer.
	if _, err := statRegular(path); err != nil {
		return nil, 0, err
	}
	if file, err = os.Open(path); err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, info.Size(), nil
}

func statRegular(path string) (fs.FileInfo, error) {
	if path == "" {
		return nil, errors.New("the path is empty")
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder, not a file")
	case !info.Mode().IsRegular():
		return nil, errors.New("it is a pipe or a device, not a regular file")
	}
	return info, nil
}
