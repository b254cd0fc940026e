package grad

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/store"
)

// Batch is one micro-batch for [Accumulator.AddAll]: the arguments of one Add.
type Batch[A Float] struct {
	_      [0]func()
	Weight float64
	Grads  []Grad[A]
}

// AddAll gives the bits of one Add for each micro-batch in order, but reads and
// writes the sums once. Use it when several are at hand and the tensors are
// large. It adds all of them or none, under [SkipBatch] too.
func (a *Accumulator[A]) AddAll(batches ...Batch[A]) error {
	if len(batches) == 1 {
		return a.Add(batches[0].Weight, batches[0].Grads...)
	}
	goal, err := a.goal()
	if err != nil || len(batches) == 0 {
		return err
	}
	next := a.window
	err = a.sum.Add(a.options(true), func(p *store.Plan[A]) error {
		for i := range batches {
			err := begin(p, &next, batches[i].Weight, &a.cfg, goal)
			if err == nil {
				err = p.Append(rawGrads(batches[i].Grads))
			}
			if err != nil {
				return fmt.Errorf("micro-batch %d: %w", i, err)
			}
		}
		return nil
	})
	if err == nil {
		a.commit(&next)
	}
	return err
}
