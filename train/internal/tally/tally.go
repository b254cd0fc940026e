// Package tally keeps the running means of a loss and its metrics.
package tally

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
)

// Mean is a weighted mean in the making.
type Mean struct{ sum, weight float64 }

// Add joins other to m.
func (m *Mean) Add(other Mean) {
	m.sum += other.sum
	m.weight += other.weight
}

// Weighted is the mean of one value. It rounds the product, so that no machine
// fuses it into a sum.
func Weighted(value, weight float64) Mean { return Mean{float64(value * weight), weight} }

// Weight returns the sum of the weights.
func (m Mean) Weight() float64 { return m.weight }

// Value returns the mean, which is NaN without any weight.
func (m Mean) Value() float64 { return m.sum / m.weight }

// Tally holds the running means of a loss and its metrics. A metric of weight
// 0 is absent: Reset keeps the entries, so that the next window allocates nothing.
type Tally struct {
	Loss    Mean
	metrics map[string]*Mean
}

// Add adds one micro-batch. A metric has the given weight unless metricWeights
// has another for it.
func (t *Tally) Add(weight, loss float64, metrics, metricWeights map[string]float64) {
	if weight == 0 {
		return // a fully masked batch's loss is often 0/0
	}
	t.Loss.Add(Weighted(loss, weight))
	if len(metrics) == 0 {
		return // even an empty range is slow beside a tiny batch
	}
	for name, value := range metrics {
		own, ok := metricWeights[name]
		if !ok {
			own = weight
		}
		if own > 0 {
			t.metric(name).Add(Weighted(value, own))
		}
	}
}

// Merge adds all that other holds.
func (t *Tally) Merge(other *Tally) {
	t.Loss.Add(other.Loss)
	for name, m := range other.metrics {
		t.metric(name).Add(*m)
	}
}

func (t *Tally) metric(name string) *Mean {
	m := t.metrics[name]
	if m == nil {
		if t.metrics == nil {
			t.metrics = map[string]*Mean{}
		}
		m = new(Mean)
		t.metrics[name] = m
	}
	return m
}

// Reset empties t.
func (t *Tally) Reset() {
	t.Loss = Mean{}
	for name, m := range t.metrics {
		if m.weight == 0 {
			delete(t.metrics, name) // unused for a whole window
		}
		*m = Mean{}
	}
}

// Metrics returns a new map of the metrics, or nil if there are none.
func (t *Tally) Metrics() (means map[string]float64) {
	for name, m := range t.metrics {
		if m.weight == 0 {
			continue
		}
		if means == nil {
			means = make(map[string]float64, len(t.metrics))
		}
		means[name] = m.Value()
	}
	return means
}

// AppendTo encodes t for a checkpoint or another process: the loss's mean and
// then, in order of name, each metric's length of name, name and mean. A mean
// is its sum and its weight, and every number has 8 little-endian bytes.
func (t *Tally) AppendTo(b []byte) []byte {
	b = t.Loss.appendTo(b)
	for _, name := range slices.Sorted(maps.Keys(t.metrics)) {
		if m := t.metrics[name]; m.weight != 0 {
			b = binary.LittleEndian.AppendUint64(b, uint64(len(name)))
			b = m.appendTo(append(b, name...))
		}
	}
	return b
}

func (m Mean) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, math.Float64bits(m.sum))
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(m.weight))
}

var errMalformed = errors.New("the running means are malformed")

// MergeEncoded adds what AppendTo wrote.
func (t *Tally) MergeEncoded(b []byte) error {
	for m := &t.Loss; len(b) >= 16; {
		other := Mean{math.Float64frombits(binary.LittleEndian.Uint64(b)), math.Float64frombits(binary.LittleEndian.Uint64(b[8:]))}
		if !(other.weight >= 0) {
			break
		}
		m.Add(other)
		b = b[16:]
		if len(b) == 0 {
			return nil
		}
		if len(b) < 8 || binary.LittleEndian.Uint64(b) > uint64(len(b)-8) {
			break
		}
		end := 8 + binary.LittleEndian.Uint64(b)
		m, b = t.metric(string(b[8:end])), b[end:]
	}
	return errMalformed
}
