package grad

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/store"
	"github.com/gradfold/gradfold/state"
)

// MicroBatchTrainer reaches an effective batch size from smaller micro-batches.
// It is an [Accumulator] for code that has lists of tensors and no [Params]:
// the first micro-batch fixes their number and shapes.
type MicroBatchTrainer[A Float, D Dimension] struct {
	_                [0]func()
	micro, effective int
	mode             Mode
	acc              *Accumulator[A] // nil before the first micro-batch
	result           []Tensor[A, D]
}

// NewMicroBatchTrainer needs 0 < microBatchSize <= effectiveBatchSize.
func NewMicroBatchTrainer[A Float, D Dimension](microBatchSize, effectiveBatchSize int, mode Mode) (*MicroBatchTrainer[A, D], error) {
	if microBatchSize < 1 {
		return nil, fmt.Errorf("%w: the micro-batch size must be at least 1, got %d", ErrConfig, microBatchSize)
	}
	t := &MicroBatchTrainer[A, D]{micro: microBatchSize, mode: mode}
	if err := t.SetEffectiveBatchSize(effectiveBatchSize); err != nil {
		return nil, err
	}
	return t, nil
}

func (t *MicroBatchTrainer[A, D]) made() bool { return t.MicroBatchSize() > 0 }

func (t *MicroBatchTrainer[A, D]) config(effective int) Config {
	return Config{Target: float64(effective), Mode: t.mode}
}

// MicroBatchSize returns the samples that ProcessMicroBatch counts.
func (t *MicroBatchTrainer[A, D]) MicroBatchSize() int {
	if t == nil {
		return 0
	}
	return t.micro
}

// EffectiveBatchSize returns the samples that make a step.
func (t *MicroBatchTrainer[A, D]) EffectiveBatchSize() int {
	if t == nil {
		return 0
	}
	return t.effective
}

// SetEffectiveBatchSize changes that number, for the open window too.
func (t *MicroBatchTrainer[A, D]) SetEffectiveBatchSize(n int) error {
	if !t.made() {
		return check.Uninitialized("MicroBatchTrainer")
	}
	if n < t.micro {
		return fmt.Errorf("%w: the effective batch size must be at least the micro-batch size, %d, got %d", ErrConfig, t.micro, n)
	}
	cfg := t.config(n)
	if err := cfg.check(); err != nil {
		return err
	}
	t.effective = n
	if t.acc != nil {
		t.acc.core.cfg = cfg
	}
	return nil
}

// ProcessMicroBatch adds the gradients of MicroBatchSize samples.
func (t *MicroBatchTrainer[A, D]) ProcessMicroBatch(gradients []Tensor[A, D]) error {
	return t.ProcessSized(t.MicroBatchSize(), gradients)
}

// ProcessSized adds the gradients of any number of samples.
func (t *MicroBatchTrainer[A, D]) ProcessSized(samples int, gradients []Tensor[A, D]) (err error) {
	if !t.made() {
		return check.Uninitialized("MicroBatchTrainer")
	}
	acc := t.acc
	if acc == nil {
		shapes := make([][]int, len(gradients))
		for i := range gradients {
			shapes[i] = axes(&gradients[i].shape)
		}
		acc, err = t.accumulatorFor(shapes)
		if err != nil {
			return err
		}
	}
	describe := func(p store.Plan, _ int) error { return appendTensors(p, acc.core.sum.Params(), gradients) }
	if err := acc.core.add(1, func(int) float64 { return float64(samples) }, describe); err != nil {
		return err
	}
	t.acc = acc
	return nil
}

func (t *MicroBatchTrainer[A, D]) accumulatorFor(shapes [][]int) (*Accumulator[A], error) {
	if len(shapes) == 0 {
		return nil, fmt.Errorf("%w: a micro-batch needs at least one tensor, got none", ErrShape)
	}
	var ps Params[A]
	for i, shape := range shapes {
		size, err := check.Elements(shape)
		if err == nil {
			_, err = ps.core().Add(fmt.Sprint("tensor", i), mem.Untyped{}, size, kernels.Size[A](), shape)
		}
		if err != nil {
			return nil, err
		}
	}
	return NewAccumulator(&ps, t.config(t.effective))
}

