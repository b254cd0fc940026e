package hf

import "github.com/gradfold/gradfold/hf/internal/unsupported"

// ErrUnsupported says that a family, setting or adapter is not built, and would be computed wrongly. The message names it.
var ErrUnsupported = unsupported.Err
