// Package gorgonia is a Gorgonia solver that runs any gradfold optimizer, with
// gradient accumulation and clipping by the global norm. It is a module of its
// own, so that only its users download Gorgonia.
//
// Import it under another name, and change the line that makes the solver:
//
//	import fold "github.com/gradfold/gradfold/adapt/gorgonia"
//
//	solver := fold.NewSolver(opt.NewAdamW[float32], opt.DefaultAdamW(), opt.Constant(1e-3), grad.Config{Steps: 4, MaxNorm: 1})
//
// The training loop stays as it is. Each [Solver.Step] is now one micro-batch,
// and here every fourth one updates the nodes' values, in place.
package gorgonia
