//go:build mpi

package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
)

// messageSize is the most bytes in one message of a job of n processes. It keeps
// the buffers of one direction within 32 MiB, up to 8,192 processes.
func messageSize(n int) int { return max(4<<10, min(1<<20, 32<<20/n)) }

// In one exchange each process sends each other one some tagMore messages and
// then one tagLast, even if that is empty. Close sends one tagClose instead. So
// a process that is out of step with another finds out, rather than hanging.
type tag int

const (
	tagMore tag = iota
	tagLast
	tagClose
)

// link exchanges bytes with one peer.
type link struct {
	peer     int
	out, in  stream
	messages int // how many have got through, in both directions

	// The current exchange.
	last    tag
	arrived bool   // the peer has arrived at it
	target  []byte // where the message that is being received belongs
}

func newLink(peer, messageSize int) link {
	l := link{peer: peer}
	l.out.allocate(messageSize)
	l.in.allocate(messageSize)
	return l
}

// stream is one direction of a link, with one message on its way at a time.
type stream struct {
	request
	rest    []byte // what no message has covered yet
	covered bool   // the last message has begun
}

// next cuts the next message off the rest.
func (s *stream) next(last tag) ([]byte, tag) {
	if size := len(s.buffer); len(s.rest) > size {
		message := s.rest[:size]
		s.rest = s.rest[size:]
		return message, tagMore
	}
	message := s.rest
	s.rest, s.covered = nil, true
	return message, last
}

func (l *link) done() bool { return l.out.covered && !l.out.active && l.in.covered && !l.in.active }

// poll lets the current message of s advance, and reports whether s is free for the next.
func (l *link) poll(s *stream) (free bool, err error) {
	if !s.active {
		return true, nil
	}
	if err := s.poll(); err != nil || s.active {
		return false, err
	}
	l.messages++
	return true, nil
}

func (l *link) advanceSend() error {
	if free, err := l.poll(&l.out); !free || l.out.covered {
		return err
	}
	message, t := l.out.next(l.last)
	return l.out.begin(isend, copy(l.out.buffer, message), l.peer, t)
}

// advanceReceive looks at a message before it accepts it, so that one which is
// too long is never given a buffer.
func (l *link) advanceReceive() error {
	if free, err := l.poll(&l.in); !free {
		return err
	}
	copy(l.target, l.in.buffer)
	l.target = nil
	if l.in.covered {
		return nil
	}
	got, size, found, err := probe(l.peer)
	if !found || err != nil {
		return err
	}
	l.arrived = true
	message, want := l.in.next(l.last)
	switch {
	case got == want && size == len(message):
		l.target = message
		return l.in.begin(irecv, size, l.peer, got)
	case got == tagClose:
		return errors.New("it has called Close")
	case want == tagClose:
		return errors.New("it is still exchanging")
	case got == tagMore || want == tagMore:
		return fmt.Errorf("it sent another length than expected, one of them over %d bytes", len(l.in.buffer))
	}
	return fmt.Errorf("it sent %d bytes, expected %d", size, len(message))
}

const (
	// A wait keeps its core for spinFor, since a yield can cost a whole time
	// slice. It then yields, and after yieldFor it naps until a late peer comes.
	spinFor  = 200 * time.Microsecond
	yieldFor = 2 * time.Millisecond

	// flushFor is how long a failed exchange works on the messages that it has begun.
	flushFor = time.Second
)

// transfer is one exchange, which ends with the given tag. A failure ends the Comm.
func (c *Comm) transfer(ctx context.Context, send, recv [][]byte, last tag) error {
	if c.ended != nil {
		return c.ended
	}
	for i := range c.links {
		l := &c.links[i]
		l.last, l.arrived = last, false
		l.out.rest, l.out.covered = send[l.peer], false
		l.in.rest, l.in.covered = recv[l.peer], false
	}
	if err := c.drive(ctx); err != nil {
		c.flush()
		c.ended = fmt.Errorf("mpi: the job is broken: %w", err)
	}
	return c.ended
}

// drive polls, because a blocking call could not be ended by ctx or Abort.
func (c *Comm) drive(ctx context.Context) error {
	began := time.Now()
	seen, lastMessage := 0, time.Duration(0)
	for {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := c.advance(); err != nil {
			return err
		}
		awaited, moving, messages := c.progress()
		if awaited < 0 {
			return nil
		}
		waited := time.Since(began)
		if messages != seen {
			seen, lastMessage = messages, waited
		}
		switch timeout := time.Duration(c.timeout.Load()); {
		case timeout > 0 && waited-lastMessage > timeout:
			return fmt.Errorf("rank %d waited for rank %d, and nothing got through for %v: %w", c.rank, awaited, timeout, os.ErrDeadlineExceeded)
		case waited < spinFor:
		case waited < yieldFor || moving:
			// Bytes move only while MPI is being called.
			yield()
		default:
			nap()
		}
	}
}

// advance does all sends first, so that every peer hears from a process that then fails.
func (c *Comm) advance() error {
	for _, advance := range [...]func(*link) error{(*link).advanceSend, (*link).advanceReceive} {
		for i := range c.links {
			if err := advance(&c.links[i]); err != nil {
				return fmt.Errorf("rank %d with rank %d: %w", c.rank, c.links[i].peer, err)
			}
		}
	}
	return nil
}

// progress returns a peer whose link is not done, or -1; whether any such peer has
// arrived at the exchange; and the number of messages that have ever got through.
func (c *Comm) progress() (awaited int, moving bool, messages int) {
	awaited = -1
	for i := range c.links {
		l := &c.links[i]
		messages += l.messages
		if !l.done() {
			awaited, moving = l.peer, moving || l.arrived
		}
	}
	return awaited, moving, messages
}

// flush serves the peers that have arrived a little longer after a failure, so
// that sends get far enough for a peer that is out of step to notice.
func (c *Comm) flush() {
	began := time.Now()
	for i := range c.links {
		l := &c.links[i]
		for ; l.arrived && (l.in.active || l.out.active) && time.Since(began) < flushFor; yield() {
			_, _ = l.in.poll(), l.out.poll() // The job has failed already, and an error ends a request.
		}
	}
}
