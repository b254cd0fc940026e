package gorgonia

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"gorgonia.org/gorgonia"

	"github.com/gradfold/gradfold/grad"
)

// binding is a model's nodes as parameters, matched by position as in Gorgonia's solvers.
type binding[A float32 | float64] struct {
	params  grad.Params[A]
	handles []grad.Param[A, grad.Dyn]
	nodes   []gorgonia.ValueGrad

	// These are kept between steps to save allocations.
	values    [][]A
	gradients []memory[A]
	grads     []grad.Grad[A]
}

func bind[A float32 | float64](model []gorgonia.ValueGrad) (*binding[A], error) {
	n := len(model)
	b := &binding[A]{nodes: slices.Clone(model), values: make([][]A, n), gradients: make([]memory[A], n), grads: make([]grad.Grad[A], n)}
	for i, node := range model {
		name := b.nameFor(node, i)
		data, err := weightsOf[A](node, name)
		if err != nil {
			return nil, err
		}
		var p grad.Param[A, grad.Dyn]
		if shape := node.Value().Shape(); len(shape) > 0 {
			p, err = b.params.Add(name, data, shape...)
		} else {
			p, err = b.params.Add(name, data)
		}
		if err != nil {
			return nil, err
		}
		b.handles = append(b.handles, p)
	}
	return b, nil
}

// nameFor prefers the node's own name, which Gorgonia does not require to be
// present or unique.
func (b *binding[A]) nameFor(node gorgonia.ValueGrad, i int) string {
	name := ""
	if namer, ok := node.(gorgonia.Namer); ok && !isNil(node) {
		name = namer.Name()
	}
	// An unnamed input calls itself "%!s(<nil>)()".
	if name == "" || strings.HasPrefix(name, "%!") {
		return fmt.Sprintf("node#%d", i)
	}
	if _, taken := b.params.Lookup(name); taken {
		return fmt.Sprintf("%s#%d", name, i)
	}
	return name
}

func isNil(node gorgonia.ValueGrad) bool { return node == nil || node == (*gorgonia.Node)(nil) }

func weightsOf[A float32 | float64](node gorgonia.ValueGrad, name string) ([]A, error) {
	if isNil(node) {
		return nil, fmt.Errorf("%w: %q is nil", grad.ErrParam, name)
	}
	m, err := memoryOf[A](node.Value())
	if err == nil && m.view != nil {
		err = errors.New("is transposed or has gaps: bind its Materialize instead")
	}
	if err != nil {
		return nil, fmt.Errorf("%w: the value of %q %w", grad.ErrShape, name, err)
	}
	return m.data, nil
}

// follow moves each parameter to the memory that its node has now, which
// gorgonia.Let may have replaced.
func (b *binding[A]) follow(model []gorgonia.ValueGrad) (err error) {
	if len(model) != len(b.handles) {
		return fmt.Errorf("%w: the model has %d nodes, expected the %d that it had at first", grad.ErrParam, len(model), len(b.handles))
	}
	for i, p := range b.handles {
		if b.values[i], err = weightsOf[A](model[i], p.Name()); err != nil {
			return err
		}
		if len(b.values[i]) != len(p.Data()) {
			return fmt.Errorf("%w: the value of %q has %d elements, expected %d", grad.ErrShape, p.Name(), len(b.values[i]), len(p.Data()))
		}
	}
	err = b.rebindMoved(func(values []A) []A { return values })
	if errors.Is(err, grad.ErrParam) {
		// One node may have got the memory that another has left, so let go of it all first.
		err = b.rebindMoved(slices.Clone[[]A])
		if err == nil {
			err = b.rebindMoved(func(values []A) []A { return values })
		}
	}
	if err == nil {
		copy(b.nodes, model)
	}
	return err
}

func (b *binding[A]) rebindMoved(to func(values []A) []A) error {
	for i, p := range b.handles {
		if values := b.values[i]; len(values) > 0 && &values[0] != &p.Data()[0] {
			if err := b.params.Rebind(p.Name(), to(values)); err != nil {
				return err
			}
		}
	}
	return nil
}

// readGradients returns the nodes' gradients, which are valid until zeroGradients.
func (b *binding[A]) readGradients() ([]grad.Grad[A], error) {
	for i, p := range b.handles {
		value, err := b.nodes[i].Grad()
		if err != nil {
			return nil, fmt.Errorf("%w: %q has no gradient: %w", grad.ErrParam, p.Name(), err)
		}
		if b.gradients[i], err = memoryOf[A](value); err != nil {
			return nil, fmt.Errorf("%w: the gradient of %q %w", grad.ErrShape, p.Name(), err)
		}
		b.grads[i] = p.Dense(b.gradients[i].values())
	}
	return b.grads, nil
}

func (b *binding[A]) zeroGradients() {
	for _, g := range b.gradients {
		g.zero()
	}
}
