package checkpoint

import (
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strconv"

	"golang.org/x/sys/cpu"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

// Save writes the state of parts to path, whose folder must exist. The parts
// must not change during the call. Equal state always gives equal bytes.
//
// The new file is written and synced beside the old one, and then renamed over it.
// On Unix that is atomic and durable: whenever the process dies or the disk fills,
// path holds the old checkpoint or the new one, whole. Windows does not promise that
// a rename is atomic, so keep the previous checkpoint under another name there.
//
// Save also removes the temporary files that killed savers left in the folder, and
// keeps the permissions of the file that it replaces. It follows a symbolic link to a
// checkpoint, or to a file that does not exist yet. A link to anything else, such as
// a file in Hugging Face's cache, is itself replaced. It refuses to overwrite a file
// of another kind, an index of shards, or one shard of a model.
//
// Two parts that want the same name are an error. Wrap one in [state.Prefix].
func Save(path string, parts ...state.Part) error {
	target := followLinks(path)
	err := replace(target, func(file io.WriterAt) error {
		return state.Export(func(items []state.Item, tags map[string]string) error {
			header := headerOf(items, tags)
			if err := checkShard(target, header.Tensors); err != nil {
				return err
			}
			return write(file, header, items)
		}, parts...)
	})
	if err != nil {
		return fmt.Errorf("saving %q: %w", path, err)
	}
	return nil
}

func write(file io.WriterAt, header safetensors.Header, items []state.Item) error {
	w, err := safetensors.NewWriter(file, header)
	if err != nil {
		return err
	}
	data := make(map[string][]byte, len(items))
	for _, item := range items {
		data[item.Name] = item.Data
	}
	sums := make([]uint32, len(w.Tensors))
	var swapped []byte
	for i, t := range w.Tensors {
		for chunk := range slices.Chunk(data[t.Name], chunkSize) {
			if cpu.IsBigEndian {
				swapped = append(swapped[:0], chunk...)
				swapOrder(swapped, t.Dtype.Size())
				chunk = swapped
			}
			if _, err := w.Write(chunk); err != nil {
				return err
			}
			sums[i] = crc32.Update(sums[i], crc32.IEEETable, chunk)
		}
	}
	w.Metadata[checksumKey] = checksum(w.Header, sums)
	return w.Close()
}

// headerOf describes the state, with zeros in place of the checksum.
func headerOf(items []state.Item, tags map[string]string) safetensors.Header {
	h := safetensors.Header{Metadata: metadataOf(tags), Tensors: make([]safetensors.Tensor, len(items))}
	h.Metadata[versionKey], h.Metadata[checksumKey] = strconv.Itoa(version), formatChecksum(0)
	for i, item := range items {
		h.Tensors[i] = safetensors.Tensor{Name: item.Name, Dtype: dtypes[item.Type], Shape: storedShape(item, false)}
	}
	return h
}
