package opt

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/store"
)

// maxMoments is the most arrays of state that a rule keeps for a parameter.
const maxMoments = 3

// rule is all that an engine needs to know of an update rule.
type rule[A grad.Float] struct {
	name   string // in checkpoints
	kernel kernels.Kernel

	// moments names the kernel's operands after the gradient and the weights, as
	// PyTorch does. An empty name is one that the options leave unused.
	moments [maxMoments]string
	initial A

	squares bool      // whether it squares the gradient
	rowWise bool      // whether it keeps one moment for each row
	betas   []float64 // whose powers it needs

	// constants fills in the kernel's options and constants for a step.
	constants func(op *kernels.Op[A], c clock, lr float64)
}

// clock is how far one parameter has come, counting the step being taken.
type clock struct {
	step int

	// powers is βᵗ as a running product, which rounds alike on every machine.
	powers [2]float64
}

func (c *clock) advance(betas []float64) {
	c.step++
	for i, b := range betas {
		if c.powers[i] *= b; c.powers[i] < 0x1p-100 { // long past mattering, and short of subnormal
			c.powers[i] = 0
		}
	}
}

// perRow reports whether a parameter's moments are one for each row. Where a
// row is one element, that is the ordinary rule.
func (r *rule[A]) perRow(b *store.Binding[A]) bool { return r.rowWise && b.Row() > 1 }

func (r *rule[A]) momentLen(b *store.Binding[A]) int {
	if r.perRow(b) {
		return b.Rows()
	}
	return b.Size
}

// nameIf names a moment that only an option needs.
func nameIf(needed bool, name string) string {
	if needed {
		return name
	}
	return ""
}
