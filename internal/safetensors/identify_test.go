package safetensors

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnotherKindOfFileIsNamed(t *testing.T) {
	const pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
	for file, want := range map[string]string{
		"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.":           "pickle", // torch.save before 1.6
		"\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00}\x94.": "pickle",
		"\x80\x02}q\x00.": "pickle",
		"PK\x03\x04\x00\x00\x08\x08\x00\x00\x00\x00":         "zip",
		"PK\x05\x06\x00\x00\x00\x00\x00\x00":                 "zip",
		pointer:                                              "Git LFS pointer",
		"\ufeff" + strings.ReplaceAll(pointer, "\n", "\r\n"): "Git LFS pointer",
		"\x89HDF\r\n\x1a\n\x00\x00":                          "HDF5",
		"\x93NUMPY\x01\x00v\x00{'descr'":                     "NumPy",
		"GGUF\x03\x00\x00\x00\x01\x00":                       "GGUF",
		"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03":           "gzip",
		"\x28\xb5\x2f\xfd\x24\x00\x01\x00\x00":               "Zstandard",
		"\n<!DOCTYPE html>\n<html>":                          "web page",
		"{\n  \"metadata\": {},\n  \"weight_map\": {}\n}":    "JSON text",
		"":              "empty",
		"label,pixel\n": `but with "label,pixel\n"`,
	} {
		_, err := open([]byte(file))
		assert.ErrorAs(t, err, new(FormatError))
		assert.ErrorContains(t, err, want)
	}
}

func TestALengthThatSpellsASignatureIsStillALength(t *testing.T) {
	for _, length := range []int{0x0280, 0x7b, 0x227b, 0x088b1f} { // pickle, JSON twice, gzip
		file := fileOf("{}"+strings.Repeat(" ", length-2), "")
		_, err := open(file)
		require.NoError(t, err)
		_, err = open(file[:20])
		assert.ErrorContains(t, err, "cut short")
	}
}
