package state

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/internal/check"
)

// Element is a type that state is made of. An int is stored in 64 bits on
// every machine.
type Element interface {
	~float32 | ~float64 | ~int | ~int32 | ~int64 | ~uint8 | ~uint64
}

// Tensor names memory of a fixed size. A load reads straight into it, with no
// second copy. With no shape it is a vector of len(data).
func Tensor[E Element](r *Registry, name string, data []E, shape ...int) {
	r.tensor(name, vectorOf(data), shape)
}

// TensorBF16 is [Tensor] for bfloat16 numbers, each the upper 16 bits of a
// float32. Package checkpoint converts between these and float32 or float64
// tensors when it loads, in both directions.
func TensorBF16(r *Registry, name string, data []uint16, shape ...int) {
	r.tensor(name, vectorOf(data), shape)
}

func (r *Registry) tensor(name string, v vector, shape []int) {
	if shape == nil {
		shape = []int{v.len}
	}
	name, ok := r.claim(name)
	if !ok {
		return
	}
	if check.Shape(shape, v.len) != nil {
		r.err = fmt.Errorf("state: %q has %d elements, which is not the shape %v", name, v.len, shape)
		return
	}
	switch {
	case r.Loading() && !r.hasShape(name, v.t, shape):
	case r.Loading() && v.narrow:
		stored := vector{t: v.t, narrow: true, len: v.len, data: make([]byte, len(v.data))}
		r.read(name, stored, shape)
		r.narrowed = append(r.narrowed, func() { copy(v.data, stored.data) })
	default:
		r.items = append(r.items, r.itemOf(name, v, shape))
	}
}

// Scalar names one number, which a load overwrites.
func Scalar[E Element](r *Registry, name string, p *E) {
	if p == nil {
		r.Fail(fmt.Errorf("the pointer for %q is nil", name))
		return
	}
	Tensor(r, name, unsafe.Slice(p, 1), []int{}...)
}

// Value stores current when saving, and returns it. When loading it returns
// the stored number instead, for the part to check and to keep in
// [Registry.OnLoad]. After a failure it returns current.
func Value[E Element](r *Registry, name string, current E) E {
	if !r.Loading() {
		Scalar(r, name, &current)
		return current
	}
	stored := []E{current}
	if r.readScalar(name, vectorOf(stored)) {
		return stored[0]
	}
	return current
}

func (r *Registry) readScalar(name string, v vector) bool {
	name, ok := r.claim(name)
	return ok && r.hasShape(name, v.t, nil) && r.read(name, v, nil)
}

// Slice is [Value] for a vector of any length. What a load returns is new
// memory, which the part may keep.
func Slice[E Element](r *Registry, name string, current []E) []E {
	if !r.Loading() {
		Tensor(r, name, current)
		return current
	}
	if name, shape, ok := r.vectorShape(name, vectorOf(current).t); ok {
		if stored := make([]E, shape[0]); r.read(name, vectorOf(stored), shape) {
			return stored
		}
	}
	return current
}

// vectorShape claims the name of a stored vector. It is false if there is none.
func (r *Registry) vectorShape(name string, t Type) (full string, shape []int, ok bool) {
	full, ok = r.claim(name)
	if ok {
		shape, ok = r.storedShape(full, t)
	}
	if ok && (len(shape) != 1 || shape[0] < 0) {
		r.Fail(fmt.Errorf("%q should be a vector, and has the shape %v", full, shape))
	}
	return full, shape, ok && r.open()
}

// storedShape returns the shape of a tensor in the source. If there is none, the
// load has failed or the name is optional.
func (r *Registry) storedShape(name string, t Type) (shape []int, ok bool) {
	shape, err := r.source.Shape(name, t)
	switch {
	case err == nil:
		r.found++
	case len(r.optional) > 0 && !r.hasTensor(name):
		r.missing(name, err)
	default:
		r.Fail(err)
	}
	return shape, err == nil
}

// hasTensor reports whether the source has name in any element type.
func (r *Registry) hasTensor(name string) bool {
	// Float64 is first because every float converts to it without a check of its range.
	for _, t := range [...]Type{Float64, Float32, Int64, Uint8, Int32, Uint64, BFloat16} {
		if _, err := r.source.Shape(name, t); err == nil {
			return true
		}
	}
	return false
}

func (r *Registry) hasShape(name string, t Type, want []int) bool {
	shape, ok := r.storedShape(name, t)
	// Where other programs have a scalar, a parameter has the shape [1].
	if !ok || slices.Equal(shape, want) || r.foreign && len(shape) == 0 && slices.Equal(want, []int{1}) {
		return ok
	}
	err := fmt.Errorf("%q should have the shape %v, and has %v in the file", name, want, shape)
	if len(shape) == len(want) && shape[0] > want[0] && slices.Equal(shape[1:], want[1:]) {
		err = fmt.Errorf("%w; if it has grown, size it first with checkpoint.Shapes or train.Checkpoints.Resize", err)
	}
	r.Fail(err)
	return false
}

// vector is some elements without their Go type.
type vector struct {
	t      Type
	narrow bool // they are 32-bit ints, which are stored in 64 bits
	len    int
	data   []byte
}

var types = map[reflect.Kind]Type{
	reflect.Float32: Float32, reflect.Float64: Float64, reflect.Uint16: BFloat16, reflect.Uint8: Uint8,
	reflect.Int: Int64, reflect.Int64: Int64, reflect.Int32: Int32, reflect.Uint64: Uint64,
}

func vectorOf[E Element | ~uint16](data []E) vector {
	t, size := types[reflect.TypeFor[E]().Kind()], int(unsafe.Sizeof(E(0)))
	return vector{t, size < t.Size(), len(data), unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*size)}
}

// read fills v from the source at once, and reports whether it could.
func (r *Registry) read(name string, v vector, shape []int) bool {
	item := r.itemOf(name, v, shape)
	r.err = r.source.Read(item)
	for i := 0; v.narrow && i < v.len; i++ {
		wide := int64(binary.NativeEndian.Uint64(item.Data[8*i:]))
		if wide != int64(int32(wide)) {
			r.Fail(fmt.Errorf("%q holds %d, which is too large for this machine's int", name, wide))
		}
		binary.NativeEndian.PutUint32(v.data[4*i:], uint32(wide))
	}
	return r.err == nil
}

// itemOf returns v's own memory as an Item, or a wider copy if v is narrow.
func (r *Registry) itemOf(name string, v vector, shape []int) Item {
	item := Item{Name: name, Type: v.t, Shape: slices.Clone(shape), Data: v.data, Owner: r.owner}
	if v.narrow {
		item.Data = make([]byte, 0, 8*v.len)
		for element := range slices.Chunk(v.data, 4) {
			item.Data = binary.NativeEndian.AppendUint64(item.Data, uint64(int32(binary.NativeEndian.Uint32(element))))
		}
	}
	return item
}
