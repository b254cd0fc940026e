package state

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"unsafe"
)

// Element is a type that state is made of. An int is stored in 64 bits on
// every machine.
type Element interface {
	~float32 | ~float64 | ~int | ~int32 | ~int64 | ~uint8 | ~uint64
}

// storable is an Element, or the bits of a bfloat16.
type storable interface{ Element | ~uint16 }

// Tensor names memory of a fixed size. A load reads straight into it, with no
// second copy. With no shape it is a vector of len(data).
func Tensor[E Element](r *Registry, name string, data []E, shape ...int) {
	tensor(r, name, data, shape)
}

// TensorBF16 is [Tensor] for bfloat16 numbers, each the upper 16 bits of a
// float32. Package checkpoint converts between these and float32 or float64
// tensors when it loads, in both directions.
func TensorBF16(r *Registry, name string, data []uint16, shape ...int) {
	tensor(r, name, data, shape)
}

func tensor[E storable](r *Registry, name string, data []E, shape []int) {
	if shape == nil {
		shape = []int{len(data)}
	}
	name, ok := r.claim(name)
	if !ok {
		return
	}
	if n, ok := elements(shape); !ok || n != len(data) {
		r.err = fmt.Errorf("state: %q has %d elements, which is not the shape %v", name, len(data), shape)
		return
	}
	switch {
	case !r.Loading():
		item := itemOf(name, data, shape)
		item.Owner = r.owner
		r.items = append(r.items, item)
	case !r.hasShape(name, typeOf[E](), shape):
	case isNarrow[E]():
		stored := read[E](r, name, shape, len(data))
		r.narrowed = append(r.narrowed, func() { copy(data, stored) })
	default:
		r.items = append(r.items, itemOf(name, data, shape))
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
	if name, ok := r.claim(name); ok && r.hasShape(name, typeOf[E](), nil) {
		if stored := read[E](r, name, nil, 1); r.err == nil {
			return stored[0]
		}
	}
	return current
}

// Slice is [Value] for a vector of any length. What a load returns is new
// memory, which the part may keep.
func Slice[E Element](r *Registry, name string, current []E) []E {
	if !r.Loading() {
		Tensor(r, name, current)
		return current
	}
	name, ok := r.claim(name)
	if !ok {
		return current
	}
	shape, ok := r.storedShape(name, typeOf[E]())
	if !ok {
		return current
	}
	if len(shape) != 1 || shape[0] < 0 {
		r.Fail(fmt.Errorf("%q should be a vector, and has the shape %v", name, shape))
		return current
	}
	if stored := read[E](r, name, shape, shape[0]); r.err == nil {
		return stored
	}
	return current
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

// read returns the n elements of a stored tensor in new memory.
func read[E storable](r *Registry, name string, shape []int, n int) []E {
	data := make([]E, n)
	if !isNarrow[E]() {
		r.err = r.source.Read(itemOf(name, data, shape))
		return data
	}
	for i, v := range read[int64](r, name, shape, n) {
		data[i] = E(v)
		if int64(data[i]) != v {
			r.Fail(fmt.Errorf("%q holds %d, which is too large for this machine's int", name, v))
		}
	}
	return data
}

func itemOf[E storable](name string, data []E, shape []int) Item {
	if isNarrow[E]() {
		wide := make([]int64, len(data))
		for i, v := range data {
			wide[i] = int64(v)
		}
		return itemOf(name, wide, shape)
	}
	t := typeOf[E]()
	memory := unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), len(data)*t.Size())
	return Item{Name: name, Type: t, Shape: slices.Clone(shape), Data: memory}
}

func typeOf[E storable]() Type {
	switch reflect.TypeFor[E]().Kind() {
	case reflect.Float32:
		return Float32
	case reflect.Float64:
		return Float64
	case reflect.Uint8:
		return Uint8
	case reflect.Int32:
		return Int32
	case reflect.Uint64:
		return Uint64
	case reflect.Uint16:
		return BFloat16
	default:
		return Int64
	}
}

// isNarrow reports whether E is smaller than its stored form: a 32-bit int.
func isNarrow[E storable]() bool { return int(unsafe.Sizeof(E(0))) < typeOf[E]().Size() }

func elements(shape []int) (n int, ok bool) {
	if slices.ContainsFunc(shape, func(d int) bool { return d < 0 }) {
		return 0, false
	}
	if slices.Contains(shape, 0) {
		return 0, true
	}
	n = 1
	for _, d := range shape {
		if n > math.MaxInt/d {
			return 0, false
		}
		n *= d
	}
	return n, true
}
