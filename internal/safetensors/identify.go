package safetensors

import (
	"bytes"
	"strings"
)

const sniffSize = 256

const convert = ": convert it with the safetensors package for Python"

const jsonText = "JSON text: if it is the index of a sharded model, give it to LoadWeights, under a name that ends in .json"

var signatures = []struct{ prefix, kind string }{
	{"PK\x03\x04", "a zip archive, as torch.save, Keras and numpy.savez write" + convert},
	{"PK\x05\x06", "an empty zip archive"},
	{"\x89HDF\r\n", "an HDF5 file" + convert},
	{"\x93NUMPY", "a NumPy array" + convert},
	{"GGUF", "a GGUF file"},
	{"\x1f\x8b\x08", "a gzip file: decompress it first"},
	{"\x28\xb5\x2f\xfd", "a Zstandard file: decompress it first"},
}

// identify names the kind of file that begins with head, or returns "".
func identify(head []byte) string {
	// A header's length can spell any short signature.
	if len(head) > lengthSize && string(head[4:lengthSize+1]) == "\x00\x00\x00\x00{" {
		return ""
	}
	for _, s := range signatures {
		if bytes.HasPrefix(head, []byte(s.prefix)) {
			return s.kind
		}
	}
	// The PROTO opcode, a protocol, and the next opcode. A short header's
	// length has 0 in that third place.
	if len(head) > 2 && head[0] == 0x80 && 2 <= head[1] && head[1] <= 5 && head[2] != 0 {
		return "a Python pickle, as older torch.save wrote" + convert
	}
	if bytes.IndexByte(head, 0) >= 0 {
		return ""
	}
	switch text := strings.ToLower(strings.TrimLeft(string(head), "\ufeff \t\r\n")); {
	case strings.HasPrefix(text, "version https://git-lfs."):
		return `a Git LFS pointer: run "git lfs pull" to get the file itself`
	case strings.HasPrefix(text, "<!doctype html"), strings.HasPrefix(text, "<html"):
		return "a web page: download the file itself, not the page about it"
	case strings.HasPrefix(text, "{") && strings.Contains(text, `"`):
		return jsonText
	}
	return ""
}
