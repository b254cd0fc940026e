package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/sweep"
	"github.com/gradfold/gradfold/state"
)

// Params is a set of parameters, or a view of one. A nil Params reads as empty.
type Params[A Float] struct {
	_    [0]func()
	set  *set[A]
	view *view // nil for all of the set
}

func (p *Params[A]) ensure() *set[A] {
	if p.set == nil {
		p.set = newSet(&family{}, &table[A]{}, map[string]int{}, nil)
	}
	return p.set
}

func newSet[A Float](f *family, t *table[A], byName map[string]int, present *view) *set[A] {
	s := &set[A]{family: f, byName: byName}
	s.table.Store(t)
	s.whole = &Params[A]{set: s, view: present}
	return s
}

// Bindings returns every parameter of the whole set, by index.
func (p *Params[A]) Bindings() []Binding[A] {
	if p == nil || p.set == nil {
		return nil
	}
	return p.set.bindings()
}

// Handle returns the handle of the parameter at an index.
func (p *Params[A]) Handle(index int) Handle[A] { return Handle[A]{p.set, p.Bindings()[index].def} }

// Lookup returns the index of a parameter of the view.
func (p *Params[A]) Lookup(name string) (index int, ok bool) {
	if p == nil || p.set == nil {
		return 0, false
	}
	index, ok = p.set.byName[name]
	return index, ok && p.Has(index)
}

// Add adds a parameter. An empty shape is a scalar.
func (p *Params[A]) Add(name string, data []A, shape []int) (Handle[A], error) {
	return p.add(name, data, len(data), shape)
}

// AddShape adds a parameter that has no values, for accumulating alone.
func (p *Params[A]) AddShape(name string, size int, shape []int) (Handle[A], error) {
	return p.add(name, nil, size, shape)
}

func (p *Params[A]) add(name string, data []A, size int, shape []int) (Handle[A], error) {
	if err := p.checkAdd(name, data, size, shape); err != nil {
		return Handle[A]{}, err
	}
	s := p.ensure()
	t := s.table.Load()
	b := Binding[A]{def: &def{name: name, index: len(t.bindings), scalar: true, row: 1, initialSize: size}, rows: 1, Size: size, Data: data}
	if len(shape) > 0 {
		b.rows, b.def.scalar, b.def.tail = shape[0], false, slices.Clone(shape[1:])
		b.def.row, _ = check.Elements(shape[1:]) // check.Shape has multiplied these
	}
	s.byName[name] = b.def.index
	t.bindings = append(t.bindings, b)
	t.memory.Insert(mem.RangeOf(data))
	return Handle[A]{s, b.def}, nil
}

func (p *Params[A]) checkAdd(name string, data []A, size int, shape []int) error {
	switch {
	case p == nil:
		return fmt.Errorf("%w: cannot add %q to a nil Params", check.ErrConfig, name)
	case p.view != nil:
		return fmt.Errorf("%w: cannot add %q to a view; add it to the whole set", check.ErrConfig, name)
	case p.set != nil && p.set.sealed.Load():
		return fmt.Errorf("%w: cannot add %q: the set is sealed; add every parameter before you make an accumulator, an optimizer or Gradients", check.ErrConfig, name)
	case name == "" || !utf8.ValidString(name):
		return fmt.Errorf("%w: a name must be UTF-8 and not empty, got %q", check.ErrParam, name)
	case name == "__metadata__" || strings.HasPrefix(name, "state.") || strings.HasPrefix(name, "gradfold."):
		return fmt.Errorf(`%w: %q is reserved: checkpoints use "__metadata__" and the names under "state." and "gradfold."`, check.ErrParam, name)
	}
	if _, taken := p.Lookup(name); taken {
		return fmt.Errorf("%w: %q has been added already", check.ErrParam, name)
	}
	if err := check.Shape(shape, size); err != nil {
		return fmt.Errorf("parameter %q: %w", name, err)
	}
	if p.set == nil {
		return nil
	}
	return p.set.table.Load().checkApart(name, data)
}

