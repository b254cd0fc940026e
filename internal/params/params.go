package params

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/sweep"
)

// Params is a set of parameters, or a view of one. A nil Params reads as empty.
type Params struct {
	set  *set
	view *view // nil for all of the set
}

// Of is a Params whose values are of type A. grad.Params is defined as this, so
// gradfold's packages convert a pointer to reach the methods that users do not see.
type Of[A any] struct {
	_ [0]func()
	_ [0]A
	_ Params
}

// Untyped returns the Params that o is, or nil.
func (o *Of[A]) Untyped() *Params { return (*Params)(unsafe.Pointer(o)) }

// Typed is the inverse of [Of.Untyped].
func Typed[A any](p *Params) *Of[A] { return (*Of[A])(unsafe.Pointer(p)) }

// ensure returns the set, which it makes on first use. A nil p gets one that nothing keeps.
func (p *Params) ensure() *set {
	if p == nil {
		p = &Params{}
	}
	if p.set == nil {
		p.set = newSet(&family{}, &table{}, map[string]int{}, nil)
	}
	return p.set
}

func newSet(f *family, t *table, byName map[string]int, present *view) *set {
	s := &set{family: f, byName: byName}
	s.table.Store(t)
	s.whole = &Params{set: s, view: present}
	return s
}

// Bindings returns every parameter of the whole set, by index.
func (p *Params) Bindings() []Binding {
	if p == nil || p.set == nil {
		return nil
	}
	return p.set.bindings()
}

// Handle returns the handle of the parameter at an index.
func (p *Params) Handle(index int) Handle { return Handle{p.set, p.Bindings()[index].Def} }

// Find returns the index of a parameter of the whole set.
func (p *Params) Find(name string) (index int, ok bool) {
	if p != nil && p.set != nil {
		index, ok = p.set.byName[name]
	}
	return index, ok
}

// Lookup is Find for a parameter of the view.
func (p *Params) Lookup(name string) (index int, ok bool) {
	index, ok = p.Find(name)
	return index, ok && p.Has(index)
}

// Add adds a parameter of size elements, each of elementSize bytes. An empty shape
// is a scalar. A parameter that is only accumulated for may have no data.
func (p *Params) Add(name string, data mem.Untyped, size, elementSize int, shape []int) (Handle, error) {
	def := &Def{Name: name, Index: len(p.Bindings()), Scalar: true, Row: 1, InitialSize: size, ElementSize: elementSize}
	b := Binding{Def: def, rows: 1, Size: size, data: data}
	if err := p.checkAdd(&b, shape); err != nil {
		return Handle{}, err
	}
	s := p.ensure()
	t := s.table.Load()
	if len(shape) > 0 {
		b.rows, b.Def.Scalar, b.Def.tail = shape[0], false, slices.Clone(shape[1:])
		b.Def.Row, _ = check.Elements(shape[1:]) // check.Shape has multiplied these
	}
	s.byName[name] = b.Def.Index
	t.bindings = append(t.bindings, b)
	t.memory.Insert(mem.RangeOf(b.bytes()))
	return Handle{s, b.Def}, nil
}

func (p *Params) checkAdd(b *Binding, shape []int) error {
	name := b.Name()
	switch {
	case p == nil:
		return fmt.Errorf("%w: cannot add %q to a nil Params", check.ErrConfig, name)
	case p.view != nil:
		return fmt.Errorf("%w: cannot add %q to a view; add it to the whole set", check.ErrConfig, name)
	case p.ensure().sealed.Load():
		return fmt.Errorf("%w: cannot add %q: the set is sealed; add every parameter before you make an accumulator, an optimizer or Gradients", check.ErrConfig, name)
	case name == "" || !utf8.ValidString(name):
		return fmt.Errorf("%w: a name must be UTF-8 and not empty, got %q", check.ErrParam, name)
	case name == "__metadata__" || strings.HasPrefix(name, "state.") || strings.HasPrefix(name, "gradfold."):
		return fmt.Errorf(`%w: %q is reserved: checkpoints use "__metadata__" and the names under "state." and "gradfold."`, check.ErrParam, name)
	}
	if _, taken := p.Lookup(name); taken {
		return fmt.Errorf("%w: %q has been added already", check.ErrParam, name)
	}
	if err := check.Shape(shape, b.Size); err != nil {
		return fmt.Errorf("parameter %q: %w", name, err)
	}
	return p.set.table.Load().checkApart(b)
}

