package opt

import (
	"fmt"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// State makes the inner optimizer, the queue and the counts a [state.Part]. No
// update runs until the save or load has ended. It cannot tell its own Do from
// another goroutine's, so if any Do changes the weights, save and load inside Do too.
func (d *Delayed[A]) State(r *state.Registry) {
	if d.Params() == nil {
		r.Fail(check.Uninitialized("Delayed"))
		return
	}
	_, depth := nesting(d.inner)
	root := stateRoot("delayed", depth)
	d.hold(true)
	r.Defer(d.release)
	d.inner.State(r)
	if d.corrector != nil && d.corrector.squares != nil {
		d.corrector.squares.stateUnder(r, root)
	}

	// Named after a parameter, so that each part of a Join may be a Delayed.
	key := ""
	for _, b := range d.params.All() {
		if key == "" || b.Name() < key {
			key = b.Name()
		}
	}
	prefix, now := root+key+".", d.Stats()
	stats := DelayedStats{
		Applied: state.Value(r, prefix+"applied", now.Applied),
		Dropped: state.Value(r, prefix+"dropped", now.Dropped),
		Delays:  state.Slice(r, prefix+"delays", now.Delays),
	}
	queue := d.queueState(r, prefix)
	r.OnLoad(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.stats, d.queue = stats, queue
		d.reach(0)
		d.loads++
	})
}

// queueState returns the queue that is being loaded.
func (d *Delayed[A]) queueState(r *state.Registry, prefix string) (loaded []waiting[A]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var ages []int
	for _, w := range d.queue {
		ages = append(ages, w.age)
	}
	for i, age := range state.Slice(r, prefix+"queue_delays", ages) {
		name := fmt.Sprint(prefix, "queue_", i)
		if !r.Loading() {
			encoded, err := d.queue[i].g.Encode()
			r.Fail(err)
			state.Slice(r, name, encoded)
			continue
		}
		r.Fail(d.checkQueued(age))
		encoded, g := state.Slice[byte](r, name, nil), store.NewGradients(d.params)
		if r.Err() != nil {
			return nil
		}
		r.Fail(g.Decode(encoded, true))
		loaded = append(loaded, waiting[A]{g, age})
	}
	return loaded
}
