package delayed

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/params"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

func (d *optimizer[A]) State(r *state.Registry) {
	before := d.params.Bindings()
	d.holdForCheckpoint(r)
	r.Fail(d.checkNotMoved(r, before))
	rule.Announce(r, d, rule.Guard)
	d.inner.State(r)

	names := d.sortedNames()
	root := rule.FreeRoot("delayed", d.cfg.Depth, func(root string) bool {
		return r.Taken(root+names[0]+".applied") || d.cfg.Adaptive && rule.TakenForAny(r, d.params, root, "rule")
	})
	if d.cfg.Adaptive {
		d.corrector.engine.StateUnder(r, root)
	}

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
func (d *optimizer[A]) checkNotMoved(r *state.Registry, before []params.Binding) error {
	for i, b := range d.params.All() {
		old := params.Data[A](&before[i])
		if moved := len(old) != b.Size || b.Size > 0 && &old[0] != &params.Data[A](b)[0]; moved && r.Taken(b.Name()) {
			return fmt.Errorf("%q was rebound while the checkpoint waited for the Delayed; list the Delayed before the Params, or use Do", b.Name())
		}
	}
	return nil
}

// sortedNames returns the names of the parameters, or one empty name if there are none.
func (d *optimizer[A]) sortedNames() []string {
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
func (d *optimizer[A]) countsState(r *state.Registry, prefix string, applied int, now *Stats) {
	stats := Stats{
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
func (d *optimizer[A]) queueState(r *state.Registry, prefix string) (loaded []queuedGradient) {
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
		rule.TakePending(r, name)
		r.Fail(d.checkQueued(age))
		encoded, g := state.Slice[byte](r, name, nil), store.NewAnyGradients(d.params, kernels.Size[A]())
		if r.Err() != nil {
			return nil
		}
		r.Fail(g.Decode(encoded, true))
		loaded = append(loaded, queuedGradient{g: g, age: age, loaded: true})
	}
	return loaded
}
