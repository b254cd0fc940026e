package state_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

// memory is the smallest storage format: a copy of what Export hands over.
type memory struct {
	items   map[string]state.Item
	tags    map[string]string
	readErr error
}

func (m *memory) write(items []state.Item, tags map[string]string) error {
	m.items, m.tags = map[string]state.Item{}, maps.Clone(tags)
	for _, item := range items {
		item.Data = slices.Clone(item.Data)
		m.items[item.Name] = item
	}
	return nil
}

func (m *memory) Shape(name string, t state.Type) ([]int, error) {
	item, ok := m.items[name]
	if !ok || item.Type != t {
		return nil, fmt.Errorf("no %q of that type", name)
	}
	return item.Shape, nil
}

func (m *memory) Read(item state.Item) error {
	if m.readErr == nil {
		copy(item.Data, m.items[item.Name].Data)
	}
	return m.readErr
}

func (m *memory) Tag(name string) (string, bool) {
	value, ok := m.tags[name]
	return value, ok
}

func (m *memory) names() []string { return slices.Sorted(maps.Keys(m.items)) }

func export(t *testing.T, parts ...state.Part) *memory {
	var m memory
	require.NoError(t, state.Export(m.write, parts...))
	return &m
}

func exportErr(parts ...state.Part) error { return state.Export(new(memory).write, parts...) }

type partFunc func(*state.Registry)

func (f partFunc) State(r *state.Registry) { f(r) }

func tensor[E state.Element](name string, data []E, shape ...int) state.Part {
	return partFunc(func(r *state.Registry) { state.Tensor(r, name, data, shape...) })
}

func scalar[E state.Element](name string, p *E) state.Part {
	return partFunc(func(r *state.Registry) { state.Scalar(r, name, p) })
}

func tag(name, value string) state.Part {
	return partFunc(func(r *state.Registry) { r.Tag(name, value) })
}
