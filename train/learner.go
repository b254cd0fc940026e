package train

import (
	"context"
	"unsafe"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/pipeline"
)

// accumulator has those methods of grad.Accumulator that name no element type.
type accumulator interface {
	state.Part
	Pending() int
	Weight() float64
	Target() float64
	Windows() int
	Ready() bool
	Reset()
	NoiseScale() (float64, bool)
	AllReduce(context.Context, grad.Collective) error
}

// learner moves gradients from the devices through the accumulator to the optimizer.
// Taking a window's gradient cannot be undone, so it is held until a step succeeds.
type learner interface {
	add(results []*pipeline.Result) error // all of them or none
	take() error
	holding() bool
	check(lr float64) error
	step(lr float64) error
	release()

	norm() float64 // of the held gradient, before clipping
	normOf(param string) (float64, bool)

	emptyWindow() state.Part // the accumulator as it would be after Reset
	encodeHeld() ([]byte, error)
	decodeHeld(encoded []byte) (install func(), err error)
}

// typedLearner is the learner for one element type.
type typedLearner[A grad.Float] struct {
	optimizer opt.Optimizer[A]
	acc       *grad.Accumulator[A]
	held      *grad.Gradients[A]
	finished  []grad.Batch[A] // by device, its latest gradients
	together  []grad.Batch[A] // scratch memory of add
}

func newLearner[A grad.Float](optimizer opt.Optimizer[A], cfg grad.Config, devices int) (*typedLearner[A], error) {
	acc, err := grad.NewAccumulator(optimizer.Params(), cfg)
	return &typedLearner[A]{optimizer: optimizer, acc: acc, finished: make([]grad.Batch[A], devices)}, err
}

func (l *typedLearner[A]) weights() *weights {
	trained := l.optimizer.Params()
	all := (*grad.Params[A])((*store.Params[A])(trained).Whole())
	w := &weights{all: all, bits: 8 * int(unsafe.Sizeof(A(0)))}
	w.Weights, w.Optimizer = trained, l.optimizer
	w.list = func() (params []parameter) {
		for p := range all.All() {
			_, isTrained := trained.Lookup(p.Name())
			params = append(params, parameter{p.Name(), p.Shape(), isTrained})
		}
		return params
	}
	return w
}

func (l *typedLearner[A]) add(results []*pipeline.Result) error {
	if len(results) == 1 {
		only := &l.finished[results[0].Device]
		return l.acc.Add(only.Weight, only.Grads...)
	}
	l.together = l.together[:0]
	for _, result := range results {
		l.together = append(l.together, l.finished[result.Device])
	}
	return l.acc.AddAll(l.together...)
}

func (l *typedLearner[A]) take() (err error) {
	l.held, err = l.acc.Take()
	return err
}

func (l *typedLearner[A]) holding() bool                       { return l.held != nil }
func (l *typedLearner[A]) check(lr float64) error              { return l.optimizer.Check(l.held, lr) }
func (l *typedLearner[A]) step(lr float64) error               { return l.optimizer.Step(l.held, lr) }
func (l *typedLearner[A]) release()                            { l.held = nil }
func (l *typedLearner[A]) norm() float64                       { return l.held.UnclippedNorm() }
func (l *typedLearner[A]) normOf(param string) (float64, bool) { return l.held.NormOf(param) }

func (l *typedLearner[A]) emptyWindow() state.Part {
	empty := l.acc.Clone()
	empty.Reset()
	return empty
}

func (l *typedLearner[A]) encodeHeld() ([]byte, error) {
	if l.held == nil {
		return nil, nil
	}
	return l.held.MarshalBinary()
}

func (l *typedLearner[A]) decodeHeld(encoded []byte) (install func(), err error) {
	if len(encoded) == 0 {
		return l.release, nil
	}
	held := grad.NewGradients(l.optimizer.Params())
	return func() { l.held = held }, (*store.Gradients[A])(held).Decode(encoded, true)
}
