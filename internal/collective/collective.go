// Package collective builds the exchanges that a job of several processes
// needs from the one that a transport provides.
package collective

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
)

// Transport has the methods of grad.Collective, where they are described.
type Transport interface {
	Rank() int
	Size() int
	Exchange(ctx context.Context, send, recv [][]byte) error
}

// maxSize is beyond any job in which every process talks to every other.
const maxSize = 1 << 20

// Check reports a transport that is nil or has no place in a job.
func Check(t Transport) error {
	if check.Nil(t) {
		return errors.New("the Collective is nil")
	}
	if rank, size := t.Rank(), t.Size(); rank < 0 || rank >= size || size > maxSize {
		return fmt.Errorf("the Collective is rank %d of %d, expected 0 <= rank < size <= %d", rank, size, maxSize)
	}
	return nil
}

// AllGather returns every process's bytes, by rank. Their sizes may differ, up
// to 2 GiB each. The caller's own entry is mine itself.
func AllGather(ctx context.Context, t Transport, mine []byte) ([][]byte, error) {
	if err := Check(t); err != nil {
		return nil, err
	}
	all := make([][]byte, t.Size())
	for r := range all {
		all[r] = make([]byte, 8)
	}
	size := binary.LittleEndian.AppendUint64(all[t.Rank()][:0], uint64(len(mine)))
	if err := t.Exchange(ctx, toAll(t, size), all); err != nil {
		return nil, err
	}
	// Every process sees every size, so all of them refuse together.
	for r := range all {
		if n := binary.LittleEndian.Uint64(all[r]); n > math.MaxInt32 {
			return nil, fmt.Errorf("rank %d announced %d bytes, over the limit of 2 GiB: are the processes making the same calls?", r, n)
		}
	}
	all[t.Rank()] = mine
	for r := range all {
		if r != t.Rank() {
			all[r] = make([]byte, binary.LittleEndian.Uint64(all[r]))
		}
	}
	if err := t.Exchange(ctx, toAll(t, mine), all); err != nil {
		return nil, err
	}
	return all, nil
}

// Broadcast overwrites every process's data with root's. All have the same length.
func Broadcast(ctx context.Context, t Transport, root int, data []byte) error {
	if err := Check(t); err != nil {
		return err
	}
	if root < 0 || root >= t.Size() {
		return fmt.Errorf("cannot broadcast from rank %d of %d", root, t.Size())
	}
	recv := make([][]byte, t.Size())
	if t.Rank() == root {
		return t.Exchange(ctx, toAll(t, data), recv)
	}
	recv[root] = data
	return t.Exchange(ctx, toAll(t, nil), recv)
}

func toAll(t Transport, data []byte) [][]byte { return slices.Repeat([][]byte{data}, t.Size()) }