// missing returns the samples that the window still needs.
func (t *MicroBatchTrainer[A, D]) missing() float64 {
	return max(0, float64(t.effective)-t.acc.Weight())
}

// NextSize returns the size of micro-batch that lands exactly on the effective
// batch. For sizes of 32 and 100 it gives 32, 32, 32 and 4, and then 0.
func (t *MicroBatchTrainer[A, D]) NextSize() int {
	if !t.made() || t.missing() >= float64(t.micro) {
		return t.MicroBatchSize()
	}
	return int(t.missing())
}

// ReadyForStep reports whether the samples have reached the effective batch size.
func (t *MicroBatchTrainer[A, D]) ReadyForStep() bool { return t.made() && t.missing() == 0 }

// Progress returns the share of the effective batch that is in, from 0 to 1.
func (t *MicroBatchTrainer[A, D]) Progress() float64 {
	if !t.made() {
		return 0
	}
	return min(1, t.acc.Weight()/float64(t.effective))
}

// AccumulatedGradients closes the window, as [Accumulator.Take] does, and
// returns the combined gradients. They are valid until the next micro-batch.
func (t *MicroBatchTrainer[A, D]) AccumulatedGradients() ([]Tensor[A, D], error) {
	if !t.made() {
		return nil, check.Uninitialized("MicroBatchTrainer")
	}
	if t.acc == nil {
		return nil, fmt.Errorf("%w: there has been no micro-batch", ErrEmpty)
	}
	g, err := t.acc.Take()
	if err != nil {
		return nil, err
	}
	ps := t.acc.core.sum.Params()
	entries, err := store.For[A](g.core(), ps)
	if err != nil {
		return nil, err
	}
	t.acc.core.sum.ApplyScale(g.core())
	t.result = slices.Grow(t.result[:0], len(entries))[:len(entries)]
	for i, e := range entries {
		// The caller may have reordered the tensors that it got last time.
		if b := &ps.Bindings()[e.Param]; !b.HasShape(axes(&t.result[i].shape)) {
			t.result[i].shape = shapeOf[D](b.Shape())
		}
		t.result[i].data = e.Values
	}
	return t.result, nil
}

// State makes the shapes and the open window a [state.Part].
func (t *MicroBatchTrainer[A, D]) State(r *state.Registry) {
	const prefix = "gradfold.microbatch."
	if !t.made() {
		r.Fail(check.Uninitialized("MicroBatchTrainer"))
		return
	}
	var own [][]int
	if t.acc != nil {
		for _, b := range t.acc.core.sum.Params().All() {
			own = append(own, b.Shape())
		}
	}
	var shapes [][]int
	for i := range state.Value(r, prefix+"tensors", len(own)) {
		var shape []int
		if i < len(own) {
			shape = own[i]
		}
		shape = state.Slice(r, fmt.Sprint(prefix, "tensor", i, ".shape"), shape)
		if rank := len(*new(D)); !isDyn[D]() && len(shape) != rank {
			r.Fail(fmt.Errorf("tensor %d should have %d axes, and has the shape %v", i, rank, shape))
		}
		if r.Err() != nil {
			return
		}
		shapes = append(shapes, shape)
	}
	acc := t.acc
	switch {
	case len(shapes) == 0:
		r.OnLoad(func() { t.acc = nil })
		return
	case acc == nil:
		var err error
		acc, err = t.accumulatorFor(shapes)
		if err != nil {
			r.Fail(err)
			return
		}
	case !slices.EqualFunc(shapes, own, slices.Equal):
		r.Fail(fmt.Errorf("the tensors should have the shapes %v, and have %v", own, shapes))
	}
	acc.core.stateUnder(r, prefix)
	r.OnLoad(func() { t.acc = acc })
}
