package train

import (
	"context"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
)

// pipeline turns one pass over a Loader into Outputs, in data order. The
// devices take batches in turn, so the oldest running batch is on devices[head].
type pipeline[A grad.Float, B any] struct {
	name    string // of the pass, for errors
	epoch   int
	cancel  context.CancelFunc
	feed    *feed[B]
	devices []*device[A, B]

	interruptible bool                          // the end of the context ends a wait for the loader
	prepare       func(B) (change func() error) // Config.Prepare

	queue   []B // loaded and not yet handed out as an Output
	first   int // the number of queue[0] in the epoch
	running int // queue[:running] are on devices
	head    int
	last    *loaded[B] // what follows the queue, once the loader has ended
}

func openPipeline[A grad.Float, B any](ctx context.Context, name string, l Loader[B], epoch, skip int, steps []stepFunc[A, B]) *pipeline[A, B] {
	p := &pipeline[A, B]{name: name, epoch: epoch, first: skip}
	p.feed = openFeed(ctx, l, epoch, skip, len(steps))
	ctx, p.cancel = context.WithCancel(ctx)
	for _, step := range steps {
		p.devices = append(p.devices, &device[A, B]{step: step, ctx: batchContext{Context: ctx, epoch: epoch}})
	}
	return p
}

// next returns the next batch's Output, which is valid until the next call, or
// errEnd. It keeps up to room batches running, counting that one. After any
// other error the pipeline can only be aborted and closed.
func (p *pipeline[A, B]) next(room int) (*Output[A], error) {
	room = min(room, len(p.devices))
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
			p.last.escaped.raise()
			return nil, p.locate("loading", p.last.err)
		}

		// Wait for both at once: a slow loader must not hold up a finished batch.
		var ahead <-chan loaded[B]
		if p.last == nil && len(p.queue) < room {
			ahead = p.feed.ahead
		}
		var done <-chan *escape
		var interrupt <-chan struct{}
		if p.running > 0 {
			done = d.done
		} else if p.interruptible {
			interrupt = d.ctx.Done()
		}
		select {
		case item := <-ahead:
			p.enqueue(item)
		case escaped := <-done:
			p.running--
			escaped.raise()
			return p.dequeue()
		case <-interrupt:
			return nil, d.ctx.Err()
		}
	}
}

// prepareNext makes room for the first batch that is not running. It is false
// if that has to wait for those that are.
func (p *pipeline[A, B]) prepareNext() (ready bool, err error) {
	if p.prepare == nil {
		return true, nil
	}
	change := p.prepare(p.queue[p.running])
	if change == nil || p.running > 0 {
		return change == nil, nil
	}
	return true, change()
}

func (p *pipeline[A, B]) enqueue(item loaded[B]) {
	if item.err == nil && item.escaped == nil {
		p.queue = append(p.queue, item.batch)
	} else {
		p.last = &loaded[B]{err: item.err, escaped: item.escaped}
	}
}

func (p *pipeline[A, B]) dequeue() (*Output[A], error) {
	d := p.devices[p.head]
	err := p.locate("running", d.err)
	p.queue = slices.Delete(p.queue, 0, 1)
	p.first++
	p.head = (p.head + 1) % len(p.devices)
	return &d.out, err
}

func (p *pipeline[A, B]) locate(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("train: %s %s batch %d of epoch %d: %w", doing, p.name, p.first, p.epoch, err)
}

// settle waits until no model is running. The batches that were stay queued,
// to be run again; their errors are forgotten, but a panic is raised.
func (p *pipeline[A, B]) settle() {
	var first *escape
	for i := range p.running {
		if escaped := <-p.devices[(p.head+i)%len(p.devices)].done; first == nil {
			first = escaped
		}
	}
	p.running = 0
	first.raise()
}

// abort is settle for a pipeline that will not be used again.
func (p *pipeline[A, B]) abort() {
	p.cancel()
	p.settle()
}

// close waits for every goroutine of the pipeline, which may be nil.
func (p *pipeline[A, B]) close() {
	if p == nil {
		return
	}
	p.cancel()
	for _, d := range p.devices {
		d.close()
	}
	p.feed.close()
}
