package safetensors

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Index describes a model that is split over several files, as Hugging Face's
// *.index.json does.
type Index struct {
	// Shards names the file that holds each tensor. It is in the index's own folder.
	Shards map[string]string

	// Metadata holds those entries of the index's metadata that are strings.
	Metadata map[string]string
}

// ReadIndex reads an index of the given size. As with [NewReader], an error is a
// [FormatError] or one of I/O.
func ReadIndex(file io.ReaderAt, size int64) (Index, error) {
	if size > maxHeader {
		return Index{}, invalid("an index may have at most %d bytes, and this has %d", maxHeader, size)
	}
	text, err := io.ReadAll(transform.NewReader(io.NewSectionReader(file, 0, size), unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return Index{}, err
	}
	index, err := parseIndex(text)
	if err != nil {
		if kind := identify(text[:min(len(text), sniffSize)]); kind != "" && kind != jsonText {
			return Index{}, invalid("this is not an index of shards but %s", kind)
		}
		return Index{}, invalid("the index is malformed: %v", err)
	}
	return index, nil
}

func parseIndex(text []byte) (Index, error) {
	index := Index{Metadata: map[string]string{}}
	err := parseDocument(text, func(d *json.Decoder, key string) (err error) {
		switch key {
		case "weight_map":
			index.Shards, err = parseStrings(d)
			return err
		case "metadata":
			return eachKey(d, func(key string) error {
				var raw json.RawMessage
				var value string
				err := d.Decode(&raw)
				if err == nil && json.Unmarshal(raw, &value) == nil {
					index.Metadata[key] = value
				}
				return err
			})
		}
		return d.Decode(new(json.RawMessage))
	})
	if err != nil {
		return Index{}, err
	}
	if index.Shards == nil {
		return Index{}, errors.New(`it has no "weight_map"`)
	}
	for tensor, shard := range index.Shards {
		name := strings.TrimPrefix(shard, "./")
		// The separators of every system are refused, so that an index is valid on all or none.
		if name == "." || strings.ContainsAny(name, "/\\:\x00") || !filepath.IsLocal(name) {
			return Index{}, fmt.Errorf("it puts %.200q in %.200q, which is not a file in the index's own folder", tensor, shard)
		}
		index.Shards[tensor] = name
	}
	return index, nil
}
