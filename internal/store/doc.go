// Package store is the storage that packages grad and opt share: a set of
// parameters, the buffer in which gradients add up, and a step's gradient.
//
// Gradients take this way through it:
//
//   - A [RawGrad] wraps the caller's slices, unchecked (rawgrad.go).
//   - [Sum.Add] has its caller fill a [Plan], which checks each one and changes
//     nothing (plan.go), and then carries the plan out, which cannot fail (add.go).
//     Dense gradients share a pass (direct.go for one micro-batch, fused.go for
//     several), and the others are added in turn (product.go, mixed.go).
//   - [Sum.Entries] describes the sums, and a [Gradients] adopts them with their
//     norm and a pending scale (gradients.go, norm.go).
//
// grad.Params and grad.Gradients are defined as [Params] and [Gradients], whose
// fields are all unexported. A pointer conversion therefore gives this
// package's methods to gradfold's own packages, and users see none of them.
package store

import "github.com/gradfold/gradfold/internal/kernels"

// Float is an element type.
type Float = kernels.Float
