//go:build mpi

package mpi

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"
)

// maxMessage keeps a message's size within a C int. Tests lower it.
var maxMessage = 1 << 30

const (
	// A wait keeps its core for spinFor, since a yield can cost a whole time
	// slice. It then yields, and after yieldFor it naps until a late peer comes.
	spinFor  = 200 * time.Microsecond
	yieldFor = 2 * time.Millisecond

	// settleFor is how long a failed exchange works on the messages that it has begun.
	settleFor = time.Second
)

// In one exchange each process sends each other one some tagMore messages and
// then one tagLast, even if that is empty. Close sends one tagClose instead. So
// a process that is out of step with another finds out, rather than hanging.
type tag int

const (
	tagMore tag = iota
	tagLast
	tagClose
)

// link is an exchange with one peer.
type link struct {
	peer    int
	last    tag
	out, in stream
	heard   bool // the peer has arrived at this exchange
}

// stream is one direction of a link, with one message on its way at a time.
type stream struct {
	request
	rest    []byte // what no message has covered yet
	covered bool   // the last message has begun
}

func (s *stream) done() bool { return s.covered && !s.active }

// due lets the current message advance, and says whether the next may begin.
func (s *stream) due() (bool, error) {
	err := s.poll()
	return err == nil && !s.active && !s.covered, err
}

func (s *stream) next(last tag) ([]byte, tag) {
	if len(s.rest) > maxMessage {
		message := s.rest[:maxMessage]
		s.rest = s.rest[maxMessage:]
		return message, tagMore
	}
	message := s.rest
	s.rest, s.covered = nil, true
	return message, last
}

func (l *link) open(pinner *runtime.Pinner, send, recv []byte, last tag) {
	for _, data := range [...][]byte{send, recv} {
		if len(data) > 0 {
			pinner.Pin(&data[0])
		}
	}
	*l = link{peer: l.peer, last: last, out: stream{rest: send}, in: stream{rest: recv}}
}

func (l *link) advanceSend() error {
	if due, err := l.out.due(); !due {
		return err
	}
	message, t := l.out.next(l.last)
	return l.out.send(message, l.peer, t)
}

// advanceReceive looks at a message before it accepts it, so that one which is
// too long is never given a buffer.
func (l *link) advanceReceive() error {
	if due, err := l.in.due(); !due {
		return err
	}
	got, size, found, err := probe(l.peer)
	if !found || err != nil {
		return err
	}
	l.heard = true
	message, want := l.in.next(l.last)
	switch {
	case got == want && size == len(message):
		return l.in.receive(message, l.peer, got)
	case got == tagClose:
		return errors.New("it has called Close")
	case want == tagClose:
		return errors.New("it is still exchanging")
	case got == tagMore || want == tagMore:
		return fmt.Errorf("it sent another length than expected, one of them over %d bytes", maxMessage)
	}
	return fmt.Errorf("it sent %d bytes, expected %d", size, len(message))
}

// transfer runs the open links to their end. A failure ends the Comm and leaves
// the slices pinned for good, since MPI may still hold them.
func (c *Comm) transfer(ctx context.Context) error {
	if err := c.drive(ctx); err != nil {
		c.settle()
		c.ended = fmt.Errorf("mpi: the job is broken: %w", err)
		return c.ended
	}
	c.pinner.Unpin()
	return nil
}

// drive polls, because a blocking call could not be ended by ctx or Abort.
func (c *Comm) drive(ctx context.Context) error {
	for began := time.Now(); ; {
		if err := ctx.Err(); err != nil {
			return err
		}
		// All sends come first, so that every peer hears from a process that then fails.
		for _, advance := range [...]func(*link) error{(*link).advanceSend, (*link).advanceReceive} {
			for i := range c.links {
				if err := advance(&c.links[i]); err != nil {
					return fmt.Errorf("rank %d with rank %d: %w", c.rank, c.links[i].peer, err)
				}
			}
		}
		done, moving := true, false
		for i := range c.links {
			if l := &c.links[i]; !l.out.done() || !l.in.done() {
				done, moving = false, moving || l.heard
			}
		}
		if done {
			return nil
		}
		switch waited := time.Since(began); {
		case waited < spinFor:
		case waited < yieldFor || moving:
			// Bytes move only while MPI is being called.
			yield()
		default:
			nap()
		}
	}
}

// settle serves the peers that have arrived a little longer. Receives finish,
// so that they do not write to the caller's memory later, and sends get far
// enough for a peer that is out of step to notice.
func (c *Comm) settle() {
	began := time.Now()
	for i := range c.links {
		l := &c.links[i]
		for ; l.heard && (l.in.active || l.out.active) && time.Since(began) < settleFor; yield() {
			_, _ = l.in.poll(), l.out.poll() // The job has failed already, and an error ends a request.
		}
	}
}
