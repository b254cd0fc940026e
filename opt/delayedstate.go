package opt

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// State makes the inner optimizer, the queue and the counts a [state.Part]. No
// update runs until the save or load has ended, and saves and loads wait for each
// other. A load also waits for another goroutine's Do. A save does not, as that Do
// may be waiting for it: so if any Do changes the weights, save inside a Do too.
func (d *Delayed[A]) State(r *state.Registry) {
	if d.Params() == nil {
		r.Fail(check.Uninitialized("Delayed"))
		return
	}
	before := d.params.Bindings()
	r.Defer(d.weights.lockForCheckpoint(r.Loading()))
	r.Fail(d.checkNotMoved(r, before))
	rule.Announce(r, &d.weights, rule.Guard)
	d.inner.State(r)

	names, hasSquares := d.sortedNames(), d.cfg.Compensation == DCASGDAdaptive
	root := freeRoot(delayedKind, nesting[*Delayed[A]](d.inner), func(root string) bool {
		return r.Taken(root+names[0]+".applied") || hasSquares && takenForAny(r, d.params, root, "rule")
	})
	d.corrector.stateUnder(r, root)

	// The counts are named after the first parameter, so that each part of a Join may
	// be a Delayed. A load that allows new parameters finds them under the first old one.
	const absent = -1
	now := d.Stats()
	if r.Loading() {
		now.Applied = absent
	}
	for _, name := range names {
		prefix := root + name + "."
		applied := absent
		r.OwnedBy(name, state.Other, func() { applied = state.Value(r, prefix+"applied", now.Applied) })
		if applied != absent {
			r.OwnedBy(name, state.Other, func() { d.countsState(r, prefix, applied, &now) })
			return
		}
	}
}

// checkNotMoved fails if a parameter was moved while the lock was waited for, after
// an earlier part had named its old memory.
func (d *Delayed[A]) checkNotMoved(r *state.Registry, before []store.Binding[A]) error {
	for i, b := range d.params.All() {
		old := before[i].Data
		if moved := len(old) != b.Size || b.Size > 0 && &old[0] != &b.Data[0]; moved && r.Taken(b.Name()) {
			return fmt.Errorf("%q was rebound while the checkpoint waited for the Delayed; list the Delayed before the Params, or use Do", b.Name())
		}
	}
	return nil
}

// sortedNames returns the names of the parameters, or one empty name if there are none.
func (d *Delayed[A]) sortedNames() []string {
	if d.params.Len() == 0 {
		return []string{""}
	}
	var names []string
	for _, b := range d.params.All() {
		names = append(names, b.Name())
	}
	slices.Sort(names)
	return names
}

// countsState names the other counts and the queue.
func (d *Delayed[A]) countsState(r *state.Registry, prefix string, applied int, now *DelayedStats) {
	stats := DelayedStats{
		Applied: applied,
		Dropped: state.Value(r, prefix+"dropped", now.Dropped),
		Delays:  state.Slice(r, prefix+"delays", now.Delays),
	}
	queue := d.queueState(r, prefix)
	r.OnLoad(func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.stats = stats
		d.queue.replace(queue)
		d.extendHistogram(0)
		d.loads++
	})
}

// queueState returns the queue that is being loaded.
func (d *Delayed[A]) queueState(r *state.Registry, prefix string) (loaded []queuedGradient[A]) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var ages []int
	for _, waiting := range d.queue.waiting() {
		ages = append(ages, waiting.age)
	}
	for i, age := range state.Slice(r, prefix+"queue_delays", ages) {
		name := fmt.Sprint(prefix, "queue_", i)
		if !r.Loading() {
			encoded, err := d.queue.waiting()[i].g.Encode()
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
		loaded = append(loaded, queuedGradient[A]{g: g, age: age, loaded: true})
	}
	return loaded
}
