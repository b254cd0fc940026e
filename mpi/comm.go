//go:build mpi

package mpi

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
)

// Comm is the job's world communicator, a grad.Collective.
type Comm struct {
	_          [0]func()
	rank, size int

	// The thread that started MPI finalizes it when it gets a reply channel here.
	finish    chan chan error
	finalized atomic.Bool

	mu     sync.Mutex // held for a whole Exchange or Close
	ended  error      // why there can be no more of either
	links  []link
	pinner runtime.Pinner
}

var (
	errNoJob  = errors.New("mpi: the Comm did not come from Init")
	errClosed = errors.New("mpi: the Comm is closed")
)

// Init joins the job, and may be called once. Without a launcher it is a job of
// one. Under the launcher of another MPI than the one linked, it fails and says so.
func Init() (*Comm, error) {
	if err := checkLauncher(linkedOpenMPI(), os.Getenv); err != nil {
		return nil, fmt.Errorf("mpi: %w", err)
	}
	c := &Comm{finish: make(chan chan error)}
	started := make(chan error)
	go c.mainThread(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("mpi: %w", err)
	}
	if c.size == 1 {
		if err := checkAlone(os.Getenv); err != nil {
			return nil, errors.Join(fmt.Errorf("mpi: %w", err), c.Close())
		}
	}
	// Start at the next rank up, so that the processes do not all send to rank 0 first.
	for i := 1; i < c.size; i++ {
		c.links = append(c.links, link{peer: (c.rank + i) % c.size})
	}
	return c, nil
}

// mainThread exists because MPI must be finalized by the thread that started
// it. It also keeps c alive, whose pins outlast an exchange that failed.
func (c *Comm) mainThread(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	c.rank, c.size, err = start()
	if started <- err; err != nil {
		return
	}
	reply := <-c.finish
	c.finalized.Store(true)
	reply <- finalize()
}

// Rank is this process's number, from 0.
func (c *Comm) Rank() int {
	if c == nil {
		return 0
	}
	return c.rank
}

// Size is the number of processes.
func (c *Comm) Size() int {
	if c == nil {
		return 0
	}
	return c.size
}

// Exchange is the method of grad.Collective. It fails if ctx ends first, if a
// length differs from the sender's, or if another process has called Close.
//
// After such a failure the job is broken, and the program should call Abort.
// MPI cannot take a message back, so until then it may still read send, and
// even write to recv if a peer stalled in the middle of a message.
func (c *Comm) Exchange(ctx context.Context, send, recv [][]byte) error {
	switch {
	case c.Size() == 0:
		return errNoJob
	case ctx == nil:
		return errors.New("mpi: the context is nil")
	case len(send) != c.size || len(recv) != c.size:
		return fmt.Errorf("mpi: Exchange got %d entries to send and %d to receive, expected %d of each", len(send), len(recv), c.size)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended != nil {
		return c.ended
	}
	for i := range c.links {
		l := &c.links[i]
		l.open(&c.pinner, send[l.peer], recv[l.peer], tagLast)
	}
	return c.transfer(ctx)
}

// Close ends a job that went well, and waits for every process to do the same.
// If the job is broken, or another process is still exchanging, it returns an
// error instead of hanging, and so does that process; the launcher then ends
// the job when this one exits. A second Close does nothing.
func (c *Comm) Close() error {
	if c.Size() == 0 {
		return errNoJob
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if errors.Is(c.ended, errClosed) {
		return nil
	}
	if c.ended != nil {
		return c.ended
	}
	for i := range c.links {
		c.links[i].open(&c.pinner, nil, nil, tagClose)
	}
	if err := c.transfer(context.Background()); err != nil {
		return err
	}
	c.ended = errClosed
	reply := make(chan error)
	c.finish <- reply
	if err := <-reply; err != nil {
		return fmt.Errorf("mpi: %w", err)
	}
	return nil
}

// Abort ends every process of a job that did not go well, with code as its exit
// status, and does not return. It may be called while another goroutine waits
// in Exchange or Close. After Close it ends this process alone.
func (c *Comm) Abort(code int) {
	if c.Size() > 0 && !c.finalized.Load() {
		library.Lock()
		if !c.finalized.Load() {
			abort(code)
		}
	}
	os.Exit(code)
}
