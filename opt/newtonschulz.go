package opt

import (
	"fmt"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/rule"
)

// newtonSchulz does Muon's arithmetic on one matrix after another. Each operation
// shares out its own work, so all matrices use the same scratch memory.
type newtonSchulz[A grad.Float] struct {
	step       *rule.Step[A]
	op         kernels.Op[A]
	rows, cols int
	x, next    []A // rows × cols
	gram, poly []A // square, on the shorter side
}

// begin starts on a matrix that is not empty, and returns x for the caller to fill.
func (ns *newtonSchulz[A]) begin(s *rule.Step[A], rows, cols int) []A {
	side := min(rows, cols)
	ns.step, ns.rows, ns.cols = s, rows, cols
	ns.x, ns.next = mem.Grown(ns.x[:0], rows*cols), mem.Grown(ns.next[:0], rows*cols)
	ns.gram, ns.poly = mem.Grown(ns.gram[:0], side*side), mem.Grown(ns.poly[:0], side*side)
	return ns.x
}

// orthogonalize runs the iteration on x, and returns the result.
func (ns *newtonSchulz[A]) orthogonalize(cfg *MuonConfig) []A {
	// Squares that underflow are missing from the norm. Below this floor they could
	// leave a singular value above 1, from which the iteration diverges.
	floor := math.Sqrt(float64(len(ns.x)) * kernels.MinNormal[A]())
	norm := math.Sqrt(ns.run(kernels.NewOp[A](kernels.OpSquares, 1), ns.x))
	ns.run(kernels.GradientOp[A](kernels.OpScale, 1/max(norm, cfg.Eps, floor)), ns.x, ns.x)
	for range cfg.NSSteps {
		ns.iterate(cfg.NSCoefficients)
	}
	return ns.x
}

// iterate multiplies x by a·I + b·G + c·G², where G is the smaller of x·xᵀ and xᵀ·x.
func (ns *newtonSchulz[A]) iterate(abc [3]float64) {
	side, workers := min(ns.rows, ns.cols), ns.step.Params.Parallelism().Workers()
	x, next := gemm.Of(ns.x, ns.rows, ns.cols), gemm.Of(ns.next, ns.rows, ns.cols)
	if ns.rows > ns.cols {
		x, next = x.T(), next.T()
	}
	gram, poly := gemm.Of(ns.gram, side, side), gemm.Of(ns.poly, side, side)
	gemm.Multiply(gram, x, x.T(), gemm.Options{Workers: workers, Symmetric: true})
	gemm.Multiply(poly, gram, gram, gemm.Options{Workers: workers, Symmetric: true})
	ns.blend(ns.poly, abc[2], ns.gram, abc[1])
	for i := range side {
		ns.poly[i*side+i] += A(abc[0])
	}
	if ns.rows > ns.cols {
		poly = poly.T() // It is symmetric, and this way all three views lie alike in memory.
	}
	gemm.Multiply(next, poly, x, gemm.Options{Workers: workers})
	ns.x, ns.next = ns.next, ns.x
}

// blend sets dst to keep·dst + gain·src.
func (ns *newtonSchulz[A]) blend(dst []A, keep float64, src []A, gain float64) {
	op := kernels.Op[A]{Kernel: kernels.OpEMA}
	op.Set(kernels.EMADecay, keep)
	op.Set(kernels.EMAGain, gain)
	ns.run(op, src, dst)
}

// run runs a kernel on whole arrays, and returns its result if it has one.
func (ns *newtonSchulz[A]) run(op kernels.Op[A], arrays ...[]A) (result float64) {
	batch, n := &ns.step.Batch, len(arrays[0])
	ns.op = op
	batch.AddDense(&ns.op, n, arrays...)
	batch.Run(ns.step.Params.Parallelism())
	if op.Kernel.Reductions() > 0 {
		results := batch.Results()
		result = results.Next(n)
	}
	batch.Reset()
	return result
}

// checkIteration refuses an iteration that would take the weights to infinity. It
// follows a sample of the singular values that a matrix of norm 1 can have.
func checkIteration(steps int, abc [3]float64) error {
	const mostSteps, samples, largest = 99, 256, 1000
	if steps < 0 || steps > mostSteps {
		return require(false, "NSSteps", fmt.Sprint("from 0 to ", mostSteps), steps)
	}
	if steps > 0 && abc == [3]float64{} {
		return fmt.Errorf("%w: NSCoefficients are all 0, so nothing would be trained; start from opt.DefaultMuon()", grad.ErrConfig)
	}
	for i := 1; i <= samples; i++ {
		s := float64(i) / samples
		for range max(steps, 1) {
			square := float64(s * s)
			s *= abc[0] + float64(square*(abc[1]+float64(square*abc[2])))
			if !(math.Abs(s) <= largest) {
				return fmt.Errorf("%w: NSCoefficients must keep the singular values bounded, and %v takes %.3g to %.3g",
					grad.ErrConfig, abc, float64(i)/samples, s)
			}
		}
	}
	return nil
}
