// Package pipeline runs one pass over a loader on several devices, and returns
// the results in data order.
package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// Result is what a model has made of one micro-batch, apart from the gradients.
type Result struct {
	Device                 int // the one that ran it
	Weight, Loss           float64
	Metrics, MetricWeights map[string]float64
}

// Config describes a pass.
type Config struct {
	Name         string // of the pass, for errors
	Epoch, First int    // the pass starts at batch First
	Source       Source

	Devices int
	Run     func(ctx context.Context, device, batch int) (Result, error)

	// Limit, if set, says how many devices may be running once a batch has started. A batch
	// then goes to the first idle one, so that the others need no memory. Otherwise they take turns.
	Limit func(batch int) int

	// Prepare, if set, sees each batch before a device does. A change that it
	// returns makes Next return nil once all earlier batches are finished, so that
	// the caller can choose the moment for RunHeldChange.
	Prepare func(batch int) (change func() error)

	// Interruptible lets the end of the context end a wait for the loader.
	Interruptible bool
}

// Pipeline is a pass that is under way.
type Pipeline struct {
	cfg    Config
	ctx    context.Context // the caller's
	cancel context.CancelFunc
	feed   *feed

	// The devices that are running come first, in the order of their batches.
	devices []*device
	running int

	first   int     // the oldest batch that has not been returned as a result
	queued  int     // the batches from there on that are loaded
	last    *loaded // what follows those, once the loader has ended
	wanted  int     // the room that the caller has left for results
	failure error   // of a batch that NextIfDone has come upon

	held     func() error // a change that waits for RunHeldChange
	prepared bool         // the first batch has had its change, and has not started yet
}

// Open starts loading. The caller must Close the pipeline.
func Open(ctx context.Context, cfg Config) *Pipeline {
	p := &Pipeline{cfg: cfg, ctx: ctx, first: cfg.First, feed: openFeed(ctx, cfg.Source, cfg.First, cfg.Devices)}
	ctx, p.cancel = context.WithCancel(ctx)
	for i := range cfg.Devices {
		p.devices = append(p.devices, &device{step: cfg.Run, index: i, ctx: batchContext{Context: ctx, epoch: cfg.Epoch}})
	}
	return p
}

// Next returns the next batch's result, which is valid until the next call, or
// nil at the end of the data. It keeps up to room batches running, counting
// that one. After an error the pipeline can only be paused and closed.
func (p *Pipeline) Next(room int) (*Result, error) {
	result, err := p.next(room)
	switch {
	case errors.Is(err, errEnd):
		return nil, nil
	case err == nil || p.ctx.Err() == nil:
		return result, err
	case errors.Is(err, p.ctx.Err()):
		return nil, p.ctx.Err()
	default:
		return nil, fmt.Errorf("%w (after: %w)", err, p.ctx.Err())
	}
}

func (p *Pipeline) next(room int) (*Result, error) {
	if p.failure != nil {
		return nil, p.failure
	}
	p.wanted, room = room, min(room, len(p.devices))
	if p.cfg.Limit != nil {
		slices.SortFunc(p.devices[p.running:], func(a, b *device) int { return a.index - b.index })
	}
	d := p.devices[0]
	for {
		for p.last == nil && p.queued < room {
			item, ok := p.feed.poll()
			if !ok {
				break
			}
			p.enqueue(item)
		}
		for ; p.running < min(room, p.queued); p.running++ {
			limit := room
			if p.cfg.Limit != nil && room > 1 {
				limit = min(room, p.cfg.Limit(p.first+p.running))
			}
			if p.running >= limit || !p.prepareNext() {
				break
			}
			idle := p.devices[p.running]
			idle.ctx.batch, idle.ctx.sideBySide = p.first+p.running, limit
			if p.last != nil { // The data may end before that many.
				idle.ctx.sideBySide = min(limit, p.queued)
			}
			if limit == 1 {
				// Nothing can overlap with this batch, so spare it the hand-off.
				idle.run()
				return p.dequeue()
			}
			idle.start()
		}
		if p.held != nil {
			return nil, nil
		}
		if p.running == 0 && p.last != nil {
			p.last.panicked.raise()
			return nil, p.locate("loading", p.last.err)
		}

		// Wait for both at once: a slow loader must not hold up a finished batch.
		var ahead <-chan loaded
		if p.last == nil && p.queued < room {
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
func (p *Pipeline) NextIfDone() *Result {
	allStarted := p.running >= p.wanted || p.last != nil && p.running == p.queued
	if p.running == 0 || !allStarted || p.failure != nil {
		return nil
	}
	select {
	case panicked := <-p.devices[0].done:
		p.running--
		panicked.raise()
	default:
		return nil
	}
	result, err := p.dequeue()
	p.failure = err
	return result
}

// prepareNext reports whether the first batch that is not running can start. If it
// needs a change, that is held as soon as no other batch is running.
func (p *Pipeline) prepareNext() bool {
	if p.cfg.Prepare == nil || p.prepared {
		p.prepared = false
		return true
	}
	change := p.cfg.Prepare(p.first + p.running)
	if p.running == 0 {
		p.held = change
	}
	return change == nil
}

// RunHeldChange runs the change for which Next has returned nil. It is false if
// there is none, and so the data has ended.
func (p *Pipeline) RunHeldChange() (bool, error) {
	change := p.held
	if change == nil {
		return false, nil
	}
	p.held, p.prepared = nil, true
	return true, p.locate("preparing", change())
}

func (p *Pipeline) enqueue(item loaded) {
	if item.err == nil && item.panicked == nil {
		p.queued++
	} else {
		p.last = &loaded{err: item.err, panicked: item.panicked}
	}
}

func (p *Pipeline) dequeue() (*Result, error) {
	d := p.devices[0]
	err := p.locate("running", d.err)
	if p.cfg.Source.Release != nil {
		p.cfg.Source.Release(p.first)
	}
	p.queued--
	p.first++
	p.wanted--
	p.devices = append(slices.Delete(p.devices, 0, 1), d)
	if err != nil {
		return nil, err
	}
	return &d.result, nil
}

func (p *Pipeline) locate(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("train: %s %s batch %d of epoch %d: %w", doing, p.cfg.Name, p.first, p.cfg.Epoch, err)
}

// Pause waits until no device is running, and returns err. The batches that were
// running stay queued, to be run again: their errors are forgotten, but a panic
// is raised. If err is not nil they are cancelled first, and the pipeline can
// then only be closed.
func (p *Pipeline) Pause(err error) error {
	if err != nil {
		p.cancel()
	}
	var first *recoveredPanic
	for _, d := range p.devices[:p.running] {
		first = cmp.Or(first, <-d.done)
	}
	p.running = 0
	first.raise()
	return err
}

// Abandon cancels and waits for whatever is still running, and forgets its panics.
// It is for a caller that is panicking itself, and does nothing after Pause.
func (p *Pipeline) Abandon() {
	if p.running > 0 {
		p.closeDevices()
	}
}

func (p *Pipeline) closeDevices() {
	p.cancel()
	for _, d := range p.devices {
		d.close()
	}
}

// Close waits for every goroutine of the pipeline, which may be nil.
func (p *Pipeline) Close() {
	if p != nil {
		p.closeDevices()
		p.feed.close()
	}
}
