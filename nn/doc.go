// Package nn derives a model's gradients from its forward pass.
//
// A [Builder] adds layers to a set of parameters. Operations such as [ReLU] and
// [CrossEntropy] work on matrices, and a [Tape] records them. [Tape.Backward]
// then gives the gradients, in the forms that a [grad.Accumulator] computes
// straight into its sums. Under a train.Trainer, write only the forward pass, as
// its Config.Forward.
//
// Every [Value] is a matrix with a row for each sample or token. Sequences lie
// one after another, with no padding. Each operation computes what PyTorch's
// function of that name does, and has the same bits on every machine and at any
// number of workers.
//
// No operation panics or returns an error. The tape keeps the first mistake, and
// [Tape.Err] and Backward report it.
package nn

import "github.com/gradfold/gradfold/grad"

// Float is an element type.
type Float = grad.Float
