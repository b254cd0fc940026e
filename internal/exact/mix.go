package exact

// SplitMix returns the nth output of SplitMix64 from a seed, where the first is
// number 1. Seeds or numbers that differ in one bit give results that differ in about half.
func SplitMix(seed, n uint64) uint64 {
	x := seed + n*0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
