package grad

import "github.com/gradfold/gradfold/internal/store"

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
	weight := func(i int) float64 { return batches[i].Weight }
	return a.get().add(len(batches), weight, func(p store.Plan, i int) error { return p.Append(rawGrads(batches[i].Grads)) })
}
