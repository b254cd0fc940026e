// Package state is how a type says what it must have saved. It does no I/O:
// it is to package checkpoint what encoding is to encoding/json.
//
// A [Part] has one method, which serves both saving and loading. It names the
// part's memory and changes nothing itself:
//
//	func (o *MyOptimizer) State(r *state.Registry) {
//		state.Tensor(r, "state.w.velocity", o.velocity)
//		state.Scalar(r, "state.w.step", &o.step)
//	}
//
// A load first calls State on every part, and writes to the named memory only
// when all of them fit. That is what makes it all or nothing.
//
// State whose size varies, or that needs checking, uses [Value] and [Slice].
// They return what was passed in when saving and what the file holds when
// loading, so one piece of code describes both directions:
//
//	func (q *Queue) State(r *state.Registry) {
//		items := state.Slice(r, "queue.items", q.items)
//		if len(items) > q.capacity {
//			r.Fail(fmt.Errorf("%d items do not fit in %d", len(items), q.capacity))
//		}
//		r.OnLoad(func() { q.items = items })
//	}
//
// [Export], [Import] and [Source] are for writing another storage format. Most
// programs call checkpoint.Save and checkpoint.Load instead.
package state
