package kernels

import "unsafe"

// Result holds what a kernel's reductions gave, in the order of its formula.
type Result [maxReductions]float64

const resultBytes = int(unsafe.Sizeof(Result{}))

// combine takes in the result of the next block.
func (r *Result) combine(next *Result, maxima uint8) {
	for i := range r {
		if maxima>>uint(i)&1 == 0 {
			r[i] += next[i]
		} else {
			r[i] = max(r[i], next[i])
		}
	}
}

// Combine returns the result of all runs together, given what Call.Into stored.
func (k Kernel) Combine(perRun []float64) (result Result) {
	sig := &signatures[k]
	for ; len(perRun) > 0; perRun = perRun[sig.reductions:] {
		var next Result
		copy(next[:sig.reductions], perRun)
		result.combine(&next, sig.maxima)
	}
	return result
}

// Results reads what the reductions in a list gave. Its kernels must agree on
// which results are sums and which are maxima.
type Results struct {
	maxima uint8
	rest   []Result
}

// Results is for a list that has run, and is valid until it runs again.
func (l *Spans[A]) Results() Results {
	if len(l.groups) == 0 {
		return Results{}
	}
	return Results{signatures[l.groups[0].op.Kernel].maxima, l.results[:len(l.spans)]}
}

// NextAll returns the results of the next Append, which covered n elements.
// Those beyond the number that its kernel has mean nothing.
func (r *Results) NextAll(n int) (result Result) {
	for ; n > 0; n -= Block {
		result.combine(&r.rest[0], r.maxima)
		r.rest = r.rest[1:]
	}
	return result
}

// Next is NextAll for a kernel with one result. It is small enough to be inlined.
func (r *Results) Next(n int) (result float64) {
	for ; n > 0; n -= Block {
		if r.maxima&1 == 0 {
			result += r.rest[0][0]
		} else {
			result = max(result, r.rest[0][0])
		}
		r.rest = r.rest[1:]
	}
	return result
}
