package check

import (
	"fmt"
	"math"
	"slices"
)

// Amount refuses a weight, factor or rate that is negative or not finite.
func Amount(what string, x float64) error {
	if x >= 0 && x <= math.MaxFloat64 {
		return nil
	}
	return fmt.Errorf("%w: %s must be finite and not negative, got %v", ErrConfig, what, x)
}

// Uninitialized is the error for a nil or zero value of a type that has a constructor.
func Uninitialized(typeName string) error {
	return fmt.Errorf("%w: the %s is nil or was not made by its constructor", ErrConfig, typeName)
}

// Elements returns the size of a shape. The axes after the first must have a
// size too, as the first may grow.
func Elements(shape []int) (int, error) {
	n := 1
	for _, d := range slices.Backward(shape) {
		if d < 0 || d > 0 && n > math.MaxInt/d {
			return 0, fmt.Errorf("%w: the shape %v is negative or too large", ErrShape, slices.Clone(shape))
		}
		n *= d
	}
	return n, nil
}

// Shape refuses a shape that does not have n elements.
func Shape(shape []int, n int) error {
	want, err := Elements(shape)
	if err == nil && want != n {
		err = fmt.Errorf("%w: the shape %v needs %d elements, got %d", ErrShape, slices.Clone(shape), want, n)
	}
	return err
}
