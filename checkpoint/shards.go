package checkpoint

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/internal/safetensors"
)

// shardSet is the open and checked files of one model: a single file, or all that an index names.
type shardSet struct {
	holders  map[string]*source // by a tensor's name
	metadata map[string]string  // of the index and all files
	files    []*os.File
}

// open adds the file at path, or the shards that it names. Call close even if it fails.
func (m *shardSet) open(path string) error {
	m.holders, m.metadata = map[string]*source{}, map[string]string{}
	if strings.EqualFold(filepath.Ext(path), ".json") {
		return m.openIndex(path)
	}
	s, err := m.openShard(path)
	if err != nil {
		return err
	}
	for name := range s.index {
		m.holders[name] = s
	}
	return nil
}

func (m *shardSet) openIndex(path string) error {
	file, size, err := m.openFile(path)
	if err != nil {
		return err
	}
	index, err := safetensors.ReadIndex(file, size)
	if err != nil {
		return readError(err)
	}
	// Links are not resolved first: in Hugging Face's cache, the index and each shard is one.
	dir, _ := filepath.Split(path)
	shards, buffers := map[string]*source{}, &buffers{}
	for _, name := range slices.Sorted(maps.Keys(index.Shards)) {
		shard := index.Shards[name]
		if shards[shard] == nil {
			if shards[shard], err = m.openShard(dir + shard); err != nil {
				return fmt.Errorf("the shard %q: %w", shard, err)
			}
			shards[shard].buffers = buffers
		}
		if _, ok := shards[shard].index[name]; !ok {
			return fmt.Errorf("%w: the index puts %q in the shard %q, which does not have it", ErrCorrupt, name, shard)
		}
		m.holders[name] = shards[shard]
	}
	maps.Copy(m.metadata, index.Metadata)
	return nil
}

func (m *shardSet) openShard(path string) (*source, error) {
	file, size, err := m.openFile(path)
	if err != nil {
		return nil, err
	}
	s, err := newSource(file, size)
	if err != nil {
		return nil, err
	}
	s.convertsFloats = true
	maps.Copy(m.metadata, s.file.Metadata)
	return s, nil
}

func (m *shardSet) openFile(path string) (*os.File, int64, error) {
	file, size, err := openRegular(path)
	if err == nil {
		m.files = append(m.files, file)
	}
	return file, size, err
}

func (m *shardSet) close() {
	for _, file := range m.files {
		_ = file.Close() // It was only read.
	}
}

// find returns the name under which a tensor is stored, and its file, or nil. Of
// tied weights, safetensors stores one, and names it in the metadata of the others.
func (m *shardSet) find(name string) (string, *source) {
	if kept, ok := m.metadata[name]; ok && m.holders[name] == nil && name != formatKey {
		name = kept
	}
	return name, m.holders[name]
}
