// Package gradfold is a library for training on CPUs. It is fast, and gives the
// same bits on every machine. This package is only the map; import the ones below.
//
//   - [github.com/gradfold/gradfold/hf] fine-tunes and runs Hugging Face's models.
//   - [github.com/gradfold/gradfold/nn] has layers, and derives a model's
//     gradients from its forward pass.
//   - [github.com/gradfold/gradfold/grad] holds parameters, and accumulates and
//     clips gradients: dense, sparse and matrix products. With opt and matrix
//     it is the core, which is usable alone.
//   - [github.com/gradfold/gradfold/matrix] multiplies matrices, for
//     passes that you write by hand.
//   - [github.com/gradfold/gradfold/opt] has the optimizers, schedules and
//     averages, and wrappers for sparse and delayed gradients.
//   - [github.com/gradfold/gradfold/train] runs the loop on one or many devices,
//     and [github.com/gradfold/gradfold/train/tensorboard] logs its curves.
//   - [github.com/gradfold/gradfold/checkpoint] saves and loads whatever
//     [github.com/gradfold/gradfold/state] describes, and trades weights with PyTorch.
//   - [github.com/gradfold/gradfold/mpi] joins several machines.
//   - [github.com/gradfold/gradfold/adapt/gonum] takes gonum's matrices and
//     speeds up its products. The module
//     github.com/gradfold/gradfold/adapt/gorgonia is a Gorgonia solver.
package gradfold
