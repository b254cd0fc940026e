package allreduce

import (
	"context"
	"slices"

	"github.com/gradfold/gradfold/internal/collective"
)

// link is a transport with the slices that its Exchange takes. Values travel in the
// machine's byte order, which headers show to be shared.
type link struct {
	collective.Transport
	send, recv [][]byte
}

func (l *link) open(t collective.Transport) {
	l.Transport, l.send, l.recv = t, resize(l.send, t.Size()), resize(l.recv, t.Size())
}

// close lets go of the transport and of the sums' memory.
func (l *link) close() {
	clear(l.send)
	clear(l.recv)
	l.Transport = nil
}

// gather sends part(Rank()) to all, and fills part(r) from each other rank r.
func (l *link) gather(ctx context.Context, part func(rank int) []byte) error {
	for r := range l.send {
		l.send[r], l.recv[r] = part(l.Rank()), part(r)
	}
	l.send[l.Rank()], l.recv[l.Rank()] = nil, nil
	return l.Exchange(ctx, l.send, l.recv)
}

// resize returns n elements of no particular value, in s's memory if they fit.
func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
