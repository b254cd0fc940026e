// Package pipeline runs one pass over a loader on several devices, and returns
// the results in data order.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Config describes a pass over batches of type B, each with a result of type R.
type Config[B, R any] struct {
	Name         string // of the pass, for errors
	Epoch, First int    // the pass starts at batch First
	Source       Source[B]

	// Steps has one function for each device.
	Steps []func(context.Context, B) (R, error)

	// Prepare, if set, sees each batch before a device does. A change that it
	// returns is run when all earlier batches are finished.
	Prepare func(B) (change func() error)

	// HoldChanges makes Next return nil instead of running such a change, so that
	// the caller can choose the moment for RunHeldChange.
	HoldChanges bool

	// Interruptible lets the end of the context end a wait for the loader.
	Interruptible bool
}

// Pipeline is a pass that is under way. The devices take batches in turn, so
// the oldest running batch is on devices[head].
type Pipeline[B, R any] struct {
	cfg     Config[B, R]
	ctx     context.Context // the caller's
	cancel  context.CancelFunc
	feed    *feed[B]
	devices []*device[B, R]

	queue   []B // loaded, and not yet returned as a result
	first   int // the number of queue[0] in the epoch
	running int // queue[:running] are on devices
	head    int
	last    *loaded[B] // what follows the queue, once the loader has ended
	wanted  int        // the room that the caller has left for results
	failure error      // of a batch that NextIfDone has come upon

	held     func() error // a change that waits for RunHeldChange
	prepared bool         // queue[0] has had its change, and has not started yet
}

// Open starts loading. The caller must Close the pipeline.
func Open[B, R any](ctx context.Context, cfg Config[B, R]) *Pipeline[B, R] {
	p := &Pipeline[B, R]{cfg: cfg, ctx: ctx, first: cfg.First}
	p.feed = openFeed(ctx, cfg.Source, cfg.First, len(cfg.Steps))
	ctx, p.cancel = context.WithCancel(ctx)
	for _, step := range cfg.Steps {
		p.devices = append(p.devices, &device[B, R]{step: step, ctx: batchContext{Context: ctx, epoch: cfg.Epoch}})
	}
	return p
}

// Next returns the next batch's result, which is valid until the next call, or
// nil at the end of the data. It keeps up to room batches running, counting
// that one. After an error the pipeline can only be paused and closed.
func (p *Pipeline[B, R]) Next(room int) (*R, error) {
	result, err := p.next(room)
	switch {
	case err == nil:
		return result, nil
	case errors.Is(err, errEnd):
		return nil, nil
	case p.ctx.Err() == nil:
		return nil, err
	case errors.Is(err, p.ctx.Err()):
		return nil, p.ctx.Err()
	default:
		return nil, fmt.Errorf("%w (after: %w)", err, p.ctx.Err())
	}
}

func (p *Pipeline[B, R]) next(room int) (*R, error) {
	if p.failure != nil {
		return nil, p.failure
	}
	p.wanted, room = room, min(room, len(p.devices))
	d := p.devices[p.head]
	for {
		for p.last == nil && len(p.queue) < room {
			item, ok := p.feed.poll()
			if !ok {
				break
			}
			p.enqueue(item)
		}
		for ; p.running < min(room, len(p.queue)); p.running++ {
			ready, err := p.prepareNext()
			if err != nil {
				return nil, p.locate("preparing", err)
			}
			if p.held != nil {
				return nil, nil
			}
			if !ready {
				break
			}
			idle := p.devices[(p.head+p.running)%len(p.devices)]
			idle.ctx.batch = p.first + p.running
			if room == 1 {
				// Nothing can overlap with this batch, so spare it the hand-off.
				idle.run(p.queue[0])
				return p.dequeue()
			}
			idle.start(p.queue[p.running])
		}
		if p.running == 0 && p.last != nil {
			p.last.panicked.raise()
			return nil, p.locate("loading", p.last.err)
		}

		// Wait for both at once: a slow loader must not hold up a finished batch.
		var ahead <-chan loaded[B]
		if p.last == nil && len(p.queue) < room {
			ahead = p.feed.ahead
		}
		var done <-chan *recoveredPanic
		var interrupt <-chan struct{}
		if p.running > 0 {
			done = d.done
		} else if p.cfg.Interruptible {
			interrupt = d.ctx.Done()
		}
		select {
		case item := <-ahead:
			p.enqueue(item)
		case panicked := <-done:
			p.running--
			panicked.raise()
			return p.dequeue()
		case <-interrupt:
			return nil, d.ctx.Err()
		}
	}
}

