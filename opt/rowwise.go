package opt

import (
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
)

// Row-wise Adagrad. Where a row is one element, it is the ordinary rule.

// rowSumsShape gives one sum for each row.
func rowSumsShape(param []int) []int {
	if row, _ := check.Elements(param[min(1, len(param)):]); row > 1 {
		return param[:1]
	}
	return param
}

// rowWisePass takes the function that sets the constants of kernels.OpAdagrad.
func rowWisePass[A grad.Float](constants rule.Constants[A]) rule.Pass[A] {
	return rule.Each(func(s *rule.Step[A], u *rule.Update[A]) {
		op := s.NewOp(kernels.OpAdagrad)
		constants(op, &u.Clock, s.LR)
		if u.Param.Row() <= 1 {
			s.Add(op, u)
			return
		}
		if u.Scratch == nil {
			u.Scratch = new(rowWiseStep[A])
		}
		table := u.Scratch.(*rowWiseStep[A])
		table.bind(op, u)
		blocks, size := table.measure.Blocks()
		s.Batch.AddWork(table, blocks, size)
	})
}

// rowWiseStep updates one table, a block of rows at a time: it measures the rows,
// and while they are in the cache takes a plain SGD step on each, at the rate
// that its sum gives.
type rowWiseStep[A grad.Float] struct {
	adagrad, squares kernels.Op[A]
	measure          kernels.Call[A]
	rows             store.Entry[A]
	weights, sums    []A
	regrouped        store.Rows[A] // the gradient, if it came as blocks of another width
}

func (t *rowWiseStep[A]) bind(adagrad *kernels.Op[A], u *rule.Update[A]) {
	t.adagrad, t.rows, t.weights, t.sums = *adagrad, wholeRows(u, &t.regrouped), u.Weights, u.Array(0)
	t.squares = adagrad.Sibling(kernels.OpRowSquares)
	t.squares.K[kernels.RowSquaresDecay] = adagrad.K[kernels.AdagradDecay]
	t.measure.Bind(&t.squares, t.rows.Runs, t.rows.Values, t.weights)
}

// Do updates one block.
func (t *rowWiseStep[A]) Do(block int) {
	var squares [kernels.MaxBlockRuns]float64
	t.measure.RunBlockInto(block, squares[:])

	k, width := &t.adagrad.K, t.rows.Width
	rate, eps, floor := float64(k[kernels.AdagradRate]), float64(k[kernels.AdagradEps]), float64(k[kernels.AdagradFloor])
	sgd := t.adagrad.Sibling(kernels.OpSGD)
	sgd.K[kernels.SGDDecay] = k[kernels.AdagradDecay]
	sgd.Enable(kernels.SGDL2, t.adagrad.Options&kernels.AdagradL2 != 0)
	first, end := t.measure.RunsOf(block)
	for run := first; run < end; run++ {
		offset, values := t.rows.Run(run)
		sum := &t.sums[offset/width]
		*sum = kernels.Flush(*sum + A(squares[run-first]/float64(width)))
		sgd.Set(kernels.SGDRate, rate/max(math.Sqrt(float64(*sum))+eps, floor))
		kernels.Run(&sgd, width, values, t.weights[offset:])
	}
}

// wholeRows returns the gradient with a run for each row, and no index if it is dense.
// Blocks of another width are copied into scratch, with zeros in the rest of their rows.
func wholeRows[A grad.Float](u *rule.Update[A], scratch *store.Rows[A]) store.Entry[A] {
	rows := *u.Grad
	rows.Width = u.Param.Row()
	if u.Grad.Sparse() && u.Grad.Width != rows.Width {
		scratch.Regroup(u.Grad, rows.Width)
		return scratch.Entry(u.Grad.Param)
	}
	return rows
}
