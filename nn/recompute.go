package nn

import (
	"bytes"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/mem"
)

// Recompute runs f and keeps only its result, and Backward runs f again. The
// values that f makes are stale once it returns. Their memory is that of one
// call, however many calls there are. Dropout masks, inside f and after it, are
// those that the same code draws without Recompute.
//
// f may use any earlier value, and must do the same both times. So give it its
// own copy of a variable that changes later:
//
//	for _, block := range blocks {
//		in := x
//		x = t.Recompute(func() nn.Value[float32] { return block.Forward(in) })
//	}
func (t *Tape[A]) Recompute(f func() Value[A]) Value[A] {
	if f == nil {
		t.fail(grad.ErrConfig, "the function is nil")
	}
	if t.Err() != nil {
		return t.nothing()
	}
	masks, s := t.masks, t.enter()
	out := t.call(f, s)
	if out == nil {
		return t.nothing()
	}
	result, needsGrad := out.buffer, out.needsGrad
	t.leave(s)

	// The result moves down into the memory that has just been freed, so that it leaves no gap.
	n := t.result(recomputed[A]{}, result.rows, result.cols)
	copy(n.data, result.data)
	n.needsGrad, n.recompute, n.mask = needsGrad, f, masks
	return n.value()
}

// scope is the state of a tape before one call of Recompute's function.
type scope struct {
	nodes, held int
	epoch       uint64 // changes with each Reset
}

// replay is the places of the nodes that a function must not use when Backward
// runs it again: its own result, and all that came after.
type replay struct{ first, end int }

func (t *Tape[A]) enter() scope {
	if t.scopes == 0 {
		t.outermost = len(t.nodes)
	}
	t.scopes++
	return scope{len(t.nodes), len(t.held), t.failed.serial}
}

// call runs f in a scope, and returns its result. After a mistake it returns
// nil, and the scope need not be left.
func (t *Tape[A]) call(f func() Value[A], s scope) *node[A] {
	out := f()
	if t.failed.serial != s.epoch {
		t.fail(grad.ErrConfig, "the tape was reset inside Recompute")
	}
	t.admit(out)
	if t.err != nil {
		return nil
	}
	return t.unpacked(out.node)
}

// leave frees all that was made in a scope.
func (t *Tape[A]) leave(s scope) {
	for _, n := range t.nodes[s.nodes:] {
		if n.hasGrad {
			t.release(n.grad)
		}
	}
	for _, block := range t.held[s.held:] {
		t.memory.Release(block)
	}
	t.dropNodes(s.nodes)
	t.held = t.held[:s.held]
	t.scopes--
}

// refuseLater records a mistake if a function that runs again uses a value that it could not have used the first time.
func (t *Tape[A]) refuseLater(n *node[A]) {
	for _, r := range t.replays {
		if r.first <= n.place && n.place < r.end {
			t.fail(grad.ErrConfig, "when Backward ran Recompute's function again, it used a value from after its first run; "+
				"give it its own copy of each variable that changes later")
		}
	}
}

type recomputed[A Float] struct{}

func (recomputed[A]) Backward(t *Tape[A], n *node[A]) {
	masks, s := t.masks, t.enter()
	t.masks, t.replays = n.mask, append(t.replays, replay{n.place, s.nodes})
	out := t.call(n.recompute, s)
	if out == nil {
		return
	}
	if out.rows != n.rows || out.cols != n.cols || !bytes.Equal(mem.Bytes(out.data), mem.Bytes(n.data)) {
		t.fail(grad.ErrConfig, "Recompute's function gave another result when it ran again, of %s after %s; "+
			"what it reads must not change before Backward", out.shape(), n.shape())
		return
	}
	t.send(out, n.grad)
	t.propagate(s.nodes, false)
	if t.err == nil {
		t.leave(s)
		t.masks, t.replays = masks, t.replays[:len(t.replays)-1]
	}
}
