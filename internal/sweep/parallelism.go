package sweep

import "sync/atomic"

// minShared is the elements below which waking a helper costs more than it saves.
const minShared = 128 << 10

// Parallelism is what the passes over one set of parameters have in common. The zero
// value is ready, and goroutines may share it.
type Parallelism struct {
	workers atomic.Int64
	passes  atomic.Uint32
}

// SetWorkers caps the goroutines of a pass. 0 means GOMAXPROCS.
func (p *Parallelism) SetWorkers(n int) { p.workers.Store(int64(max(n, 0))) }

// Workers returns the cap.
func (p *Parallelism) Workers() int { return int(p.workers.Load()) }

// next says how to run a pass. A large one goes the other way than the last, so
// that it starts on what is still in the cache.
func (p *Parallelism) next(elements int) (workers int, backward bool) {
	if elements < minShared {
		return 1, false
	}
	return p.Workers(), p.passes.Add(1)%2 == 0
}

// ChunkElements returns how many elements of a pass a worker should take at a time.
func ChunkElements(elements int) int { return min(max(chunkSize, elements/plenty), longChunk) }
