//go:build mpi

package mpi

import (
	"errors"
	"fmt"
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

func (l *link) free() {
	l.out.free()
	l.in.free()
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

// open begins an exchange.
func (l *link) open(send, recv []byte, last tag) {
	l.last, l.arrived = last, false
	l.out.rest, l.out.covered = send, false
	l.in.rest, l.in.covered = recv, false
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
	return l.out.send(copy(l.out.buffer, message), l.peer, t)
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
		return l.in.receive(size, l.peer, got)
	case got == tagClose:
		return errors.New("it has called Close")
	case want == tagClose:
		return errors.New("it is still exchanging")
	case got == tagMore || want == tagMore:
		return fmt.Errorf("it sent another length than expected, one of them over %d bytes", len(l.in.buffer))
	}
	return fmt.Errorf("it sent %d bytes, expected %d", size, len(message))
}
