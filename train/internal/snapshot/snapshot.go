// Package snapshot holds a copy of some state in memory, without the parts
// that it belongs to. Rank 0 of a job saves and loads the other processes' own
// state in this form.
package snapshot

import (
	"maps"
	"slices"
	"strings"
	"unsafe"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

// Snapshot is a state.Part with the names, types and shapes of its original. It
// travels between processes as JSON, like their other messages.
type Snapshot struct {
	Items []state.Item
	Tags  map[string]string
}

// Take copies the state of parts.
func Take(parts ...state.Part) (*Snapshot, error) {
	s := new(Snapshot)
	return s, state.Export(func(items []state.Item, tags map[string]string) error {
		s.Items, s.Tags = slices.Clone(items), maps.Clone(tags)
		for i := range s.Items {
			s.Items[i].Data = slices.Clone(items[i].Data)
		}
		return nil
	}, parts...)
}

// Tag returns a part that is only one tag.
func Tag(name, value string) state.Part { return &Snapshot{Tags: map[string]string{name: value}} }

// TagPrefix begins the metadata key under which package checkpoint stores a tag.
const TagPrefix = "tag."

// Blank returns a snapshot that a load fills with those of a file's names that
// keep accepts.
func Blank(h safetensors.Header, keep func(name string) bool) *Snapshot {
	s := &Snapshot{Tags: map[string]string{}}
	for key, value := range h.Metadata {
		if name, ok := strings.CutPrefix(key, TagPrefix); ok && keep(name) {
			s.Tags[name] = value
		}
	}
	for _, t := range h.Tensors {
		if keep(t.Name) && Types[t.Dtype] != 0 {
			item := state.Item{Name: t.Name, Type: Types[t.Dtype], Data: make([]byte, t.Len())}
			for _, size := range t.Shape {
				item.Shape = append(item.Shape, int(size))
			}
			s.Items = append(s.Items, item)
		}
	}
	return s
}

// Types has the type that is stored as each dtype.
var Types = map[safetensors.Dtype]state.Type{
	safetensors.F64: state.Float64, safetensors.F32: state.Float32, safetensors.BF16: state.BFloat16,
	safetensors.I64: state.Int64, safetensors.I32: state.Int32, safetensors.U64: state.Uint64, safetensors.U8: state.Uint8,
}

// State names the copy's memory.
func (s *Snapshot) State(r *state.Registry) {
	for name, value := range s.Tags {
		r.Tag(name, value)
	}
	for _, item := range s.Items {
		describers[item.Type](r, item)
	}
}

var describers = map[state.Type]func(*state.Registry, state.Item){
	state.Float64: by(state.Tensor[float64]), state.Float32: by(state.Tensor[float32]), state.BFloat16: by(state.TensorBF16),
	state.Int64: by(state.Tensor[int64]), state.Int32: by(state.Tensor[int32]), state.Uint64: by(state.Tensor[uint64]), state.Uint8: by(state.Tensor[uint8]),
}

func by[E any](tensor func(*state.Registry, string, []E, ...int)) func(*state.Registry, state.Item) {
	return func(r *state.Registry, item state.Item) {
		data := unsafe.Slice((*E)(unsafe.Pointer(unsafe.SliceData(item.Data))), len(item.Data)/item.Type.Size())
		tensor(r, item.Name, data, append([]int{}, item.Shape...)...) // A scalar's shape is empty, and must not be nil.
	}
}
