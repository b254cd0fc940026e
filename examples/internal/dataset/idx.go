package dataset

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

// maxIDXBytes bounds what a small gzip file can make us hold. Fashion-MNIST's
// largest file has 47 MB.
const maxIDXBytes = 1 << 30

// readIDX reads an IDX file of unsigned bytes, gzipped or not, whose items have
// the given shape: none for labels, rows and columns for images.
//
// The format is 0, 0, the element type, the number of axes, a big-endian uint32
// for the length of each axis, and then the elements.
func readIDX(file io.Reader, shape ...int) ([]byte, error) {
	r, err := gunzip(file)
	if err != nil {
		return nil, err
	}
	size, err := readIDXHeader(r, shape)
	if err != nil {
		return nil, err
	}
	// The buffer grows with what arrives, not with what the header claims. Asking
	// for one byte more makes gzip reach its checksum.
	var data bytes.Buffer
	n, err := data.ReadFrom(io.LimitReader(r, size+1))
	switch {
	case err != nil && !errors.Is(err, io.ErrUnexpectedEOF):
		return nil, err
	case n > size:
		return nil, fmt.Errorf("it goes on after the %d bytes of data that its header announces", size)
	case n < size || err != nil:
		return nil, fmt.Errorf("it is cut short, after %d of %d bytes of data", n, size)
	}
	return data.Bytes(), nil
}

// gunzip goes by the content, because browsers unpack files and keep the name.
func gunzip(file io.Reader) (io.Reader, error) {
	r := bufio.NewReader(file)
	start, err := r.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if string(start) == "\x1f\x8b" {
		return gzip.NewReader(r)
	}
	return r, nil
}

// readIDXHeader returns the number of bytes that follow the header.
func readIDXHeader(r io.Reader, shape []int) (int64, error) {
	const unsignedByte = 8
	axes := 1 + len(shape)
	magic := []byte{0, 0, unsignedByte, byte(axes)}
	header := make([]byte, len(magic)+4*axes)
	n, err := io.ReadFull(r, header)
	switch {
	case n >= len(magic) && !bytes.HasPrefix(header, magic):
		return 0, fmt.Errorf("it starts with %q, where this IDX file should start with %q", header[:n], magic)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return 0, fmt.Errorf("it is cut short, after %d of %d bytes of header", n, len(header))
	case err != nil:
		return 0, err
	}

	length := func(axis int) int64 { return int64(binary.BigEndian.Uint32(header[len(magic)+4*axis:])) }
	size := length(0)
	for i, want := range shape {
		if got := length(1 + i); got != int64(want) {
			return 0, fmt.Errorf("its items should have shape %v, but one side is %d", shape, got)
		}
		size *= int64(want)
	}
	switch {
	case size == 0:
		return 0, errors.New("it holds no items")
	case size > maxIDXBytes:
		return 0, fmt.Errorf("its header announces %d bytes of data, and the limit is %d", size, maxIDXBytes)
	}
	return size, nil
}
