package allreduce

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"
	"strings"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/internal/params"
)

// Counts is what goes with a window's sums. The sums are in multiples of Unit
// of weight, which is 0 for a window that has none.
type Counts struct {
	Pending      int
	Weight, Unit float64
	Probe        Probe
}

// Probe describes the first micro-batch of each process that measured its own,
// for the noise scale. Its fields add up across processes.
type Probe struct {
	Count   float64 // of those micro-batches
	Weight  float64 // Σw
	Squares float64 // Σw·|g|², where g is a micro-batch's mean gradient
}

// protocol is "gradfld" and a version, to be raised with any change to what is sent.
const protocol = 0x67726164666c64_02

// header has only 8-byte fields, so its layout is the same on every machine.
type header struct {
	protocol     uint64
	elementBytes uint64
	mode         [16]byte // its name
	parameters   uint64   // a hash of their listing
	manifest     uint64   // bytes
	pending      uint64
	weight, unit float64
	probe        Probe
}

func (h *header) modeName() string { return strings.TrimRight(string(h.mode[:]), "\x00") }

// total checks that the headers are of one job, and joins their counts.
func total(headers []header) (Counts, error) {
	var sum Counts
	for r := range headers {
		h, first := &headers[r], &headers[0]
		switch {
		case h.protocol != protocol || h.manifest > math.MaxInt32 || !(h.weight >= 0 && h.unit >= 0):
			return sum, fmt.Errorf("%w: rank %d is not in AllReduce, or has another version of gradfold or another byte order", check.ErrConfig, r)
		case h.elementBytes != first.elementBytes:
			return sum, fmt.Errorf("%w: rank 0 accumulates float%d, and rank %d float%d", check.ErrConfig, 8*first.elementBytes, r, 8*h.elementBytes)
		case h.mode != first.mode:
			return sum, fmt.Errorf("%w: rank 0 has the Mode %s, and rank %d has %s", check.ErrConfig, first.modeName(), r, h.modeName())
		case sum.Weight+h.weight > math.MaxFloat64 || h.pending > uint64(math.MaxInt-sum.Pending):
			return sum, fmt.Errorf("%w: rank %d's weight of %v in %d micro-batches overflows the window's sum", check.ErrConfig, r, h.weight, h.pending)
		}
		// With the largest unit, no rank's sums are scaled up and out of range.
		sum = Counts{Pending: sum.Pending + int(h.pending), Weight: sum.Weight + h.weight, Unit: max(sum.Unit, h.unit), Probe: Probe{
			sum.Probe.Count + h.probe.Count, sum.Probe.Weight + h.probe.Weight, sum.Probe.Squares + h.probe.Squares,
		}}
	}
	return sum, nil
}

// listing names a set's parameters and their shapes, one on each line. Only its
// hash is sent, until the hashes differ.
type listing struct {
	text     []byte
	hash     uint64
	elements int // in all parameters; since they only grow, another count means that text is out of date
}

func (l *listing) update(view *params.Params) {
	elements := 0
	for _, b := range view.All() {
		elements += b.Size
	}
	if l.text != nil && elements == l.elements {
		return
	}
	l.text, l.elements = l.text[:0], elements
	for _, b := range view.All() {
		l.text = fmt.Appendf(l.text, "%q\t%v\n", b.Name(), b.Shape())
	}
	l.text = append(l.text, "nothing"...)
	h := fnv.New64a()
	h.Write(l.text)
	l.hash = h.Sum64()
}

// difference returns the error that names the first parameter in which a rank differs from rank 0.
func (l *listing) difference(ctx context.Context, t collective.Transport, rank int) error {
	all, err := collective.AllGather(ctx, t, l.text)
	if err != nil {
		return err
	}
	ours, theirs := strings.Split(string(all[0]), "\n"), strings.Split(string(all[rank]), "\n")
	i := 0
	for i < min(len(ours), len(theirs))-1 && ours[i] == theirs[i] {
		i++
	}
	name, shape, _ := strings.Cut(ours[i], "\t")
	otherName, otherShape, _ := strings.Cut(theirs[i], "\t")
	if name == otherName {
		return fmt.Errorf("%w: %s has the shape %s on rank 0, and %s on rank %d", check.ErrShape, name, shape, otherShape, rank)
	}
	return fmt.Errorf("%w: as parameter %d, rank 0 has %s and rank %d has %s", check.ErrParam, i, name, rank, otherName)
}
