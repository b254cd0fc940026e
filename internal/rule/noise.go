package rule

import (
	"hash/fnv"

	"github.com/gradfold/gradfold/internal/exact"
)

// The random bits that round bfloat16 state are a hash of the parameter's name,
// its step, the array and the element's index. So they do not depend on the
// instruction set, the workers, the order of the parameters or the form of the
// gradient, and a checkpoint need not hold them.

func hashName(name string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name)) // A hash never fails.
	return h.Sum64()
}

// noiseKey gives the key for kernels.Op.Seed.
func (s *State[A]) noiseKey(array int) uint16 {
	return uint16(exact.SplitMix(s.nameHash, uint64(s.Step)<<8+uint64(array)) >> 48)
}
