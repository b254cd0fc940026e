package hf

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/peft"
	"github.com/gradfold/gradfold/hf/internal/unsupported"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/nn"
)

// LoRA describes low-rank adapters (Hu et al., 2021). A layer's weight W stays frozen, and acts as
// W + Alpha/Rank·B·A, where A has Rank rows and B starts at zero.
type LoRA struct {
	_ [0]func()

	// Rank turns the adapters on.
	Rank int

	// An Alpha of 0 means Rank. Dropout applies to an adapter's input.
	Alpha, Dropout float64

	// Targets are the ends of the names of the layers to adapt, such as "q_proj", as PEFT's target_modules are.
	// Each must match a layer. None means every linear layer but the head.
	Targets []string
}

// adapter is the LoRA of one linear layer.
type adapter[A grad.Float] struct {
	peft.Settings
	down, up *weight[A] // A and B
}

// adapt declares an adapter on a layer.
func (p *parts[A]) adapt(l *linear[A], s peft.Settings) error {
	out, in := l.weight.size()
	l.adapter = &adapter[A]{s, p.weight(l.name, "lora_A.weight", s.Rank, in), p.weight(l.name, "lora_B.weight", out, s.Rank)}
	l.adapter.down.belongToAdapter()
	l.adapter.up.belongToAdapter()
	return s.Check()
}

// belongToAdapter makes a weight one that is trained and saved with the adapters.
func (w *weight[A]) belongToAdapter() { w.inAdapter, w.trained = w.name, true }

// factors returns the two matrices whose product the adapter adds to its layer's result.
func (a *adapter[A]) factors(x nn.Value[A]) (down, up nn.Value[A]) {
	t := x.Tape()
	return nn.Scale(nn.MatMulT(nn.Dropout(x, a.Dropout), a.down.on(t)), a.Scale()), a.up.on(t)
}

// addTo merges the adapter into some rows of its layer's weight, from the row first on. It overwrites change,
// which is as long as band.
func (a *adapter[A]) addTo(band []A, first int, change []A) error {
	_, in := a.down.size()
	rows := len(band) / in
	up := matrix.Of(a.up.data()[first*a.Rank:][:rows*a.Rank], rows, a.Rank)
	if err := matrix.Mul(matrix.Of(change, rows, in), up, matrix.Of(a.down.data(), a.Rank, in)); err != nil {
		return err
	}
	scale := A(a.Scale())
	for i := range band {
		band[i] += A(scale * change[i])
	}
	return nil
}

func (p *parts[A]) hasAdapters() bool {
	return slices.ContainsFunc(p.linears, func(l *linear[A]) bool { return l.adapter != nil })
}

// trainsInFull reports whether a weight is trained beside the adapters, as a classifier's head and any new layer are.
func (m *Model[A]) trainsInFull(w *weight[A]) bool {
	return w.isNew || m.labels != nil && w.module == m.head.name
}

func (m *Model[A]) trainHeadInFull() {
	for _, w := range m.weights {
		if m.trainsInFull(w) {
			w.belongToAdapter()
		}
	}
}

// addLoRA declares new adapters.
func (m *Model[A]) addLoRA(o LoRA) error {
	m.trainHeadInFull()
	if err := m.checkTargets(o.Targets); err != nil {
		return err
	}
	settings := peft.Settings{Rank: o.Rank, Alpha: cmp.Or(o.Alpha, float64(o.Rank)), Dropout: o.Dropout}
	for _, l := range m.linears {
		selected := slices.ContainsFunc(o.Targets, func(target string) bool { return m.selects(target, l) })
		if l.weight.trained || !selected && (len(o.Targets) > 0 || l == m.head) {
			continue
		}
		if err := m.adapt(l, settings); err != nil {
			return err
		}
		// A starts as a linear layer of PyTorch does.
		bound := 1 / math.Sqrt(float64(l.weight.shape[1]))
		l.adapter.down.startFrom(nn.Uniform(-bound, bound))
		l.adapter.up.startFrom(nn.Constant(0))
	}
	if !m.hasAdapters() {
		return fmt.Errorf("%w: LoRA's targets %q match only layers that are trained in full", grad.ErrConfig, o.Targets)
	}
	return nil
}

func (m *Model[A]) selects(target string, l *linear[A]) bool {
	return peft.Selects(target, l.name) || target == peft.AllLinear && l != m.head
}

func (m *Model[A]) checkTargets(targets []string) error {
	for _, target := range targets {
		for _, e := range m.embeddings {
			if peft.Selects(target, e.table.module) {
				return unsupported.Errorf("LoRA on the embedding %s", e.table.module)
			}
		}
		if !slices.ContainsFunc(m.linears, func(l *linear[A]) bool { return m.selects(target, l) }) {
			return fmt.Errorf("%w: LoRA's target %q matches no linear layer; the first is %s", grad.ErrConfig, target, m.linears[0].name)
		}
	}
	return nil
}
