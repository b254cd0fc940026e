// Package opt applies gradients to parameters.
//
// The update rules are [SGD], [Adam] (also AdamW and AMSGrad), [Adagrad],
// [RMSprop] and [Lion]. The first four have the arithmetic and the defaults of
// their namesakes in torch.optim. Each makes one pass over memory, takes dense
// and sparse gradients alike, and gives the same bits on every machine.
//
// The learning rate is an argument of [Optimizer.Step], so a [Schedule] is only
// a function of the step number.
//
// A wrapper takes any [Optimizer], yours too, and is one:
//
//   - [Join] and [ScaleLR] give groups of parameters their own settings.
//   - [Sparse] passes on only the blocks of a dense gradient that matter.
//   - [Delayed] applies gradients that were computed on older weights.
//
// In a config zero means zero or off, never a hidden default, so start from a
// function such as [DefaultAdamW]. Only Delayed is safe for concurrent use.
package opt