// checkApart refuses data that overlaps another parameter.
func (t *table[A]) checkApart(name string, data []A) error {
	at := mem.RangeOf(data)
	if !t.memory.Overlaps(at) {
		return nil
	}
	other := slices.IndexFunc(t.bindings, func(b Binding[A]) bool { return b.Name() != name && at.Overlaps(mem.RangeOf(b.Data)) })
	return fmt.Errorf("%w: the memory of %q overlaps that of %q; add a tied weight once", check.ErrParam, name, t.bindings[other].Name())
}

// Rebind moves a parameter to other memory, which may hold more rows.
func (p *Params[A]) Rebind(name string, data []A) error {
	index, ok := p.Lookup(name)
	if !ok {
		return fmt.Errorf("%w: cannot rebind %q, which is not in the set", check.ErrParam, name)
	}
	old := p.set.table.Load()
	b := old.bindings[index]
	if n := len(data); n != b.Size {
		if n < b.Size || b.def.scalar || b.def.row == 0 || n%b.def.row != 0 {
			return fmt.Errorf("%w: %q has the shape %v and may only gain whole rows, got %d elements", check.ErrShape, name, b.Shape(), n)
		}
		b.rows = n / b.def.row
	}
	t := &table[A]{bindings: slices.Clone(old.bindings), memory: old.memory.Clone()}
	t.memory.Remove(mem.RangeOf(b.Data))
	b.Size, b.Data = len(data), data
	if err := t.checkApart(name, data); err != nil {
		return err
	}
	t.bindings[index] = b
	t.memory.Insert(mem.RangeOf(data))
	p.set.table.Store(t)
	return nil
}

// Clone copies the values of the view's parameters into a set of its own.
func (p *Params[A]) Clone() *Params[A] {
	if p == nil {
		return &Params[A]{}
	}
	s := p.ensure()
	t := &table[A]{bindings: slices.Clone(s.bindings())}
	sizes := make([]int, len(t.bindings))
	for i, b := range p.All() {
		sizes[i] = b.Size
	}
	for i, data := range mem.Carve[A](sizes) {
		b := &t.bindings[i]
		mem.Copy(data, b.Data)
		b.Data = data
		t.memory.Insert(mem.RangeOf(data))
	}
	clone := newSet(s.family, t, maps.Clone(s.byName), p.view)
	clone.base = s.base
	clone.parallelism.SetWorkers(s.parallelism.Workers())
	return &Params[A]{set: clone, view: p.view}
}

// Seal ends adding.
func (p *Params[A]) Seal() {
	if p != nil {
		p.ensure().sealed.Store(true)
	}
}

// SetWorkers caps the goroutines that work on the whole set.
func (p *Params[A]) SetWorkers(n int) {
	if p != nil {
		p.ensure().parallelism.SetWorkers(n)
	}
}

// Parallelism returns how passes over a sealed set are run.
func (p *Params[A]) Parallelism() *sweep.Parallelism { return &p.set.parallelism }

// Loads counts the checkpoints that have been loaded into a sealed set.
func (p *Params[A]) Loads() int64 { return p.set.loads.Load() }

// SetBase sets the fingerprint of the frozen values that the set is trained on.
func (p *Params[A]) SetBase(fingerprint string) {
	if p != nil {
		p.ensure().base = fingerprint
	}
}

// baseState saves or compares the fingerprint. Its tag is named after the set's
// first parameter, so that several sets can share a file, as can views of one.
func (p *Params[A]) baseState(r *state.Registry) {
	if p.Len() == 0 {
		return
	}
	tag := "gradfold.frozen_base." + p.Bindings()[0].Name()
	switch {
	case r.Taken(tag):
	case p.set.base != "":
		r.Tag(tag, p.set.base)
	case r.Has(tag):
		r.Fail(fmt.Errorf("the file was trained on a frozen base (%q), and these parameters have none", tag))
	}
}

// State names the values of the view's parameters, and the fingerprint of their base.
func (p *Params[A]) State(r *state.Registry) {
	p.baseState(r)
	for _, b := range p.All() {
		state.Tensor(r, b.Name(), b.Data, b.Shape()...)
	}
	if p != nil && p.set != nil {
		r.OnLoad(func() { p.set.loads.Add(1) })
	}
}
