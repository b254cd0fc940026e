package grad

import (
	"reflect"
	"unsafe"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/mem"
)

// Dyn is a shape whose rank is known only at run time.
type Dyn = []int

// Dimension is a shape. An array puts the rank in the type: [2]int{784, 256} is
// a matrix and [0]int{} a scalar.
type Dimension interface {
	~[0]int | ~[1]int | ~[2]int | ~[3]int | ~[4]int | ~[5]int | ~[6]int | ~[]int
}

// Tensor is a slice with a shape, in row-major order.
type Tensor[A Float, D Dimension] struct {
	_     [0]func()
	data  []A
	shape D
}

// Wrap gives data a shape, without copying it. It fails with [ErrShape] unless
// the shape has len(data) elements.
func Wrap[A Float, D Dimension](data []A, shape D) (Tensor[A, D], error) {
	if err := check.Shape(axes(&shape), len(data)); err != nil {
		return Tensor[A, D]{}, err
	}
	return Tensor[A, D]{data: data, shape: shapeOf[D](axes(&shape))}, nil
}

// Zeros allocates a tensor. It fails with [ErrShape] if the shape is negative
// or beyond what the machine can hold.
func Zeros[A Float, D Dimension](shape D) (Tensor[A, D], error) {
	n, err := check.Elements(axes(&shape))
	if err != nil {
		return Tensor[A, D]{}, err
	}
	data, err := mem.Zeros[A](n)
	if err != nil {
		return Tensor[A, D]{}, err
	}
	return Wrap(data, shape)
}

// Data returns the elements themselves, not a copy.
func (t Tensor[A, D]) Data() []A { return t.data }

// Shape returns a copy of the shape.
func (t Tensor[A, D]) Shape() D { return shapeOf[D](axes(&t.shape)) }

// Dyn returns the same tensor without the rank in its type.
func (t Tensor[A, D]) Dyn() Tensor[A, Dyn] {
	return Tensor[A, Dyn]{data: t.data, shape: shapeOf[Dyn](axes(&t.shape))}
}

func isDyn[D Dimension]() bool { return reflect.TypeFor[D]().Kind() == reflect.Slice }

// axes views a shape as a slice. Arrays and slices have no operation in common
// that would do so.
func axes[D Dimension](shape *D) []int {
	if isDyn[D]() {
		return *(*[]int)(unsafe.Pointer(shape))
	}
	if len(*shape) == 0 {
		return nil
	}
	return unsafe.Slice((*int)(unsafe.Pointer(shape)), len(*shape))
}

// shapeOf copies lengths into a D, whose rank must be theirs if it has one.
func shapeOf[D Dimension](lengths []int) (shape D) {
	if isDyn[D]() {
		*(*[]int)(unsafe.Pointer(&shape)) = make([]int, len(lengths))
	}
	copy(axes(&shape), lengths)
	return shape
}
