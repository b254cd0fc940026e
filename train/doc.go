// Package train runs epochs: it loads micro-batches, runs your model on them,
// accumulates the gradients, steps the optimizer, validates and saves.
//
// You write the forward pass of one micro-batch with package nn, or a [Model] with
// a backward pass of its own, and describe the run in a [Config]:
//
//	trainer, err := train.New(train.Config[float32, []Sample]{
//		Forward:      model.Loss,
//		Optimizer:    adam,
//		Schedule:     opt.Constant(1e-3),
//		Accumulation: grad.Config{Steps: 8, MaxNorm: 1},
//		Train:        train.Shuffled(samples, 32, seed),
//		Epochs:       10,
//		Observers:    []train.Observer{train.Progress(os.Stderr)},
//		Checkpoints:  train.Checkpoints{Dir: "checkpoints", Keep: 3},
//	})
//	...
//	summaries, err := trainer.Fit(ctx)
//
// When ctx ends or something fails, [Trainer.Fit] saves, and the same program
// started again goes on to the bits that an unbroken run would have reached.
// Micro-batches run side by side, and give the same bits as one at a time. With
// Config.Collective the same loop spans several processes.
//
// A run on an endless stream sets Config.MaxSteps, and validates by
// Config.ValidEvery. A [Monitor] says which validation is the best.
//
// The loop prints and logs nothing. It emits each [Event] to its Observers, such
// as [Progress], [CSV], package tensorboard's or your own, which can end the run
// with [ErrStop].
package train
