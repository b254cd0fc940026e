// Package replicas decides how many micro-batches run side by side, each on a tape
// of its own, and how many cores each of them gets.
package replicas

import (
	"reflect"
	"sync"
)

// memoryBudget is what the tapes may take together, unless one alone needs more.
// A micro-batch that is too large for two is large enough to keep the cores busy.
const memoryBudget = 64 << 20

// Plan follows what the tapes have needed so far. It is safe for concurrent use.
type Plan struct {
	fixed, cores int
	retire       func(replica int)

	mu                 sync.Mutex
	bytes              int // the most that a tape has needed
	trained, validated measured
	inUse              int // replicas from this one on hold no tape
}

// measured describes the micro-batches that have run.
type measured struct {
	count   int // up to the number of cores
	largest int // by Size
}

// NewPlan returns the plan for a fixed number of replicas, or for 0 one that chooses.
// It calls retire for a replica whose tape should be dropped.
func NewPlan(fixed, cores int, retire func(replica int)) *Plan {
	return &Plan{fixed: fixed, cores: cores, retire: retire}
}

// Record says that a micro-batch of that size has run, on a tape that has needed so many bytes.
func (p *Plan) Record(training bool, size, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes = max(p.bytes, bytes)
	p.validated = measured{min(p.validated.count+1, p.cores), max(p.validated.largest, size)}
	if training { // A validation says nothing of the memory for a backward pass.
		p.trained = measured{min(p.trained.count+1, p.cores), max(p.trained.largest, size)}
	}
}

// Limit returns how many micro-batches may be running once one of that size has
// started. It grows by one with each that has been measured, since the first may be far
// smaller than the rest. Beyond the largest size so far, memory is taken to grow with
// the square of the size, as that of attention does.
func (p *Plan) Limit(training bool, size int) int {
	if p.fixed > 0 {
		return p.fixed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	affordable, seen := memoryBudget/max(1, p.bytes), p.validated
	for ; p.inUse > max(1, affordable); p.inUse-- {
		p.retire(p.inUse - 1)
	}
	if training {
		seen = p.trained
	}
	growth := max(1, float64(size)/float64(max(1, seen.largest)))
	limit := max(1, min(seen.count, int(float64(affordable)/(growth*growth))))
	p.inUse = max(p.inUse, limit)
	return limit
}

// Size counts the elements of a batch's slices and strings. Nothing else tells of a
// batch's memory before it has run.
func Size(batch any) int {
	visits := 1024 // This bounds the time for a batch that refers to the whole data set.
	return sizeOf(reflect.ValueOf(batch), &visits)
}

func sizeOf(v reflect.Value, visits *int) (size int) {
	*visits--
	switch v.Kind() {
	case reflect.String:
		return v.Len()
	case reflect.Pointer, reflect.Interface:
		if *visits > 0 {
			return sizeOf(v.Elem(), visits)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).Kind() != reflect.Pointer { // That leads to what batches share, as a rule.
				size += sizeOf(v.Field(i), visits)
			}
		}
	case reflect.Slice, reflect.Array:
		size = v.Len()
		for i := 0; i < v.Len() && *visits > 0 && v.Index(i).Kind() > reflect.Complex128; i++ {
			size += sizeOf(v.Index(i), visits)
		}
	}
	return size
}

// Workers returns the goroutines for each of so many micro-batches that run side by side.
func (p *Plan) Workers(sideBySide int) int { return (p.cores + sideBySide - 1) / sideBySide }
