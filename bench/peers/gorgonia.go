package main

import (
	"runtime"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
)

// valueGrad gives the solver a parameter with no graph behind it.
type valueGrad struct{ value, grad *tensor.Dense }

func (v valueGrad) Value() gorgonia.Value         { return v.value }
func (v valueGrad) Grad() (gorgonia.Value, error) { return v.grad, nil }

// gorgoniaStep returns AdamSolver's step. The solver has no decoupled decay and
// overwrites its gradient, so both are seen to off the clock.
func gorgoniaStep(set workload.Set, gradient [][]float32) entrant {
	weights, scratch := workload.Weights[float32](set), workload.Zeros[float32](set)
	model := make([]gorgonia.ValueGrad, len(weights))
	for i, shape := range set.Shapes {
		model[i] = valueGrad{
			value: tensor.New(tensor.WithShape(shape...), tensor.WithBacking(weights[i])),
			grad:  tensor.New(tensor.WithShape(shape...), tensor.WithBacking(scratch[i])),
		}
	}
	solver := gorgonia.NewAdamSolver(
		gorgonia.WithLearnRate(workload.LearningRate), gorgonia.WithEps(workload.Eps),
		gorgonia.WithBeta1(workload.Beta1), gorgonia.WithBeta2(workload.Beta2))
	work := rounds.Work{
		Call: func() error { return solver.Step(model) },
		Prepare: func() error {
			for i, w := range weights {
				copy(scratch[i], gradient[i])
				for j := range w {
					w[j] *= 1 - workload.LearningRate*workload.WeightDecay
				}
			}
			return nil
		},
		// Its garbage must not be collected during another side's turn.
		Enter: func() func() { return runtime.GC },
	}
	return entrant{name: "Gorgonia AdamSolver", team: gorgoniaTeam, side: work, outcome: always(workload.Outcome{Weights: weights})}
}
