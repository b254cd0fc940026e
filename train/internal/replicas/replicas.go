// Package replicas decides how many micro-batches run side by side, each on a tape
// of its own, and how many cores each of them gets.
package replicas

import "sync"

// memoryBudget is what the tapes may take together, unless one alone needs more.
// A micro-batch that is too large for two is large enough to keep the cores busy.
const memoryBudget = 64 << 20

// Plan follows what the tapes have needed so far. It is safe for concurrent use.
type Plan struct {
	fixed, cores int
	retire       func(replica int)

	mu                 sync.Mutex
	bytes              int // the most that a tape has needed
	trained, validated int // micro-batches, counted up to cores
	inUse              int // replicas from this one on hold no tape
}

// NewPlan returns the plan for a fixed number of replicas, or for 0 one that chooses.
// It calls retire for a replica whose tape should be dropped.
func NewPlan(fixed, cores int, retire func(replica int)) *Plan {
	return &Plan{fixed: fixed, cores: cores, retire: retire}
}

// Most returns the most that Limit ever does.
func (p *Plan) Most() int {
	if p.fixed > 0 {
		return p.fixed
	}
	return p.cores
}

// Record says that a micro-batch has run, on a tape that has needed so many bytes.
func (p *Plan) Record(training bool, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bytes = max(p.bytes, bytes)
	if training {
		p.trained = min(p.trained+1, p.cores)
	} else {
		p.validated = min(p.validated+1, p.cores)
	}
}

// Limit returns how many micro-batches may run at once. It grows by one with each
// that has been measured, since the first may be far smaller than the rest. A
// validation says nothing of the memory for a backward pass.
func (p *Plan) Limit(training bool) int {
	if p.fixed > 0 {
		return p.fixed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	affordable := max(1, min(p.cores, memoryBudget/max(1, p.bytes)))
	for ; p.inUse > affordable; p.inUse-- {
		p.retire(p.inUse - 1)
	}
	measured := p.trained
	if !training {
		measured += p.validated
	}
	limit := max(1, min(affordable, measured))
	p.inUse = max(p.inUse, limit)
	return limit
}

// Workers returns the goroutines for each of so many micro-batches that run side by side.
func (p *Plan) Workers(sideBySide int) int { return (p.cores + sideBySide - 1) / sideBySide }
