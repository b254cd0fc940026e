package rule

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unsafe"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/state"
)

// Averager has the method of opt.Averager.
type Averager interface{ WithAverage(f func() error) error }

// Averagers calls WithAverage on each of its elements, the first one outermost.
type Averagers []Averager

// ErrNoFunction is what WithAverage returns for a nil function.
var ErrNoFunction = fmt.Errorf("%w: WithAverage needs a function, got nil", check.ErrConfig)

// WithAverage calls f while the parameters hold all of the averages.
func (a *Averagers) WithAverage(f func() error) error {
	if f == nil {
		return ErrNoFunction
	}
	for _, averager := range slices.Backward(*a) {
		inner := f
		f = func() error { return averager.WithAverage(inner) }
	}
	return f()
}

// Use says when an evaluation calls an Averager that is part of the optimizer.
type Use int

const (
	// IfChosen is for an average that the user may ask for, such as an EMA.
	IfChosen Use = iota
	// Always is for a rule whose training weights are not meant to be evaluated.
	Always
	// Guard is for a lock, which must be held while any average is in place.
	Guard
)

// Announced is an Averager that [AveragersIn] has found.
type Announced struct {
	Averager
	Use Use
}

// searches maps the registry of each running AveragersIn to its *[]Announced.
var searches sync.Map

// Announce shows a to [AveragersIn]. A State method calls it before it visits what it wraps.
func Announce(r *state.Registry, a Averager, use Use) {
	if found, ok := searches.Load(r); ok {
		list := found.(*[]Announced)
		*list = append(*list, Announced{a, use})
	}
}

// AveragersIn returns the Averagers that an optimizer is made of, outermost first. It
// finds them by describing the optimizer's state, since that is the one call which
// reaches through users' own wrappers.
func AveragersIn(optimizer state.Part) []Announced {
	s := new(search)
	s.run(optimizer)
	return s.averagers
}

// search is what one visit to an optimizer's state has found.
type search struct {
	averagers []Announced
	items     []state.Item // Only their names and addresses may be used.
	err       error
}

func (s *search) State(r *state.Registry) {
	searches.Store(r, &s.averagers)
	r.Defer(func() { searches.Delete(r) })
}

func (s *search) run(optimizer state.Part) {
	s.err = state.Export(func(items []state.Item, _ map[string]string) error {
		s.items = slices.Clone(items)
		return nil
	}, s, optimizer)
}

// Evaluation returns what puts the weights for evaluation in place, or nil if those
// are the training weights. That is the average of each schedule-free rule in the
// optimizer, and over those the average that the user has chosen, if that is not nil.
// It fails if chosen is known to be an average that stepping the optimizer does not move.
func Evaluation(optimizer state.Part, chosen Averager) (Averager, error) {
	var stepped search
	stepped.run(optimizer)
	if stepped.err == nil && !stepped.moves(chosen) {
		return nil, errors.New("it is not part of the Optimizer, so it would never be updated: build the Optimizer from it")
	}
	var all Averagers
	needed := chosen != nil
	for _, a := range stepped.averagers {
		if a.Use != IfChosen {
			all = append(all, a.Averager)
		}
		needed = needed || a.Use == Always
	}
	if !needed {
		return nil, nil
	}
	if chosen != nil {
		all = append(all, chosen)
	}
	return &all, nil
}

// moves reports whether a step of the searched optimizer can move the average a.
func (s *search) moves(a Averager) bool {
	switch a := a.(type) {
	case *Averagers:
		return !slices.ContainsFunc(*a, func(part Averager) bool { return !s.moves(part) })
	case stepper[float32], stepper[float64]:
		var own search
		own.run(a.(state.Part))
		return s.includes(&own)
	default:
		return true
	}
}

// stepper tells an Averager that is an optimizer from one that the user moves in some other way.
type stepper[A grad.Float] interface {
	state.Part
	Step(g *grad.Gradients[A], lr float64) error
}

// includes reports whether all that another search has found is also in s.
func (s *search) includes(other *search) bool {
	for _, a := range other.averagers {
		if !slices.Contains(s.averagers, a) {
			return false
		}
	}
	// An Averager of the user's own does not announce itself, but its state shows.
	names, addresses := map[string]bool{}, map[*byte]bool{}
	for _, item := range s.items {
		names[item.Name], addresses[unsafe.SliceData(item.Data)] = true, true
	}
	return !slices.ContainsFunc(other.items, func(item state.Item) bool {
		return !names[item.Name] && !addresses[unsafe.SliceData(item.Data)]
	})
}