// NextIfDone returns the result after the one that was returned last, without
// waiting and without starting anything, so the earlier results stay valid. It
// returns nil if that batch is still running or has failed. It also does so if
// the room given to Next has a batch for an idle device, which would have to wait
// for as long as the caller works on these results.
func (p *Pipeline[B, R]) NextIfDone() *R {
	allStarted := p.running >= p.wanted || p.last != nil && p.running == len(p.queue)
	if p.running == 0 || !allStarted || p.failure != nil {
		return nil
	}
	select {
	case panicked := <-p.devices[p.head].done:
		p.running--
		panicked.raise()
	default:
		return nil
	}
	result, err := p.dequeue()
	if p.failure = err; err != nil {
		return nil
	}
	return result
}

// prepareNext makes room for the first batch that is not running. It is false
// if that has to wait for those that are.
func (p *Pipeline[B, R]) prepareNext() (ready bool, err error) {
	if p.cfg.Prepare == nil || p.prepared {
		p.prepared = false
		return true, nil
	}
	change := p.cfg.Prepare(p.queue[p.running])
	if change == nil || p.running > 0 {
		return change == nil, nil
	}
	if p.cfg.HoldChanges {
		p.held = change
		return false, nil
	}
	return true, change()
}

// RunHeldChange runs the change for which Next has returned nil. It is false if
// there is none, and so the data has ended.
func (p *Pipeline[B, R]) RunHeldChange() (bool, error) {
	change := p.held
	if change == nil {
		return false, nil
	}
	p.held, p.prepared = nil, true
	return true, p.locate("preparing", change())
}

func (p *Pipeline[B, R]) enqueue(item loaded[B]) {
	if item.err == nil && item.panicked == nil {
		p.queue = append(p.queue, item.batch)
	} else {
		p.last = &loaded[B]{err: item.err, panicked: item.panicked}
	}
}

func (p *Pipeline[B, R]) dequeue() (*R, error) {
	d := p.devices[p.head]
	err := p.locate("running", d.err)
	p.queue = slices.Delete(p.queue, 0, 1)
	p.first++
	p.wanted--
	p.head = (p.head + 1) % len(p.devices)
	return &d.result, err
}

func (p *Pipeline[B, R]) locate(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("train: %s %s batch %d of epoch %d: %w", doing, p.cfg.Name, p.first, p.cfg.Epoch, err)
}

// Pause waits until no device is running, and returns err. The batches that were
// running stay queued, to be run again: their errors are forgotten, but a panic
// is raised. If err is not nil they are cancelled first, and the pipeline can
// then only be closed.
func (p *Pipeline[B, R]) Pause(err error) error {
	if err != nil {
		p.cancel()
	}
	var first *recoveredPanic
	for i := range p.running {
		if panicked := <-p.devices[(p.head+i)%len(p.devices)].done; first == nil {
			first = panicked
		}
	}
	p.running = 0
	first.raise()
	return err
}

// Abandon cancels and waits for whatever is still running, and forgets its panics.
// It is for a caller that is panicking itself, and does nothing after Pause.
func (p *Pipeline[B, R]) Abandon() {
	if p.running > 0 {
		p.closeDevices()
	}
}

func (p *Pipeline[B, R]) closeDevices() {
	p.cancel()
	for _, d := range p.devices {
		d.close()
	}
}

// Close waits for every goroutine of the pipeline, which may be nil.
func (p *Pipeline[B, R]) Close() {
	if p != nil {
		p.closeDevices()
		p.feed.close()
	}
}
