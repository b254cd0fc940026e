// Package gradfold is the part of training that comes after the backward pass.
// It is fast, and gives the same bits on every machine. This package is only
// the map; import the ones below.
//
//   - [github.com/gradfold/gradfold/grad] holds parameters, and accumulates and
//     clips gradients, dense and sparse. Start here.
//   - [github.com/gradfold/gradfold/opt] has the optimizers and schedules, and
//     wrappers for sparse and delayed gradients.
//   - [github.com/gradfold/gradfold/train] runs epochs on one or many devices.
//   - [github.com/gradfold/gradfold/checkpoint] saves and loads whatever
//     [github.com/gradfold/gradfold/state] describes.
//   - [github.com/gradfold/gradfold/mpi] joins several machines.
//   - [github.com/gradfold/gradfold/adapt/gonum] takes gonum's matrices. The
//     module github.com/gradfold/gradfold/adapt/gorgonia is a Gorgonia solver.
package gradfold
