package grad

import (
	"context"
	"fmt"

	"github.com/gradfold/gradfold/internal/allreduce"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/collective"
)

// Collective joins the processes of one job. Package mpi has one, and another
// transport needs only these three methods. It moves bytes and does no
// arithmetic, so results do not depend on it.
type Collective interface {
	// Rank is this process's number, from 0 to Size()-1.
	Rank() int
	// Size is the number of processes.
	Size() int

	// Exchange sends send[r] to rank r and fills recv[r] from rank r, for every
	// other rank r. Both have Size() entries, of which this process's own is
	// ignored. Every process calls it the same number of times, and the lengths
	// agree: len(send[r]) here is len(recv[here]) on rank r.
	//
	// Entries may be empty, and those of send may share memory. They may be too
	// large for any buffer, so sending must not wait for receiving, nor the
	// other way round. Exchange keeps no slice after it returns, and returns an
	// error if ctx ends first. After an error the job is broken.
	Exchange(ctx context.Context, send, recv [][]byte) error
}

// AllReduce makes the open window the union of every process's window, with
// their micro-batches and weights added up. Every process calls it once for each
// window, even with an empty one, and then calls Take. Given the same Config,
// Take then gives the same bits and noise scale on all of them, or the same error: a
// NaN on one process spoils the window on all.
//
// A process sends about twice the size of the dense gradients, however many
// processes there are. Of a parameter that is sparse on all of them, it sends
// its own rows to each. Sums are made in rank order. Like Add, AllReduce ends
// the life of the last result of Take.
//
// If the processes differ in their parameters' names or order ([ErrParam]), in
// shapes ([ErrShape]), or in element type or Mode ([ErrConfig]), all of them get
// that error, and nothing changes. If c fails or ctx ends, the job is broken, and
// the window is dropped if it had begun to change. So to stop a job cleanly,
// have the processes agree on it, rather than cancel ctx on one.
func (a *Accumulator[A]) AllReduce(ctx context.Context, c Collective) error {
	return a.get().allReduce(ctx, c)
}

func (a *accumulator) allReduce(ctx context.Context, c Collective) error {
	if a.sum == nil {
		return check.Uninitialized("Accumulator")
	}
	if ctx == nil {
		return fmt.Errorf("%w: AllReduce needs a context, got nil", ErrConfig)
	}
	if err := collective.Check(c); err != nil {
		return fmt.Errorf("%w: %w", ErrConfig, err)
	}
	if c.Size() == 1 {
		return ctx.Err()
	}
	if a.joiner == nil {
		a.joiner = allreduce.NewJoiner(a.sum)
	}
	w := &a.window
	joined, err := a.joiner.Agree(ctx, c, a.cfg.Mode.String(), allreduce.Counts{Pending: w.pending, Weight: w.weight, Unit: w.unit, Probe: w.probe})
	if err != nil {
		return fmt.Errorf("joining windows: %w", err)
	}
	a.taken.Expire()
	whole := false
	defer func() {
		if !whole { // c has failed or panicked, and some of the sums may be joined.
			a.drop()
		}
	}()
	if err := a.joiner.Join(ctx, c); err != nil {
		return fmt.Errorf("joining windows: %w; the window is dropped", err)
	}
	whole = true
	w.pending, w.weight, w.unit = joined.Pending, joined.Weight, joined.Unit
	w.probe, w.others = joined.Probe, c.Size()-1
	return nil
}
