// Package store is the storage that packages grad and opt share: a set of
// parameters, the buffer in which gradients add up, and a step's gradient.
//
// grad.Params and grad.Gradients are defined as [Params] and [Gradients], whose
// fields are all unexported. A pointer conversion therefore gives this
// package's methods to gradfold's own packages, and users see none of them.
package store

import "github.com/gradfold/gradfold/internal/kernels"

// Float is an element type.
type Float = kernels.Float
