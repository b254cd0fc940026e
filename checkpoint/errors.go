package checkpoint

import (
	"errors"
	"strings"

	"github.com/gradfold/gradfold/state"
)

// Match these with [errors.Is]. An error of the file system, such as
// [io/fs.ErrNotExist], is passed on wrapped and is none of them.
var (
	// ErrCorrupt says that a file is cut short, fails its checksum, or is not
	// safetensors at all.
	ErrCorrupt = errors.New("checkpoint is damaged")

	// ErrMismatch says that a sound file does not fit the parts: a name is
	// missing, or a shape, element type or update rule differs.
	ErrMismatch = state.ErrMismatch

	// ErrVersion says that a sound file needs a later release of gradfold.
	ErrVersion = errors.New("checkpoint is from a newer version")
)

// shortError leaves out the middle of a long message, as one that quotes a
// shape of a thousand axes would be.
type shortError struct{ error }

func (e shortError) Unwrap() error { return e.error }

func (e shortError) Error() string {
	const kept = 350 // bytes at each end
	text := e.error.Error()
	if len(text) <= 2*kept {
		return text
	}
	return strings.ToValidUTF8(text[:kept]+" … "+text[len(text)-kept:], "")
}
