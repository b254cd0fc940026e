package rounds

import "slices"

// Series is one side's samples, one for each round. Its methods need at least one.
type Series []Sample

// Spread is the median and the range of a figure over the rounds.
type Spread struct{ Median, Min, Max float64 }

// Time returns the nanoseconds that a call takes.
func (s Series) Time() Spread {
	return s.spread(func(i int) float64 { return s[i].Nanoseconds })
}

// Over returns the time of s divided by that of other in the same round.
func (s Series) Over(other Series) Spread {
	return s.spread(func(i int) float64 { return s[i].Nanoseconds / other[i].Nanoseconds })
}

// Allocations returns the mean number and size of a call's allocations.
func (s Series) Allocations() (count, bytes float64) {
	for _, sample := range s {
		count += sample.Allocs
		bytes += sample.Bytes
	}
	return count / float64(len(s)), bytes / float64(len(s))
}

func (s Series) spread(figure func(round int) float64) Spread {
	n := len(s)
	sorted := make([]float64, n)
	for i := range sorted {
		sorted[i] = figure(i)
	}
	slices.Sort(sorted)
	return Spread{Median: (sorted[(n-1)/2] + sorted[n/2]) / 2, Min: sorted[0], Max: sorted[n-1]}
}
