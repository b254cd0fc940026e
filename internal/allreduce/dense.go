package allreduce

import (
	"context"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
)

const (
	// In a round a process sums one slice of this many bytes, so that what it
	// sent is still in cache when the sums come back to the same place.
	sliceBytes = 256 << 10
	// A job of very many processes uses smaller slices, to keep a round within this.
	roundBytes = 32 << 20
	// A tensor is packed with others if its slices would be this many times smaller than a full one.
	packBelow = 8
)

// summer adds up dense tensors across a job. A round covers consecutive elements,
// cut into one slice for each process, which receives that slice from all the
// others, sums it, and sends the sum back. So a process sends 2(n-1)/n of the
// data, and each sum is made once, which is why all get the same bits.
type summer[A kernels.Float] struct {
	link    *link
	factors []A // by rank
	slice   int // elements
	inbox   []A // a slice for each rank
	packed  []A
	origins [][]A // where packed came from
}

// sum replaces each tensor with Σ factors[r]·(that tensor on rank r), in rank order.
func (s *summer[A]) sum(ctx context.Context, l *link, factors []A, tensors [][]A) error {
	n := l.Size()
	s.link, s.factors = l, factors
	s.slice = max(1, min(sliceBytes, roundBytes/n)/kernels.Size[A]())
	s.packed, s.origins = s.packed[:0], s.origins[:0]
	perRound := n * s.slice
	for _, t := range tensors {
		for len(t) >= max(1, perRound/packBelow) {
			head := t[:min(perRound, len(t))]
			if err := s.round(ctx, head); err != nil {
				return err
			}
			t = t[len(head):]
		}
		if len(s.packed)+len(t) > perRound {
			if err := s.flush(ctx); err != nil {
				return err
			}
		}
		s.packed, s.origins = append(s.packed, t...), append(s.origins, t)
	}
	return s.flush(ctx)
}

func (s *summer[A]) flush(ctx context.Context) error {
	if len(s.packed) > 0 {
		if err := s.round(ctx, s.packed); err != nil {
			return err
		}
	}
	rest := s.packed
	for _, t := range s.origins {
		rest = rest[copy(t, rest):]
	}
	clear(s.origins)
	s.packed, s.origins = s.packed[:0], s.origins[:0]
	return nil
}

func (s *summer[A]) round(ctx context.Context, values []A) error {
	l, n, me := s.link, s.link.Size(), s.link.Rank()
	each := kernels.CeilDiv(len(values), n)
	slice := func(r int) []A { return values[min(r*each, len(values)):min((r+1)*each, len(values))] }
	mine := slice(me)
	s.inbox = mem.Grown(s.inbox[:0], n*len(mine))
	from := func(r int) []A { return s.inbox[r*len(mine):][:len(mine)] }

	for r := range n {
		l.send[r], l.recv[r] = mem.Bytes(slice(r)), mem.Bytes(from(r))
	}
	if err := l.Exchange(ctx, l.send, l.recv); err != nil {
		return err
	}

	// The ranks before this one are summed apart and then added to it, since
	// a+b is b+a. That keeps the order without moving this rank's slice.
	s.scale(mine, me)
	if me > 0 {
		s.scale(from(0), 0)
		for r := 1; r < me; r++ {
			kernels.Add(from(0), from(r), s.factors[r])
		}
		kernels.Add(mine, from(0), 1)
	}
	for r := me + 1; r < n; r++ {
		kernels.Add(mine, from(r), s.factors[r])
	}

	return l.gather(ctx, func(r int) []byte { return mem.Bytes(slice(r)) })
}

func (s *summer[A]) scale(values []A, rank int) {
	if s.factors[rank] != 1 {
		kernels.Copy(values, values, s.factors[rank])
	}
}
