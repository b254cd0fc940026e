package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf8"
)

// FormatError says why a file is not valid safetensors. Any other error from
// [NewReader] is one of I/O.
type FormatError string

func (e FormatError) Error() string { return string(e) }

func invalid(format string, args ...any) error { return FormatError(fmt.Sprintf(format, args...)) }

// Reader is a file whose header has been checked against its size.
type Reader struct {
	Header

	// Data holds the tensors' bytes, at their Begin.
	Data *io.SectionReader
}

// NewReader reads the header of a file of the given size. It allocates
// nothing on the header's word: every claim is first held against the size.
func NewReader(file io.ReaderAt, size int64) (*Reader, error) {
	text, err := readHeader(file, size)
	if err != nil {
		return nil, err
	}
	header, err := parseHeader(text)
	if err != nil {
		return nil, invalid("the header is malformed: %v", err)
	}
	start := int64(lengthSize + len(text))
	if err := checkLayout(header.Tensors, size-start); err != nil {
		return nil, err
	}
	return &Reader{header, io.NewSectionReader(file, start, size-start)}, nil
}

func readHeader(file io.ReaderAt, size int64) ([]byte, error) {
	head := make([]byte, min(size, sniffSize))
	if _, err := io.ReadFull(io.NewSectionReader(file, 0, size), head); err != nil {
		return nil, err
	}
	n, err := headerLen(head, size)
	if err != nil {
		if kind := identify(head); kind != "" {
			return nil, invalid("this is not safetensors but %s", kind)
		}
		return nil, err
	}
	text := make([]byte, n)
	_, err = io.ReadFull(io.NewSectionReader(file, lengthSize, n), text)
	return text, err
}

func headerLen(head []byte, size int64) (int64, error) {
	text := bytes.TrimLeft(head[min(lengthSize, len(head)):], whiteSpace)
	switch {
	case size == 0:
		return 0, invalid("the file is empty")
	case size <= lengthSize:
		return 0, invalid("the file is cut short: it has only %d bytes", size)
	case len(text) > 0 && text[0] != '{':
		return 0, invalid("the file does not begin with a safetensors header, but with %q", head[:min(len(head), 16)])
	}
	switch n := binary.LittleEndian.Uint64(head); {
	case n > maxHeader:
		return 0, invalid("the header claims %d bytes, and the format allows %d", n, maxHeader)
	case int64(n) > size-lengthSize:
		return 0, invalid("the file is cut short: the header claims %d bytes, and %d follow", n, size-lengthSize)
	default:
		return int64(n), nil
	}
}

func parseHeader(text []byte) (h Header, err error) {
	err = parseDocument(text, func(d *json.Decoder, name string) (err error) {
		if name == metadataKey {
			h.Metadata, err = parseStrings(d)
			return err
		}
		t, err := parseTensor(d, name)
		h.Tensors = append(h.Tensors, t)
		return err
	})
	return h, err
}

const whiteSpace = " \t\r\n" // in JSON

// parseDocument is eachKey for a text that holds one object, and white space around it.
func parseDocument(text []byte, parse func(d *json.Decoder, key string) error) error {
	if !utf8.Valid(text) {
		return errors.New("it is not UTF-8")
	}
	if start := bytes.TrimLeft(text, whiteSpace); !bytes.HasPrefix(start, []byte("{")) {
		return fmt.Errorf("it should begin with a brace, and begins with %.16q", start)
	}
	d := json.NewDecoder(bytes.NewReader(text))
	err := eachKey(d, func(key string) error { return parse(d, key) })
	if err == nil && len(bytes.TrimLeft(text[d.InputOffset():], whiteSpace)) > 0 {
		err = errors.New("more follows its closing brace")
	}
	return err
}

