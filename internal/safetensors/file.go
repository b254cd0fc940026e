package safetensors

import (
	"errors"
	"os"
)

// File is a Reader on a file that it has opened itself.
type File struct {
	*Reader
	file *os.File
}

// Open reads the header of the regular file at path. It checks no checksum.
func Open(path string) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	reader, err := NewReader(file, info.Size())
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{reader, file}, nil
}

// Close releases the file. It was only read, so there is no error to report.
func (f *File) Close() { _ = f.file.Close() }
