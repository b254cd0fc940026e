// Package unsupported holds the error that package hf exports as ErrUnsupported, so that its parts can return it.
package unsupported

import (
	"errors"
	"fmt"
)

// Err marks a family, setting or adapter that would be computed wrongly.
var Err = errors.New("not supported")

// Errorf returns an error that matches Err. The format and its arguments name what is not supported.
func Errorf(format string, args ...any) error {
	return fmt.Errorf("%s is %w", fmt.Sprintf(format, args...), Err)
}
