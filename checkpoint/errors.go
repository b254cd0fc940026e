package checkpoint

import (
	"errors"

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
