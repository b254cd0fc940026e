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
		if keep(t.Name) && TypeOf(t.Dtype) != 0 {
			item := state.Item{Name: t.Name, Type: TypeOf(t.Dtype), Data: make([]byte, t.Len())}
			for _, size := range t.Shape {
				item.Shape = append(item.Shape, int(size))
			}
			s.Items = append(s.Items, item)
		}
	}
	return s
}

var types = map[safetensors.Dtype]state.Type{
	safetensors.F64: state.Float64, safetensors.F32: state.Float32, safetensors.BF16: state.BFloat16,
	safetensors.I64: state.Int64, safetensors.I32: state.Int32, safetensors.U64: state.Uint64, safetensors.U8: state.Uint8,
}

// TypeOf returns the type that is stored as d, or 0 if there is none.
func TypeOf(d safetensors.Dtype) state.Type { return types[d] }

// State names the copy's memory.
func (s *Snapshot) State(r *state.Registry) {
	for name, value := range s.Tags {
		r.Tag(name, value)
	}
	for _, item := range s.Items {
		shape := append([]int{}, item.Shape...) // a scalar's is empty, and must not be nil
		switch item.Type {
		case state.Float64:
			state.Tensor(r, item.Name, view[float64](item), shape...)
		case state.Float32:
			state.Tensor(r, item.Name, view[float32](item), shape...)
		case state.BFloat16:
			state.TensorBF16(r, item.Name, view[uint16](item), shape...)
		case state.Int64:
			state.Tensor(r, item.Name, view[int64](item), shape...)
		case state.Int32:
			state.Tensor(r, item.Name, view[int32](item), shape...)
		case state.Uint64:
			state.Tensor(r, item.Name, view[uint64](item), shape...)
		default:
			state.Tensor(r, item.Name, item.Data, shape...)
		}
	}
}

func view[E state.Element | uint16](item state.Item) []E {
	return unsafe.Slice((*E)(unsafe.Pointer(unsafe.SliceData(item.Data))), len(item.Data)/item.Type.Size())
}
