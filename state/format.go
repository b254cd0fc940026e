package state

import (
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/internal/check"
)

// Type is the element type of an [Item].
type Type int

// The element types.
const (
	Float32 Type = iota + 1
	Float64
	Int64
	Uint8
	Int32
	Uint64
	BFloat16 // the upper 16 bits of a float32
)

// Size returns the bytes in one element, or 0 for an unknown type.
func (t Type) Size() int { return sizes[t] }

var sizes = map[Type]int{Uint8: 1, BFloat16: 2, Float32: 4, Int32: 4, Float64: 8, Int64: 8, Uint64: 8}

// Item is one named tensor, as a storage format sees it. Data is the part's
// own memory, in this machine's byte order.
type Item struct {
	_     [0]func()
	Name  string
	Type  Type
	Shape []int
	Data  []byte
	Owner Owner // see [Registry.OwnedBy]
}

// Source is stored state. It should have checked its own integrity before
// [Import] gets it, because a failed Read can leave parts half loaded.
//
// A source that can hold what other programs wrote may also have the method
// Foreign() bool, which decides [Registry.Foreign].
type Source interface {
	// Shape returns the shape of a tensor, or an error if the tensor is
	// missing or cannot be read as t.
	Shape(name string, t Type) ([]int, error)

	// Read fills item.Data. Shape has accepted the item's name and type.
	Read(item Item) error

	// Tag returns a tag's text.
	Tag(name string) (value string, ok bool)
}

// Export collects the state of parts and hands it to write, which must not
// change the items or keep them. No name occurs twice.
func Export(write func(items []Item, tags map[string]string) error, parts ...Part) error {
	if write == nil {
		return errors.New("state: Export needs a function to write with")
	}
	r := &Registry{names: map[string]bool{}, tags: map[string]string{}}
	defer r.close()
	r.visit(parts...)
	if r.err != nil {
		return r.err
	}
	return write(r.items, r.tags)
}

// Import restores every part from source, or none. Only a Read that fails
// after all parts have fitted can leave them half loaded, and the error says so.
func Import(source Source, parts ...Part) error {
	if check.Nil(source) {
		return errors.New("state: Import needs a source")
	}
	r := &Registry{source: source, names: map[string]bool{}}
	if s, ok := source.(interface{ Foreign() bool }); ok {
		r.foreign = s.Foreign()
	}
	defer r.close()
	r.visit(parts...)
	if r.err != nil {
		return r.err
	}
	for _, item := range r.items {
		if err := source.Read(item); err != nil {
			return fmt.Errorf("reading %q failed, and the state is now half loaded: %w", item.Name, err)
		}
	}
	for _, f := range append(r.narrowed, r.onLoad...) {
		f()
	}
	return r.err
}
