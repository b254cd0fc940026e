package nn

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/exact"
)

// Distribution is what a parameter's first values are drawn from. The zero value gives zeros.
type Distribution struct {
	_             [0]func()
	normal        bool
	offset, scale float64 // of a draw from [0, 1), or from the standard normal distribution
}

// Constant gives every element the same value.
func Constant(value float64) Distribution { return Distribution{offset: value} }

// Uniform draws evenly from low to high.
func Uniform(low, high float64) Distribution { return Distribution{offset: low, scale: high - low} }

// Normal draws from the normal distribution with that mean and standard deviation.
func Normal(mean, std float64) Distribution {
	return Distribution{normal: true, offset: mean, scale: std}
}

// Fill draws data from d, as a [Builder] does for a parameter of that name. The
// values follow from the seed and the name alone, on every machine. It fails
// with [grad.ErrConfig] if d has a number that is not finite, or a negative width.
func Fill[A Float](data []A, d Distribution, seed uint64, name string) error {
	if !isAmount(d.scale) || !isAmount(math.Abs(d.offset)) {
		return fmt.Errorf("%w: the distribution of %q needs finite numbers and a width that is not negative", grad.ErrConfig, name)
	}
	s := newSampler(d, seed, name)
	for i := range data {
		data[i] = A(s.next())
	}
	return nil
}

type sampler struct {
	Distribution
	source   *rand.PCG
	spare    float64 // Normal draws come in pairs.
	hasSpare bool
}

func newSampler(d Distribution, seed uint64, name string) *sampler {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return &sampler{Distribution: d, source: rand.NewPCG(seed, hash.Sum64())}
}

func (s *sampler) next() float64 {
	switch {
	case s.scale == 0:
		return s.offset
	case s.normal:
		return s.offset + float64(s.scale*s.standardNormal())
	default:
		return s.offset + float64(s.scale*s.unit())
	}
}

// unit draws from [0, 1).
func (s *sampler) unit() float64 { return float64(float64(s.source.Uint64()>>11) * 0x1p-53) }

// standardNormal uses Marsaglia's polar method. That of package rand calls
// math.Exp and math.Log, whose bits differ between machines.
func (s *sampler) standardNormal() float64 {
	s.hasSpare = !s.hasSpare
	if !s.hasSpare {
		return s.spare
	}
	for {
		x, y := float64(2*s.unit())-1, float64(2*s.unit())-1
		if square := float64(x*x) + float64(y*y); square > 0 && square < 1 {
			stretch := math.Sqrt(-2 * exact.Log(square) / square)
			s.spare = y * stretch
			return x * stretch
		}
	}
}
