// Package check holds the checks of arguments that several packages make, and
// the errors with which they refuse them.
package check

import "errors"

// The errors that the public packages export.
var (
	ErrConfig    = errors.New("invalid configuration")
	ErrShape     = errors.New("shape mismatch")
	ErrParam     = errors.New("unknown or duplicate parameter")
	ErrNonFinite = errors.New("gradient is not finite")
	ErrExpired   = errors.New("gradients used after their window was reopened")
	ErrEncoding  = errors.New("not a sound encoding of gradients")
)
