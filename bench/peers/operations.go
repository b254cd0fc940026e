package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/nn"
)

// operation is a function of package nn, and the name of PyTorch's.
type operation struct {
	name, title string
	apply       func(x nn.Value[float32], norm *nn.LayerNorm[float32]) nn.Value[float32]
}

// operationRows time the forward and backward passes of one operation. Both sides
// multiply the output by a constant matrix, as that is how a tape gets a gradient to start from.
func operationRows(s sizes) (all []row) {
	rows, cols := 1152/s.shrink, 1536/s.shrink
	for _, op := range []operation{
		{"gelu", "GELU", func(x nn.Value[float32], _ *nn.LayerNorm[float32]) nn.Value[float32] { return nn.GELU(x) }},
		{"softmax", "softmax", func(x nn.Value[float32], _ *nn.LayerNorm[float32]) nn.Value[float32] { return nn.Softmax(x) }},
		{"layer_norm", "layer norm", func(x nn.Value[float32], norm *nn.LayerNorm[float32]) nn.Value[float32] { return norm.Forward(x) }},
	} {
		all = append(all, row{
			work: "operation", subject: op.name, title: fmt.Sprintf("%s and its gradient, %d × %d", op.title, rows, cols), threads: 1,
			entrants: func(r row, l *lab) ([]entrant, error) { return op.entrants(r, l, rows, cols) },
		})
	}
	return all
}

func (op operation) entrants(r row, l *lab, rows, cols int) ([]entrant, error) {
	rng := rand.New(rand.NewPCG(1, 3))
	x, dy := mem.Aligned[float32](rows*cols), mem.Aligned[float32](rows*cols)
	for i := range x {
		x[i], dy[i] = float32(rng.NormFloat64()), float32(rng.NormFloat64())
	}
	var ps grad.Params[float32]
	b := nn.NewBuilder(&ps, 1)
	norm := b.LayerNorm("norm", cols, 1e-5)
	if err := b.Err(); err != nil {
		return nil, err
	}
	t, g := nn.NewTape(&ps), grad.NewGradients(&ps)
	var input nn.Value[float32]
	call := func() error {
		t.Reset(0)
		input = t.Variable(x, rows, cols)
		grads, err := t.BackwardAndFree(nn.Loss[float32]{Terms: nn.Mul(op.apply(input, norm), t.Input(dy, rows, cols)), Weight: 1})
		if err != nil || len(grads) == 0 {
			return err
		}
		return g.Set(grads...) // computes the sums that the tape has only described
	}
	if err := call(); err != nil {
		return nil, err
	}

	shape := [][]int{{rows, cols}}
	c, err := l.torch(inputs{Threads: r.threads, Groups: []group{groupOf("x", shape, x), groupOf("dy", shape, dy)}})
	if err != nil {
		return nil, err
	}
	theirs := c.entrant("PyTorch", pytorchTeam, "torch_operations.Operation:"+op.name)
	outcome, err := theirs.outcome()
	if err != nil {
		return nil, err
	}
	theirs.outcome = nil
	return []entrant{ourEntrant(r, call), theirs}, checkEnd(input.Grad(), outcome.Sum[0])
}
