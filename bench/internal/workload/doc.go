// Package workload defines the work that the benchmarks time: the shapes, the
// inputs, and the same jobs done by gradfold and by plain Go loops.
//
// The inputs are the same in every run, and a job can be repeated for as long
// as a benchmark likes without meeting a subnormal number or an infinity.
package workload

// A window is MicroBatches gradients of equal weight, averaged, clipped to
// MaxNorm and applied by AdamW with these settings, which are PyTorch's
// defaults. The clip bites on every set.
const (
	MicroBatches = 4
	MaxNorm      = 1.0
	LearningRate = 1e-3
	Beta1        = 0.9
	Beta2        = 0.999
	Eps          = 1e-8
	WeightDecay  = 0.01
)

// These count the reads and writes of one element that a job cannot do
// without. Times the element's size they are the bytes behind a figure in GB/s.
const (
	AddMoves    = 3                                     // read the gradient and the sum, write the sum
	StepMoves   = 7                                     // read the gradient; read and write the weight and two moments
	WindowMoves = MicroBatches*AddMoves - 1 + StepMoves // the first Add reads no sum
)
