package rule

import "hash/fnv"

// The random bits that round bfloat16 state are a hash of the parameter's name,
// its step, the array and the element's index. So they do not depend on the
// instruction set, the workers, the order of the parameters or the form of the
// gradient, and a checkpoint need not hold them.

func hashName(name string) uint64 {
	h := fnv.New64a()
	_, _ = h.Write([]byte(name)) // A hash never fails.
	return h.Sum64()
}

// noiseKey gives the key for kernels.Op.Seed. It mixes as SplitMix64 does.
func (s *State[A]) noiseKey(array int) uint16 {
	x := s.nameHash + (uint64(s.Step)<<8+uint64(array))*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return uint16(x >> 48)
}
