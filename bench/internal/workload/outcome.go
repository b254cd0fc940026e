package workload

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"

	"github.com/gradfold/gradfold/state"
)

// Outcome is what a side has computed, by tensor. An add has only Sum. A step
// has Weights, and the moments unless the side keeps them private. They matter
// because Adam's weights hardly depend on the gradient's scale, and so would
// not show a wrong mean or clip.
type Outcome struct {
	Sum, Weights, ExpAvg, ExpAvgSq [][]float32

	// Skip is how many elements were left out after each one, to save time on a large set.
	Skip int

	narrow bool // whether the moments were kept in bfloat16
}

const (
	// A step's decay moves a weight by up to 1e-5, and its rounding by 6e-8.
	weightTolerance = 3e-6

	// PyTorch sums the squares for its clip in float32.
	momentTolerance = 2e-3

	// Each step rounds a bfloat16 moment by up to 2⁻⁷ of itself, and so does the update.
	narrowWeightTolerance, narrowMomentTolerance = 1e-4, 3e-2
)

// OutcomeOf returns what a job has computed so far.
func OutcomeOf(j *Job[float32]) (o Outcome, err error) {
	if j.Adam == nil && j.Accumulator != nil {
		for p := range j.Params.All() {
			sum, _ := j.Accumulator.Peek(p.Name())
			o.Sum = append(o.Sum, sum)
		}
		return o, nil
	}
	for p := range j.Params.All() {
		o.Weights = append(o.Weights, p.Data())
	}
	if j.Adam == nil {
		return o, nil
	}
	err = state.Export(func(items []state.Item, _ map[string]string) error {
		for _, item := range items {
			switch {
			case strings.HasSuffix(item.Name, ".exp_avg"):
				o.ExpAvg = append(o.ExpAvg, o.floats(item))
			case strings.HasSuffix(item.Name, ".exp_avg_sq"):
				o.ExpAvgSq = append(o.ExpAvgSq, o.floats(item))
			}
		}
		return nil
	}, j.Adam)
	return o, err
}

// floats decodes a moment, and notes whether it is narrow.
func (o *Outcome) floats(item state.Item) []float32 {
	size := 4
	o.narrow = item.Type == state.BFloat16
	if o.narrow {
		size = 2
	}
	values := make([]float32, len(item.Data)/size)
	for i := range values {
		if o.narrow {
			values[i] = math.Float32frombits(uint32(binary.NativeEndian.Uint16(item.Data[2*i:])) << 16)
		} else {
			values[i] = math.Float32frombits(binary.NativeEndian.Uint32(item.Data[4*i:]))
		}
	}
	return values
}

// Check returns an error unless o has every part of want, and agrees with it:
// exactly in the sums, and to within rounding elsewhere.
func (o Outcome) Check(want Outcome) error {
	weights, moments := weightTolerance, momentTolerance
	if o.narrow || want.narrow {
		weights, moments = narrowWeightTolerance, narrowMomentTolerance
	}
	for _, part := range []struct {
		name      string
		got, want [][]float32
		tolerance float64
	}{
		{"sums", o.Sum, want.Sum, 0},
		{"weights", o.Weights, want.Weights, weights},
		{"first moments", o.ExpAvg, want.ExpAvg, moments},
		{"second moments", o.ExpAvgSq, want.ExpAvgSq, moments},
	} {
		if part.want == nil {
			continue
		}
		if len(part.got) != len(part.want) {
			return fmt.Errorf("the %s have %d tensors, not %d", part.name, len(part.got), len(part.want))
		}
		for i := range part.want {
			if err := agree(part.got[i], part.want[i], want.Skip+1, part.tolerance); err != nil {
				return fmt.Errorf("the %s differ in tensor %d: %w", part.name, i, err)
			}
		}
	}
	return nil
}

// agree allows an error of tolerance times the largest magnitude in want, which
// holds every stride-th element.
func agree(got, want []float32, stride int, tolerance float64) error {
	if n := (len(got) + stride - 1) / stride; n != len(want) {
		return fmt.Errorf("it has %d elements, not %d", n, len(want))
	}
	largest := 0.0
	for _, x := range want {
		if size := math.Abs(float64(x)); size > largest {
			largest = size
		}
	}
	for i, x := range want {
		if near := math.Abs(float64(got[i*stride]-x)) <= tolerance*largest; !near {
			return fmt.Errorf("element %d is %v, not %v", i*stride, got[i*stride], x)
		}
	}
	return nil
}