// eachKey walks an object, or null, and leaves each value for parse to decode.
// Unlike json.Unmarshal it refuses a repeated key, which two programs could
// resolve in different ways.
func eachKey(d *json.Decoder, parse func(key string) error) error {
	token, err := d.Token()
	if err != nil || token == nil {
		return err
	}
	if token != json.Delim('{') {
		return fmt.Errorf("expected an object, and found %.40v", token)
	}
	seen := map[string]bool{}
	for d.More() {
		token, err := d.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string) // the decoder allows nothing else here
		if seen[key] {
			return fmt.Errorf("%.200q occurs twice", key)
		}
		seen[key] = true
		if err := parse(key); err != nil {
			return fmt.Errorf("%.200q: %w", key, err)
		}
	}
	_, err = d.Token()
	return err
}

func parseStrings(d *json.Decoder) (map[string]string, error) {
	values := map[string]string{}
	return values, eachKey(d, func(key string) error {
		token, err := d.Token()
		if err != nil {
			return err
		}
		value, ok := token.(string)
		if !ok {
			return fmt.Errorf("expected a string, and found %.40v", token)
		}
		values[key] = value
		return nil
	})
}

var axesLimit = fmt.Sprint(maxAxes, " axes")

func parseTensor(d *json.Decoder, name string) (Tensor, error) {
	t := Tensor{Name: name}
	var offsets []int64
	err := eachKey(d, func(key string) (err error) {
		switch key {
		case "dtype":
			err = d.Decode(&t.Dtype)
		case "shape":
			t.Shape, err = parseCounts(d, maxAxes, axesLimit)
		case "data_offsets":
			offsets, err = parseCounts(d, 2, "two data_offsets")
		default:
			err = d.Decode(new(json.RawMessage))
		}
		return err
	})
	if err != nil {
		return Tensor{}, err
	}
	if t.Dtype == "" || t.Shape == nil || len(offsets) != 2 {
		return Tensor{}, errors.New("a tensor needs a dtype, a shape and two data_offsets")
	}
	t.Begin, t.End = offsets[0], offsets[1]
	return t, nil
}

// parseCounts reads a list, or null. It gives up at the first element beyond
// the limit, so a huge list costs neither time nor memory.
func parseCounts(d *json.Decoder, limit int, limitInWords string) ([]int64, error) {
	token, err := d.Token()
	if err != nil || token == nil {
		return nil, err
	}
	if token != json.Delim('[') {
		return nil, fmt.Errorf("expected a list, and found %.40v", token)
	}
	counts := []int64{}
	var n count
	for d.More() {
		if len(counts) == limit {
			return nil, fmt.Errorf("a tensor may have at most %s", limitInWords)
		}
		if err := d.Decode(&n); err != nil {
			return nil, err
		}
		counts = append(counts, int64(n))
	}
	_, err = d.Token()
	return counts, err
}

// count is a size or an offset. A plain int64 would let null and -1 through.
type count int64

func (c *count) UnmarshalJSON(text []byte) error {
	n, err := strconv.ParseUint(string(text), 10, 63)
	if err != nil {
		return fmt.Errorf("%.40s is not a whole number from 0 to 2^63-1", text)
	}
	*c = count(n)
	return nil
}

// checkLayout sorts tensors by place, and checks that they tile the data.
func checkLayout(tensors []Tensor, size int64) error {
	slices.SortFunc(tensors, func(a, b Tensor) int {
		return cmp.Or(cmp.Compare(a.Begin, b.Begin), cmp.Compare(a.End, b.End))
	})
	var end int64
	for _, t := range tensors {
		want, ok := t.impliedLen()
		switch {
		case t.End < t.Begin:
			return invalid("%.200q ends at %d, before it begins at %d", t.Name, t.End, t.Begin)
		case t.Begin < end:
			return invalid("%.200q begins at %d, and overlaps the tensor that ends at %d", t.Name, t.Begin, end)
		case t.Begin > end:
			return invalid("%.200q begins at %d, which leaves a hole after %d", t.Name, t.Begin, end)
		case t.Dtype.Size() > 0 && (!ok || want != t.Len()):
			return invalid("%.200q has %d bytes, which is not %s of the shape %v", t.Name, t.Len(), t.Dtype, t.Shape)
		}
		end = t.End
	}
	switch {
	case end > size:
		return invalid("the file is cut short: the header claims %d bytes of data, and %d follow", end, size)
	case end < size:
		return invalid("%d bytes follow the last tensor", size-end)
	}
	return nil
}
