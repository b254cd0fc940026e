package hf

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
)

// body is a family's transformer, without a head.
type body[A grad.Float] interface {
	// Embed gives the first block's input.
	Embed(t *nn.Tape[A], in *tokens) nn.Value[A]

	// Block runs block i on x, which has a row for each token, and gives the rows that out selects.
	Block(i int, x nn.Value[A], in *tokens, out *queries) nn.Value[A]

	// Finish makes the last hidden state of the last block's result.
	Finish(x nn.Value[A]) nn.Value[A]
}

// run returns the rows of the last hidden state that in asks for.
func (m *Model[A]) run(t *nn.Tape[A], b body[A], in *tokens) nn.Value[A] {
	all, last := in.all(), m.config.Layers-1
	block := func(i int, x nn.Value[A]) nn.Value[A] {
		if i == last {
			return b.Block(i, x, in, &in.out)
		}
		return b.Block(i, x, in, &all)
	}

	if !t.Training() {
		// Recompute frees all but its result. With the earlier blocks inside it, a block's input is freed too.
		var upTo func(i int) nn.Value[A]
		upTo = func(i int) nn.Value[A] {
			if i < 0 {
				return b.Embed(t, in)
			}
			return t.Recompute(func() nn.Value[A] { return block(i, upTo(i-1)) })
		}
		return b.Finish(upTo(last))
	}

	x := b.Embed(t, in)
	for i := range last + 1 {
		input := x
		if m.recompute {
			x = t.Recompute(func() nn.Value[A] { return block(i, input) })
		} else {
			x = block(i, input)
		}
	}
	return b.Finish(x)
}
