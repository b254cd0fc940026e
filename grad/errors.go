package grad

import (
	"errors"

	"github.com/gradfold/gradfold/internal/check"
)

// Match these with [errors.Is]. They come wrapped in a message that names the
// parameter, what was expected and what came.
var (
	// ErrConfig is a setting that makes no sense, a weight, factor or rate that
	// is negative or not finite, or a nil or zero value where a constructor's
	// result is needed.
	ErrConfig = check.ErrConfig

	// ErrShape is a wrong length or shape, or an index out of range.
	ErrShape = check.ErrShape

	// ErrParam is a name or handle that the set does not know, or a parameter
	// that it cannot take.
	ErrParam = check.ErrParam

	// ErrNonFinite is a NaN or an infinity in a gradient, or a gradient so large
	// that scaling it, or squaring it for a rule that does, would make one.
	//
	// A bare Step may still overflow a weight from a finite gradient, as
	// PyTorch's does, because checking would cost a pass over the weights. It is
	// the train.Trainer that notices: before it saves or returns, it fails with
	// this error if a trained weight or the optimizer's state is not finite.
	ErrNonFinite = check.ErrNonFinite

	// ErrEmpty is a window with no weight in it.
	ErrEmpty = errors.New("nothing accumulated")

	// ErrExpired is the result of [Accumulator.Take], used after the next Add or Reset.
	ErrExpired = check.ErrExpired

	// ErrEncoding is bytes that [Gradients.UnmarshalBinary] cannot read:
	// damaged, foreign, of the other element type or from a later release.
	ErrEncoding = check.ErrEncoding
)
