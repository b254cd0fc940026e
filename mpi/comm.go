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
	"time"
)

// Comm is the job's world communicator, a grad.Collective.
type Comm struct {
	_          [0]func()
	rank, size int

	// The thread that started MPI finalizes it when it gets a reply channel here.
	finish    chan chan error
	finalized atomic.Bool

	timeout atomic.Int64 // a time.Duration; see SetTimeout

	mu    sync.Mutex // held for a whole Exchange or Close
	ended error      // why there can be no more of either
	links []link
}

var (
	errNoJob  = errors.New("mpi: the Comm did not come from Init")
	errClosed = errors.New("mpi: the Comm is closed")
)

// Init joins the job, and may be called once. Without a launcher it is a job of
// one. It fails if a launcher started several processes that MPI does not join,
// as the launcher of another MPI may do, since each would then train alone.
func Init() (*Comm, error) {
	defer hideSlurmStep(linkedOpenMPI())()
	c := &Comm{finish: make(chan chan error)}
	started := make(chan error)
	go c.mainThread(started)
	if err := <-started; err != nil {
		return nil, fmt.Errorf("mpi: %w", err)
	}
	if c.size == 1 {
		if err := checkAlone(linkedOpenMPI(), os.Getpid(), os.Getenv); err != nil {
			return nil, errors.Join(fmt.Errorf("mpi: %w", err), c.Close())
		}
	}
	// Start at the next rank up, so that the processes do not all send to rank 0 first.
	for i := 1; i < c.size; i++ {
		c.links = append(c.links, newLink((c.rank+i)%c.size, messageSize(c.size)))
	}
	return c, nil
}

// mainThread exists because MPI must be finalized by the thread that started it.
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

// SetTimeout makes Exchange and Close fail when they have waited for d without
// any message getting through. It is how a job notices a dead link or a hung
// machine, which MPI may never report. Choose a d beyond the longest time for
// which one process keeps the others waiting, as when it saves a checkpoint.
// With the default of 0, or less, they wait for ever.
//
// The error is an [os.ErrDeadlineExceeded], and names the rank that was awaited.
func (c *Comm) SetTimeout(d time.Duration) {
	if c != nil {
		c.timeout.Store(int64(d))
	}
}

// Exchange is the method of grad.Collective. It fails if ctx ends first, if the
// timeout passes, if a length differs from the sender's, or if another process
// has called Close. The job is then broken, and the program should call Abort.
//
// The bytes are copied through buffers outside Go's heap, so MPI never holds the
// caller's slices, even after a failure.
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
	return c.transfer(ctx, send, recv, tagLast)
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
	nothing := make([][]byte, c.size)
	if err := c.transfer(context.Background(), nothing, nothing, tagClose); err != nil {
		return err
	}
	c.ended = errClosed
	if err := c.finalize(); err != nil {
		return fmt.Errorf("mpi: %w", err)
	}
	for i := range c.links {
		c.links[i].out.free()
		c.links[i].in.free()
	}
	return nil
}

// finalize has the thread that started MPI end it, which waits for all processes.
func (c *Comm) finalize() error {
	if c.size > 1 && !linkedOpenMPI() {
		// MPICH 4.0 on UCX stops answering once its peers have confirmed its disconnection.
		// A peer that confirms while it still polls for Close, and asks only later, then waits
		// for ever. The pause lets every process finish polling first.
		time.Sleep(250 * time.Millisecond)
	}
	var expired <-chan time.Time
	timeout := time.Duration(c.timeout.Load())
	if timeout > 0 {
		expired = time.After(timeout)
	}
	reply := make(chan error, 1)
	c.finish <- reply
	select {
	case err := <-reply:
		return err
	case <-expired:
		return fmt.Errorf("MPI_Finalize did not return within %v: %w", timeout, os.ErrDeadlineExceeded)
	}
}

// Abort ends every process of a job that did not go well, with code as its exit
// status, and does not return. It may be called while another goroutine waits
// in Exchange or Close. After Close it ends this process alone.
//
// If the launcher cannot be reached, this process ends after five seconds all the same.
func (c *Comm) Abort(code int) {
	if c.Size() > 0 && !c.finalized.Load() {
		// MPICH's MPI_Abort waits for the launcher to kill the process.
		time.AfterFunc(5*time.Second, func() { os.Exit(code) })
		library.Lock()
		if !c.finalized.Load() {
			abort(code)
		}
	}
	os.Exit(code)
}
