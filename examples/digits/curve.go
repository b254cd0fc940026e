package main

import (
	"github.com/guptarohit/asciigraph"

	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// lossCurve collects each epoch's training loss. It is saved with the
// checkpoints, so a resumed run draws the whole curve.
type lossCurve struct{ losses []float64 }

func (c *lossCurve) observe(e train.Event) error {
	if e.Kind == train.EpochDone {
		c.losses = append(c.losses, e.Summary.Loss)
	}
	return nil
}

func (c *lossCurve) State(r *state.Registry) {
	losses := state.Slice(r, "digits.losses", c.losses)
	r.OnLoad(func() { c.losses = losses })
}

// String draws the curve between blank lines. One epoch makes no curve.
func (c *lossCurve) String() string {
	if len(c.losses) < 2 {
		return ""
	}
	return "\n" + asciigraph.Plot(c.losses,
		asciigraph.Height(8), asciigraph.Width(60), asciigraph.Precision(3), asciigraph.LowerBound(0),
		asciigraph.Caption("training loss by epoch")) + "\n\n"
}
