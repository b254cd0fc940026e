package opt

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/internal/rule"
	"github.com/gradfold/gradfold/internal/store"
)

// stripLines is the most lines that a worker takes at a time. Sums are taken strip
// by strip, so they do not depend on the workers, and changing it changes their last bits.
const stripLines = 64

// shortLine is the most elements in a line, such as a convolution has, for which a Go loop
// beats a call into assembly. That loop adds in plain order, so changing this changes last bits too.
const shortLine = 15

// factored does Adafactor's work on one parameter of two or more axes. It sees the
// gradient as lines along the last axis, which make up one matrix or a stack of them.
type factored[A grad.Float] struct {
	smallest, largest float64 // normal numbers of type A
	cols, linesPerRow int
	stacked           int // the lines in each matrix of a stack, or 0 for a parameter of two axes

	// The step that is being taken.
	index              []int // the gradient's rows, or nil if it is dense
	values, weights    []A
	rowMeans, colMeans []A
	height, strips     int             // the lines and the strips in each matrix of the gradient
	do                 func(piece int) // one of the three below
	op                 kernels.Op[A]
	gain, eps1         float64

	summing, factoring, updating func(piece int) // These are bound once, so that a step allocates nothing.

	// Scratch memory. The sums of squares are replaced by factors: those of the
	// columns in each matrix's first strip.
	lines     []float64
	columns   []A              // for each strip of each matrix
	results   []kernels.Result // for every stripLines lines
	regrouped store.Rows[A]    // the gradient, if it came as blocks of another width
}

func newFactored[A grad.Float](shape []int) *factored[A] {
	last := len(shape) - 1
	m := &factored[A]{smallest: kernels.MinNormal[A](), largest: kernels.Max[A](), cols: shape[last], linesPerRow: 1}
	for _, axis := range shape[1:last] {
		m.linesPerRow, m.stacked = m.linesPerRow*axis, axis
	}
	m.summing, m.factoring, m.updating = m.sumStrip, m.factorMatrix, m.updateLines
	return m
}

// addSquares starts a step, with the work of summing the gradient's squares.
func (m *factored[A]) addSquares(s *rule.Step[A], u *rule.Update[A]) {
	rows := wholeRows(u, &m.regrouped)
	m.index, m.values, m.weights = rows.Index, rows.Values, u.Weights
	m.rowMeans, m.colMeans = u.Array(rowVariance), u.Array(columnVariance)
	lines := rows.Len() / m.cols
	m.height = m.stacked
	if m.stacked == 0 {
		m.height = max(1, lines)
	}
	m.strips = kernels.CeilDiv(m.height, stripLines)
	strips := lines / m.height * m.strips
	m.lines, m.columns = mem.Grown(m.lines[:0], lines), mem.Grown(m.columns[:0], strips*m.cols)
	m.do, m.op = m.summing, kernels.GradientOp[A](kernels.OpLineSquares, s.Scale)
	s.Batch.AddWork(m, strips, min(m.height, stripLines)*m.cols)
}

// addFactors adds the work of updating the means and computing the factors.
func (m *factored[A]) addFactors(s *rule.Step[A], gain, eps1 float64) {
	m.do, m.gain, m.eps1 = m.factoring, gain, eps1
	s.Batch.AddWork(m, len(m.lines)/m.height, m.height+m.strips*m.cols)
}

// addLines adds the work of running op on each line, with its factors.
func (m *factored[A]) addLines(s *rule.Step[A], op *kernels.Op[A]) {
	pieces := kernels.CeilDiv(len(m.lines), stripLines)
	m.do, m.op, m.results = m.updating, *op, slices.Grow(m.results[:0], pieces)[:pieces]
	s.Batch.AddWork(m, pieces, min(len(m.lines), stripLines)*m.cols)
}

// norms returns what the kernel of addLines gave, and the elements that it covered.
func (m *factored[A]) norms() (squares kernels.Result, elements int) {
	for _, r := range m.results {
		squares[0], squares[1] = squares[0]+r[0], squares[1]+r[1]
	}
	return squares, len(m.lines) * m.cols
}

// Do does one piece of the work that was added last.
func (m *factored[A]) Do(piece int) { m.do(piece) }

// inParam returns the parameter's line for one of the gradient's.
func (m *factored[A]) inParam(line int) int {
	if m.index == nil {
		return line
	}
	return m.index[line/m.linesPerRow]*m.linesPerRow + line%m.linesPerRow
}

func (m *factored[A]) sumStrip(strip int) {
	top, columns := strip/m.strips*m.height, m.columns[strip*m.cols:][:m.cols]
	first := top + strip%m.strips*stripLines
	clear(columns)
	for line := first; line < min(first+stripLines, top+m.height); line++ {
		if values := m.values[line*m.cols:][:m.cols]; m.cols <= shortLine {
			m.lines[line] = kernels.LineSquaresInOrder(&m.op, values, columns)
		} else {
			m.lines[line] = kernels.Run(&m.op, m.cols, values, columns)[0]
		}
	}
}

// factorMatrix splits 1/√v into √(mean r/r) for each line and 1/√c for each column,
// so that the other passes need no root and no division. A mean of 0 gives +Inf,
// which they cap, and no factor is 0.
func (m *factored[A]) factorMatrix(matrix int) {
	top, colMeans := matrix*m.height, m.colMeans
	if m.stacked > 0 {
		colMeans = colMeans[m.inParam(top)/m.stacked*m.cols:]
	}
	columns := m.columns[matrix*m.strips*m.cols:][:m.strips*m.cols]
	for col := range m.cols {
		sum := 0.0
		for at := col; at < len(columns); at += m.cols {
			sum += float64(columns[at])
		}
		columns[col] = A(1 / math.Sqrt(m.average(&colMeans[col], sum/float64(m.height))))
	}
	lines, total := m.lines[top:][:m.height], 0.0
	for i, sum := range lines {
		lines[i] = m.average(&m.rowMeans[m.inParam(top+i)], sum/float64(m.cols))
		total += lines[i]
	}
	root := math.Sqrt(max(total/float64(m.height), m.eps1))
	for i, mean := range lines {
		lines[i] = root / math.Sqrt(mean)
	}
}

// average moves a stored mean towards x, and returns it.
func (m *factored[A]) average(mean *A, x float64) float64 {
	x = float64((1-m.gain)*float64(*mean)) + float64(m.gain*x)
	switch {
	case x < m.smallest:
		*mean = 0
	case x <= m.largest:
		*mean = A(x)
	default: // Rounding has taken a sum out of range.
		*mean = A(m.largest)
	}
	return float64(*mean)
}

func (m *factored[A]) updateLines(piece int) {
	var total kernels.Result
	op, first := m.op, piece*stripLines
	matrix := first / m.height
	for line := first; line < min(first+stripLines, len(m.lines)); line++ {
		if line == (matrix+1)*m.height {
			matrix++
		}
		op.K[kernels.AdafactorRowFactor] = A(m.lines[line])
		values, columns := m.values[line*m.cols:][:m.cols], m.columns[matrix*m.strips*m.cols:]
		weights := m.weights[m.inParam(line)*m.cols:]
		var squares kernels.Result
		switch {
		case m.cols > shortLine:
			squares = kernels.Run(&op, m.cols, values, weights, columns)
		case op.Kernel == kernels.OpAdafactor:
			kernels.AdafactorInOrder(&op, values, weights, columns)
		default:
			squares[0], squares[1] = kernels.AdafactorNormsInOrder(&op, values, weights, columns)
		}
		total[0], total[1] = total[0]+squares[0], total[1]+squares[1]
	}
	m.results[piece] = total
}
