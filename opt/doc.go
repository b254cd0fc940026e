// Package opt applies gradients to parameters.
//
// The update rules are [SGD], [Adam] (also AdamW and AMSGrad), [NAdam], [RAdam],
// [Adamax], [Adagrad], [Adadelta], [RMSprop], [Adafactor] and [Muon], with the
// arithmetic and the defaults of their namesakes in torch.optim, and [Lion], [LAMB],
// [FTRL] and [ScheduleFree]. Each takes dense and sparse gradients, has a SetConfig
// that changes its settings between steps, and gives the same bits on every machine.
//
// The learning rate is an argument of [Optimizer.Step], so a [Schedule] is only
// a function of the step number.
//
// A wrapper takes any [Optimizer], yours too, and is one:
//
//   - [Groups], [Join] and [ScaleLR] give groups of parameters their own settings.
//   - [Sparse] passes on only the blocks of a dense gradient that matter.
//   - [Delayed] applies gradients that were computed on older weights.
//   - [EMA] keeps an average of the weights, to evaluate with.
//
// In a config zero means zero or off unless the field says otherwise, so start from
// a function such as [DefaultAdamW]. Only Delayed is safe for concurrent use.
package opt
