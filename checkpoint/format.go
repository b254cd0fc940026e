package checkpoint

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"

	"golang.org/x/sys/cpu"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

// version is the format that Save writes, and the newest that Load reads.
const version = 1

// Keys of the metadata. Either of the first two marks a file as ours, so
// damage to one of them cannot turn the checksum off.
const (
	versionKey  = "gradfold.version"
	checksumKey = "gradfold.checksum"
	tagPrefix   = "tag."
)

// Hugging Face's loaders refuse a file that has metadata without this key.
const formatKey = "format"

// metadataOf returns the metadata that both Save and Export write.
func metadataOf(tags map[string]string) map[string]string {
	metadata := map[string]string{formatKey: "pt"}
	for name, value := range tags {
		metadata[tagPrefix+name] = value
	}
	return metadata
}

// storedShape returns the shape that an item has in a file.
func storedShape(item state.Item, transposed bool) []int64 {
	shape := make([]int64, len(item.Shape))
	for axis, d := range item.Shape {
		shape[axis] = int64(d)
	}
	if transposed {
		slices.Reverse(shape)
	}
	return shape
}

// chunkSize is how much is copied and then summed while it is still in the
// cache. It is a multiple of every element's size.
const chunkSize = 256 << 10

var dtypes = map[state.Type]safetensors.Dtype{
	state.Float32:  safetensors.F32,
	state.Float64:  safetensors.F64,
	state.Int64:    safetensors.I64,
	state.Uint8:    safetensors.U8,
	state.Int32:    safetensors.I32,
	state.Uint64:   safetensors.U64,
	state.BFloat16: safetensors.BF16,
}

// checksum sums what a header means, not how it is spelled or ordered, with
// the CRC-32 of each tensor's data: sums[i] is that of h.Tensors[i].
//
// Every version of the format must keep this definition. It is how a release
// tells a newer file from one whose version is damaged.
func checksum(h safetensors.Header, sums []uint32) string {
	var b []byte
	number := func(n int64) { b = binary.LittleEndian.AppendUint64(b, uint64(n)) }
	text := func(s string) { number(int64(len(s))); b = append(b, s...) }

	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(h.Metadata)), func(key string) bool { return key == checksumKey })
	number(int64(len(keys)))
	for _, key := range keys {
		text(key)
		text(h.Metadata[key])
	}
	index := indexByName(h.Tensors)
	for _, name := range slices.Sorted(maps.Keys(index)) {
		t := h.Tensors[index[name]]
		text(name)
		text(string(t.Dtype))
		number(int64(len(t.Shape)))
		for _, d := range t.Shape {
			number(d)
		}
		number(int64(sums[index[name]]))
	}
	return formatChecksum(crc32.ChecksumIEEE(b))
}

func formatChecksum(sum uint32) string { return fmt.Sprintf("%08x", sum) }

func indexByName(tensors []safetensors.Tensor) map[string]int {
	index := make(map[string]int, len(tensors))
	for i, t := range tensors {
		index[t.Name] = i
	}
	return index
}

// swapOrder turns elements of the given size from this machine's byte order
// into the file's, or back.
func swapOrder(data []byte, size int) {
	if cpu.IsBigEndian {
		for i := 0; i < len(data); i += size {
			slices.Reverse(data[i : i+size])
		}
	}
}
