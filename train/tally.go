package train

import (
	"encoding/binary"
	"errors"
	"maps"
	"math"
	"slices"
)

// mean is a weighted mean in the making.
type mean struct{ sum, weight float64 }

func (m *mean) add(other mean) {
	m.sum += other.sum
	m.weight += other.weight
}

// weighted rounds the product, so that no machine fuses it into the sum.
func weighted(value, weight float64) mean { return mean{float64(value * weight), weight} }

func (m mean) value() float64 {
	if m.weight == 0 {
		return math.NaN()
	}
	return m.sum / m.weight
}

// tally holds the running means of a loss and its metrics. A metric of weight
// 0 is absent: reset keeps the entries, so that the next window allocates nothing.
type tally struct {
	loss    mean
	metrics map[string]*mean
}

func (t *tally) add(weight, loss float64, metrics map[string]float64) {
	if weight == 0 {
		return // a fully masked batch's loss is often 0/0
	}
	t.loss.add(weighted(loss, weight))
	for name, value := range metrics {
		t.metric(name).add(weighted(value, weight))
	}
}

func (t *tally) merge(other *tally) {
	t.loss.add(other.loss)
	for name, m := range other.metrics {
		t.metric(name).add(*m)
	}
}

func (t *tally) metric(name string) *mean {
	m := t.metrics[name]
	if m == nil {
		if t.metrics == nil {
			t.metrics = map[string]*mean{}
		}
		m = new(mean)
		t.metrics[name] = m
	}
	return m
}

func (t *tally) reset() {
	t.loss = mean{}
	for name, m := range t.metrics {
		if m.weight == 0 {
			delete(t.metrics, name) // unused for a whole window
		}
		*m = mean{}
	}
}

// means returns a new map of the metrics, or nil if there are none.
func (t *tally) means() (means map[string]float64) {
	for name, m := range t.metrics {
		if m.weight == 0 {
			continue
		}
		if means == nil {
			means = make(map[string]float64, len(t.metrics))
		}
		means[name] = m.value()
	}
	return means
}

// appendTo encodes t for a checkpoint or another process: the loss's mean and
// then, in order of name, each metric's length of name, name and mean. A mean
// is its sum and its weight, and every number has 8 little-endian bytes.
func (t *tally) appendTo(b []byte) []byte {
	b = t.loss.appendTo(b)
	for _, name := range slices.Sorted(maps.Keys(t.metrics)) {
		if m := t.metrics[name]; m.weight != 0 {
			b = binary.LittleEndian.AppendUint64(b, uint64(len(name)))
			b = m.appendTo(append(b, name...))
		}
	}
	return b
}

func (m mean) appendTo(b []byte) []byte {
	b = binary.LittleEndian.AppendUint64(b, math.Float64bits(m.sum))
	return binary.LittleEndian.AppendUint64(b, math.Float64bits(m.weight))
}

var errTally = errors.New("the running means are malformed")

func parseTally(b []byte) (t tally, err error) {
	if t.loss, b, err = cutMean(b); err != nil {
		return tally{}, err
	}
	for len(b) > 0 {
		if len(b) < 8 || binary.LittleEndian.Uint64(b) > uint64(len(b)-8) {
			return tally{}, errTally
		}
		end := 8 + binary.LittleEndian.Uint64(b)
		m := t.metric(string(b[8:end]))
		if *m, b, err = cutMean(b[end:]); err != nil {
			return tally{}, err
		}
	}
	return t, nil
}

func cutMean(b []byte) (m mean, rest []byte, err error) {
	if len(b) < 16 {
		return m, nil, errTally
	}
	m.sum = math.Float64frombits(binary.LittleEndian.Uint64(b))
	m.weight = math.Float64frombits(binary.LittleEndian.Uint64(b[8:]))
	if !(m.weight >= 0) {
		return m, nil, errTally
	}
	return m, b[16:], nil
}
