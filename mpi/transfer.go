//go:build mpi

package mpi

import (
	"context"
	"fmt"
	"os"
	"time"
)

const (
	// A wait keeps its core for spinFor, since a yield can cost a whole time
	// slice. It then yields, and after yieldFor it naps until a late peer comes.
	spinFor  = 200 * time.Microsecond
	yieldFor = 2 * time.Millisecond

	// flushFor is how long a failed exchange works on the messages that it has begun.
	flushFor = time.Second
)

// transfer runs the open links to their end. A failure ends the Comm.
func (c *Comm) transfer(ctx context.Context) error {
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
