package safetensors

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// bufferSize gathers small tensors into few writes, and fits a core's cache.
const bufferSize = 256 << 10

// Writer writes the data first and the header last, so that the metadata can
// hold a checksum without a second pass over the data.
type Writer struct {
	// Header has the tensors in the order in which to write them. A value in
	// its Metadata may be replaced by one of equal length until Close.
	Header

	file      io.WriterAt
	data      *bufio.Writer
	headerLen int
	missing   int64 // bytes of data still to come
}

// NewWriter lays out the tensors of h, which it takes over. Their names must
// be distinct and UTF-8. Wider elements come first, which aligns every tensor
// to its element, and then names decide, so the order given does not matter.
func NewWriter(file io.WriterAt, h Header) (*Writer, error) {
	slices.SortFunc(h.Tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(b.Dtype.Size(), a.Dtype.Size()), strings.Compare(a.Name, b.Name))
	})
	var end int64
	for i, t := range h.Tensors {
		if t.Name == metadataKey {
			return nil, fmt.Errorf("safetensors reserves the name %q", t.Name)
		}
		if len(t.Shape) > maxAxes {
			return nil, fmt.Errorf("%q has %d axes, and the limit is %d", t.Name, len(t.Shape), maxAxes)
		}
		n, ok := t.impliedLen()
		if !ok || t.Dtype.Size() == 0 || end+n < end {
			return nil, fmt.Errorf("%q cannot be stored as %s of the shape %v", t.Name, t.Dtype, t.Shape)
		}
		h.Tensors[i].Begin, h.Tensors[i].End = end, end+n
		end += n
	}
	n := len(h.encode())
	if n-lengthSize > maxHeader {
		return nil, fmt.Errorf("the header of %d tensors needs %d bytes, and safetensors allows %d", len(h.Tensors), n-lengthSize, maxHeader)
	}
	// Blanks hold the header's place, so that the writes fall on whole pages.
	data := bufio.NewWriterSize(io.NewOffsetWriter(file, 0), bufferSize)
	if _, err := data.Write(make([]byte, n)); err != nil {
		return nil, err
	}
	return &Writer{Header: h, file: file, data: data, headerLen: n, missing: end}, nil
}

// Write appends little-endian data.
func (w *Writer) Write(p []byte) (int, error) {
	n, err := w.data.Write(p)
	w.missing -= int64(n)
	return n, err
}

// Close completes the file with its header. It does not close the file.
func (w *Writer) Close() error {
	if err := w.data.Flush(); err != nil {
		return err
	}
	if w.missing != 0 {
		return fmt.Errorf("the data written differs from the header's by %+d bytes", -w.missing)
	}
	header := w.encode()
	if len(header) != w.headerLen {
		return fmt.Errorf("the header was given %d bytes, and now needs %d", w.headerLen, len(header))
	}
	_, err := w.file.WriteAt(header, 0)
	return err
}

// encode returns the length and the JSON, padded so that the data is aligned.
func (h Header) encode() []byte {
	b := append(make([]byte, lengthSize), `{"`+metadataKey+`":`...)
	if h.Metadata == nil {
		h.Metadata = map[string]string{}
	}
	b = appendJSON(b, h.Metadata)
	for _, t := range h.Tensors {
		b = appendJSON(append(b, ','), t.Name)
		b = append(append(b, `:{"dtype":"`...), t.Dtype...)
		b = appendList(append(b, `","shape":`...), t.Shape...)
		b = appendList(append(b, `,"data_offsets":`...), t.Begin, t.End)
		b = append(b, '}')
	}
	b = append(b, '}')
	for len(b)%8 != 0 {
		b = append(b, ' ')
	}
	binary.LittleEndian.PutUint64(b, uint64(len(b)-lengthSize))
	return b
}

func appendJSON[T string | map[string]string](b []byte, value T) []byte {
	text, _ := json.Marshal(value) // cannot fail for these types, and sorts a map's keys
	return append(b, text...)
}

func appendList(b []byte, numbers ...int64) []byte {
	b = append(b, '[')
	for i, n := range numbers {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, n, 10)
	}
	return append(b, ']')
}
