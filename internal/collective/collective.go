// Package collective builds the exchanges that a job of several processes
// needs from the one that a transport provides.
package collective

import "context"

// Transport has the methods of grad.Collective, where they are described.
type Transport interface {
	Rank() int
	Size() int
	Exchange(ctx context.Context, send, recv [][]byte) error
}
