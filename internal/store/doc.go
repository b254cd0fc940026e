// Package store is the storage that packages grad and opt share: the buffer in
// which gradients add up, and a step's gradient.
//
// Gradients take this way through it:
//
//   - A [RawGrad] wraps the caller's slices, unchecked (rawgrad.go).
//   - [Add] has its caller fill a [Plan], which checks each one and changes
//     nothing (plan.go), and then carries the plan out, which cannot fail (add.go).
//     Dense gradients share a pass (direct.go for one micro-batch, fused.go for
//     several), and the others are added in turn (product.go, mixed.go).
//   - An [AnyGradients] takes the sums, with their norm and a pending scale
//     (gradients.go, norm.go).
//
// Go compiles a generic type again in each package that names it. So the large ones
// are unexported, and stand behind interfaces that are not generic. A call whose
// arguments must not escape to the heap is a function that asserts the type instead.
package store

import "github.com/gradfold/gradfold/internal/kernels"

// Float is an element type.
type Float = kernels.Float
