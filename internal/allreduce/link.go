package allreduce

import (
	"context"
	"unsafe"

	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/internal/kernels"
)

// link is a transport with the slices that its Exchange takes.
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

func (l *link) exchange(ctx context.Context) error { return l.Exchange(ctx, l.send, l.recv) }

// gather sends part(Rank()) to all, and fills part(r) from each other rank r.
func (l *link) gather(ctx context.Context, part func(rank int) []byte) error {
	for r := range l.send {
		l.send[r], l.recv[r] = part(l.Rank()), part(r)
	}
	l.send[l.Rank()], l.recv[l.Rank()] = nil, nil
	return l.exchange(ctx)
}

// bytesOf views values in the machine's byte order, which headers show to be shared.
func bytesOf[T kernels.Float | header](values []T) []byte {
	first := unsafe.SliceData(values)
	return unsafe.Slice((*byte)(unsafe.Pointer(first)), len(values)*int(unsafe.Sizeof(*first)))
}

// resize returns n elements of no particular value, in s's memory if they fit.
func resize[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n, max(n, cap(s)+cap(s)/4))
	}
	return s[:n]
}
