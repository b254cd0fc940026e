package gorgonia

import (
	"errors"
	"fmt"
	"iter"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// memory is the elements of a gorgonia.Value, where they lie.
type memory[A float32 | float64] struct {
	data []A
	view *tensor.Dense // set if the elements are not all of data in order
}

// memoryOf avoids Value.Data, which allocates, and returns a copy for a scalar.
func memoryOf[A float32 | float64](v gorgonia.Value) (m memory[A], err error) {
	var ok bool
	switch v := v.(type) {
	case nil:
		return m, errors.New("is missing: run the machine first")
	case *gorgonia.F32:
		m.data, ok = scalar[A]((*float32)(v))
	case *gorgonia.F64:
		m.data, ok = scalar[A]((*float64)(v))
	case *tensor.Dense:
		return memoryOfDense[A](v)
	}
	if !ok {
		return m, fmt.Errorf("is a %T, expected a scalar or a dense tensor of %T", v, A(0))
	}
	return m, nil
}

func scalar[A, B float32 | float64](p *B) ([]A, bool) {
	same, ok := any(p).(*A)
	if !ok || same == nil {
		return nil, false
	}
	return unsafe.Slice(same, 1), true
}

func memoryOfDense[A float32 | float64](t *tensor.Dense) (m memory[A], err error) {
	switch {
	case t == nil || t.Dtype().Type == nil:
		return m, errors.New("is a nil or zero tensor")
	case !t.IsNativelyAccessible():
		return m, errors.New("is not in main memory")
	case t.IsMasked() || t.DataOrder().IsColMajor():
		return m, errors.New("is masked or column-major, expected a plain row-major tensor")
	}
	var ok bool
	switch t.Dtype() {
	case tensor.Float32:
		m.data, ok = any(t.Float32s()).([]A)
	case tensor.Float64:
		m.data, ok = any(t.Float64s()).([]A)
	}
	if !ok {
		return m, fmt.Errorf("is of %v, expected %T", t.Dtype(), A(0))
	}
	if t.RequiresIterator() {
		m.view = t
	}
	return m, nil
}

// values returns the elements in row-major order. Only a view is copied.
func (m memory[A]) values() []A {
	if m.view == nil {
		return m.data
	}
	values := make([]A, 0, m.view.Size())
	for i := range m.offsets() {
		values = append(values, m.data[i])
	}
	return values
}

func (m memory[A]) zero() {
	if m.view == nil {
		clear(m.data)
		return
	}
	for i := range m.offsets() {
		m.data[i] = 0
	}
}

func (m memory[A]) offsets() iter.Seq[int] {
	return func(yield func(int) bool) {
		it := m.view.Iterator()
		// The iterator's only error is its end.
		for i, err := it.Start(); err == nil && yield(i); i, err = it.Next() {
		}
	}
}