// checkApart refuses data that overlaps another parameter.
func (t *table) checkApart(b *Binding) error {
	at := mem.RangeOf(b.bytes())
	if !t.memory.Overlaps(at) {
		return nil
	}
	other := slices.IndexFunc(t.bindings, func(o Binding) bool { return o.Def != b.Def && at.Overlaps(mem.RangeOf(o.bytes())) })
	return fmt.Errorf("%w: the memory of %q overlaps that of %q; add a tied weight once", check.ErrParam, b.Name(), t.bindings[other].Name())
}

// Rebind moves a parameter to other memory, which may hold more rows.
func (p *Params) Rebind(name string, data mem.Untyped) error {
	index, ok := p.Lookup(name)
	if !ok {
		return fmt.Errorf("%w: cannot rebind %q, which is not in the set", check.ErrParam, name)
	}
	old := p.set.table.Load()
	b := old.bindings[index]
	if n := data.Len; n != b.Size {
		if n < b.Size || b.Def.Scalar || b.Def.Row == 0 || n%b.Def.Row != 0 {
			return fmt.Errorf("%w: %q has the shape %v and may only gain whole rows, got %d elements", check.ErrShape, name, b.Shape(), n)
		}
		b.rows = n / b.Def.Row
	}
	t := &table{bindings: slices.Clone(old.bindings), memory: old.memory.Clone()}
	t.memory.Remove(mem.RangeOf(b.bytes()))
	b.Size, b.data = data.Len, data
	if err := t.checkApart(&b); err != nil {
		return err
	}
	t.bindings[index] = b
	t.memory.Insert(mem.RangeOf(b.bytes()))
	p.set.table.Store(t)
	return nil
}

// Clone copies the values of the view's parameters into a set of its own.
func (p *Params) Clone() *Params {
	if p == nil {
		return &Params{}
	}
	s := p.ensure()
	t := &table{bindings: slices.Clone(s.bindings())}
	sizes := make([]int, len(t.bindings))
	for i, b := range p.All() {
		sizes[i] = len(b.bytes())
	}
	for i, data := range mem.Carve[byte](sizes) {
		b := &t.bindings[i]
		mem.Copy(data, b.bytes())
		n := len(data) / b.Def.ElementSize
		b.data = mem.Untyped{First: mem.Erase(data).First, Len: n, Cap: n}
		t.memory.Insert(mem.RangeOf(b.bytes()))
	}
	clone := newSet(s.family, t, maps.Clone(s.byName), p.view)
	clone.base = s.base
	clone.parallelism.SetWorkers(s.parallelism.Workers())
	return &Params{set: clone, view: p.view}
}

// Seal ends adding.
func (p *Params) Seal() { p.ensure().sealed.Store(true) }

// SetWorkers caps the goroutines that work on the whole set.
func (p *Params) SetWorkers(n int) { p.ensure().parallelism.SetWorkers(n) }

// Parallelism returns how passes over a sealed set are run.
func (p *Params) Parallelism() *sweep.Parallelism { return &p.set.parallelism }

// Overlaps reports whether any of the addresses lie in a parameter of a sealed set.
func (p *Params) Overlaps(at mem.Range) bool { return p.set.table.Load().memory.Overlaps(at) }

// SameSet reports whether other is of p's sealed set.
func (p *Params) SameSet(other *Params) bool { return other.set == p.set }

// SameFamily reports whether other is of p's sealed set, or of a clone.
func (p *Params) SameFamily(other *Params) bool {
	return other.set != nil && other.set.family == p.set.family
}
