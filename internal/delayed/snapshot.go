package delayed

import (
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/params"
)

// Snapshot is opt.Snapshot without the element type.
type Snapshot struct {
	Params  *params.Params // nil before the first Pull
	owner   Optimizer
	applied int   // how many updates the owner had applied at the Pull
	loads   int64 // how many checkpoints it had loaded
}

func (d *optimizer[A]) Pull(s *Snapshot) error {
	return d.reading(func() error { return d.pull(s) })
}

func (d *optimizer[A]) pull(s *Snapshot) error {
	s.applied, s.loads = d.stats.Applied, d.loads+d.params.Loads()
	if s.owner != d {
		s.owner, s.Params = d, d.params.Clone()
		s.Params.Seal()
		return nil
	}
	if err := grow[A](s.Params, d.params); err != nil {
		return err
	}
	copies := s.Params.Bindings()
	for i, b := range d.params.All() {
		mem.Copy(params.Data[A](&copies[i]), params.Data[A](b))
	}
	return nil
}

// grow adds to a snapshot the rows that the weights have gained since the Pull, as they are now.
func grow[A kernels.Float](snapshot, weights *params.Params) error {
	copies := snapshot.Bindings()
	for i, b := range weights.All() {
		if old := params.Data[A](&copies[i]); len(old) < b.Size {
			data := mem.Grown(old, b.Size)
			mem.Copy(data[len(old):], params.Data[A](b)[len(old):])
			if err := snapshot.Rebind(b.Name(), mem.Erase(data)); err != nil {
				return err
			}
		}
	}
	return nil
}
