package opt

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
)

// Snapshot is a worker's private copy of the weights. The zero value is ready
// for [Delayed.Pull], and later Pulls reuse its slices unless a parameter has
// grown. It is for one goroutine.
type Snapshot[A grad.Float] struct {
	_       [0]func()
	owner   *Delayed[A]
	params  *store.Params[A]
	applied int   // how many updates the owner had applied at the Pull
	loads   int64 // how many checkpoints it had loaded
}

// Params returns the copy, or nil before the first Pull. Handles and gradients
// of the optimizer's set fit it.
func (s *Snapshot[A]) Params() *grad.Params[A] {
	if s == nil {
		return nil
	}
	return (*grad.Params[A])(s.params)
}

func (s *Snapshot[A]) fill(owner *Delayed[A]) error {
	if s.owner != owner {
		s.owner, s.params = owner, owner.params.Clone()
		s.params.Seal()
		return nil
	}
	if err := s.grow(); err != nil {
		return err
	}
	copies := s.params.Bindings()
	for i, b := range owner.params.All() {
		mem.Copy(copies[i].Data, b.Data)
	}
	return nil
}

// grow adds the rows that the owner has gained since the Pull, as they are now.
func (s *Snapshot[A]) grow() error {
	copies := s.params.Bindings()
	for i, b := range s.owner.params.All() {
		if old := copies[i].Data; len(old) < b.Size {
			data := mem.Grown(old, b.Size)
			mem.Copy(data[len(old):], b.Data[len(old):])
			if err := s.params.Rebind(b.Name(), data); err != nil {
				return err
			}
		}
	}
	return nil
}
