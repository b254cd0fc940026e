package opt

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/rule"
)

// Averager is an optimizer whose weights for evaluation differ from those for
// training. If weights are loaded without the optimizer, their average starts anew from them.
type Averager interface {
	// WithAverage calls f while the parameters hold the weights for evaluation,
	// and returns its error. Afterwards the training weights are back, bit for bit.
	WithAverage(f func() error) error
}

// AveragerOf returns o if it is an [Averager], and otherwise one that stands for the
// outermost Averagers inside this package's wrappers. Under a [Join] that covers all
// parts that have one. Through a [Delayed] it holds off updates, Pulls and other
// goroutines' checkpoints.
//
// It is false if there is none. It cannot see into a wrapper of your own, which
// should have a WithAverage method that passes the call on.
func AveragerOf[A grad.Float](o Optimizer[A]) (Averager, bool) {
	if check.Nil(o) {
		return nil, false
	}
	if a, ok := o.(Averager); ok {
		return a, true
	}
	var found rule.Averagers
	for _, inner := range wrapped(o) {
		if a, ok := AveragerOf(inner); ok {
			found = append(found, a)
		}
	}
	if len(found) == 0 {
		return nil, false
	}
	if d, ok := o.(*Delayed[A]); ok {
		found = append(rule.Averagers{d.runner()}, found...)
	}
	return &found, true
}
