package sweep

import "github.com/gradfold/gradfold/internal/pool"

// Run is [Batch.Run] for a pass that its caller has cut into chunks, each of about [ChunkElements].
func (p *Parallelism) Run(job *pool.Job, work pool.Work, chunks, elements int) {
	workers, backward := p.next(elements)
	job.Run(work, chunks, workers, backward)
}

// ChunkElements returns how many elements of a pass a worker should take at a time.
func ChunkElements(elements int) int { return min(max(chunkSize, elements/plenty), longChunk) }
