package modeltest

import (
	"github.com/gradfold/gradfold/checkpoint"
)

// resume loads a checkpoint into new objects. The model goes on as if nothing had happened.
func (s *scenario[A]) resume() {
	s.reload(func() {
		s.build()
		for p := range s.params.All() {
			clear(p.Data())
		}
	})
}

// rollBack loads a checkpoint into the same objects, after they have moved on.
func (s *scenario[A]) rollBack() {
	s.reload(func() {
		grads, _ := s.drawBatch()
		s.ok(s.accumulator.Add(1, grads...))
		g, _ := s.set()
		s.ok(s.optimizer.Step(g, 0.1))
	})
}

func (s *scenario[A]) reload(meanwhile func()) {
	s.loads++
	if s.uninterrupted {
		return
	}
	s.ok(checkpoint.Save(s.path(), s.parts()...))
	saved := s.dump()
	meanwhile()
	s.ok(checkpoint.Load(s.path(), s.parts()...))
	s.requireState(saved)
}
