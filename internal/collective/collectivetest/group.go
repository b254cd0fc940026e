// Package collectivetest runs a job of several processes as goroutines.
package collectivetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

// ErrBroken is what Exchange returns once any member's has failed.
var ErrBroken = errors.New("collectivetest: the job is broken")

// Member is one process's end of an in-memory job, a grad.Collective.
type Member struct {
	job  *job
	rank int
	done chan error

	sent, exchanges, failAt atomic.Int64

	// These are guarded by job.mu.
	waiting    bool
	send, recv [][]byte
}

type job struct {
	mu      sync.Mutex
	members []*Member
	broken  error
}

// Group returns the n members of a new job, by rank. Each is for one goroutine.
func Group(n int) []*Member {
	j := &job{}
	for rank := range n {
		j.members = append(j.members, &Member{job: j, rank: rank, done: make(chan error, 1)})
	}
	return append([]*Member(nil), j.members...)
}

// Run calls f for every member at once, and returns the results by rank.
func Run(members []*Member, f func(*Member) error) []error {
	errs := make([]error, len(members))
	var wg sync.WaitGroup
	for i, m := range members {
		wg.Go(func() { errs[i] = f(m) })
	}
	wg.Wait()
	return errs
}

// Rank is the member's place in its group.
func (m *Member) Rank() int { return m.rank }

// Size is the number of members.
func (m *Member) Size() int { return len(m.job.members) }

// BytesSent counts what this member has delivered to the others.
func (m *Member) BytesSent() int64 { return m.sent.Load() }

// Exchanges counts this member's calls of Exchange.
func (m *Member) Exchanges() int { return int(m.exchanges.Load()) }

// FailAfter lets n more of this member's exchanges pass, and breaks the job in the next.
func (m *Member) FailAfter(n int) { m.failAt.Store(m.exchanges.Load() + int64(n) + 1) }

// Exchange waits for every member to call it. Lengths that disagree, or a
// context that ends, break the job for all.
func (m *Member) Exchange(ctx context.Context, send, recv [][]byte) error {
	if err := m.arrive(ctx, send, recv); err != nil {
		return err
	}
	select {
	case err := <-m.done:
		return err
	case <-ctx.Done():
	}
	m.job.mu.Lock()
	defer m.job.mu.Unlock()
	if !m.waiting {
		return <-m.done
	}
	m.job.fail(m, ctx.Err())
	<-m.done
	return ctx.Err()
}

func (m *Member) arrive(ctx context.Context, send, recv [][]byte) error {
	j := m.job
	j.mu.Lock()
	defer j.mu.Unlock()
	number := m.exchanges.Add(1)
	switch {
	case j.broken != nil:
		return j.broken
	case ctx.Err() != nil:
		j.fail(m, ctx.Err())
		return ctx.Err()
	case number == m.failAt.Load():
		j.fail(m, errors.New("failed on request"))
		return j.broken
	case len(send) != m.Size() || len(recv) != m.Size():
		j.fail(m, fmt.Errorf("%d and %d entries, expected %d", len(send), len(recv), m.Size()))
		return j.broken
	}
	m.waiting, m.send, m.recv = true, send, recv
	for _, other := range j.members {
		if !other.waiting {
			return nil
		}
	}
	j.deliver()
	return nil
}

// deliver is run by the last to arrive, while the others still lend their slices.
func (j *job) deliver() {
	for _, from := range j.members {
		for _, to := range j.members {
			if from == to {
				continue
			}
			src, dst := from.send[to.rank], to.recv[from.rank]
			if len(src) != len(dst) {
				j.fail(from, fmt.Errorf("sent %d bytes to rank %d, which expected %d", len(src), to.rank, len(dst)))
				return
			}
			from.sent.Add(int64(copy(dst, src)))
		}
	}
	j.release()
}

func (j *job) fail(m *Member, cause error) {
	// The cause is quoted, not wrapped: one process cannot see another's context.
	j.broken = fmt.Errorf("%w: rank %d: %s", ErrBroken, m.rank, cause.Error())
	j.release()
}

func (j *job) release() {
	for _, m := range j.members {
		if m.waiting {
			m.waiting, m.send, m.recv = false, nil, nil
			m.done <- j.broken
		}
	}
}
