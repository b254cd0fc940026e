package params

import (
	"fmt"
	"strconv"

	"github.com/gradfold/gradfold/state"
)

// Loads counts the checkpoints that have been loaded into a sealed set.
func (p *Params) Loads() int64 { return p.set.loads.Load() }

// LoadedAt returns what Loads became in the latest load that filled a parameter, or 0.
func (p *Params) LoadedAt(index int) int64 {
	if index >= len(p.set.loadedAt) {
		return 0
	}
	return p.set.loadedAt[index]
}

// SetBase sets the fingerprint of the frozen values that the set is trained on.
func (p *Params) SetBase(fingerprint string) {
	quoted := strconv.Quote(fingerprint) // A tag must be UTF-8, and a raw hash is not.
	p.ensure().base = quoted[1 : len(quoted)-1]
}

// baseState saves or compares the fingerprint. Its tag is named after the set's
// first parameter, so that several sets can share a file, as can views of one.
func (p *Params) baseState(r *state.Registry) {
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
func (p *Params) State(r *state.Registry) {
	if p.Len() == 0 {
		return
	}
	p.baseState(r)
	var filled []int
	for i, b := range p.All() {
		if b.Def.ElementSize == 4 {
			state.Tensor(r, b.Name(), Data[float32](b), b.Shape()...)
		} else {
			state.Tensor(r, b.Name(), Data[float64](b), b.Shape()...)
		}
		if r.Has(b.Name()) {
			filled = append(filled, i)
		}
	}
	r.OnLoad(func() {
		s := p.set
		loads := s.loads.Add(1)
		s.loadedAt = append(s.loadedAt, make([]int64, len(s.bindings())-len(s.loadedAt))...)
		for _, i := range filled {
			s.loadedAt[i] = loads
		}
	})
}
