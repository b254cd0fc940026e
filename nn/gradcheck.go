package nn

import (
	"fmt"
	"math"

	"github.com/gradfold/gradfold/grad"
)

// checkedElements is the most elements of one parameter that CheckGradient moves.
const checkedElements = 256

// CheckGradient compares the gradient that Backward gives for f with finite
// differences, and returns an error for the first element in which they differ
// by more than rounding explains. It tries up to 256 elements of each parameter,
// evenly spread, and puts their values back. It seals ps.
//
// Dropout draws the same masks in every call. Avoid values within 1e-5 of a kink, such as ReLU's.
func CheckGradient(ps *grad.Params[float64], f func(*Tape[float64]) Loss[float64]) error {
	if ps == nil || f == nil {
		return fmt.Errorf("%w: CheckGradient needs parameters and a function", grad.ErrConfig)
	}
	t, borrowed := NewTape(ps), grad.NewGradients(ps)
	grads, err := t.Backward(f(t))
	if err != nil {
		return err
	}
	if err := borrowed.Set(grads...); err != nil {
		return err
	}
	g := borrowed.Clone()
	for p := range ps.All() {
		weights := p.Data()
		derived, ok := g.Values(p.Name())
		if !ok {
			derived = make([]float64, len(weights))
		}
		tried := min(len(weights), checkedElements)
		for k := range tried {
			i := int(int64(k) * int64(len(weights)-1) / int64(max(1, tried-1)))
			slope, noise, err := measureSlope(t, f, &weights[i])
			if err != nil {
				return err
			}
			if tolerance := noise + float64(1e-6*math.Abs(slope)); !(math.Abs(derived[i]-slope) <= tolerance) {
				return fmt.Errorf("the gradient of %q at element %d is %g, but finite differences give %g", p.Name(), i, derived[i], slope)
			}
		}
	}
	return nil
}

// measureSlope returns a central difference in one weight, and a bound on its error.
func measureSlope(t *Tape[float64], f func(*Tape[float64]) Loss[float64], weight *float64) (slope, noise float64, err error) {
	w := *weight
	defer func() { *weight = w }()
	step, size := float64(1e-6*max(1, math.Abs(w))), 0.0
	for _, sign := range [2]float64{1, -1} {
		*weight = w + float64(sign*step)
		t.Reset(0)
		loss := f(t)
		if err := t.Check(loss); err != nil {
			return 0, 0, err
		}
		for _, term := range loss.Terms.Data() {
			slope, size = slope+float64(sign*term), size+math.Abs(term)
		}
	}
	return slope / (2 * step), 1e-8 + 2e-15*size/step, nil
}
