package modeltest

import "github.com/gradfold/gradfold/matrix"

// dense is the model of a matrix, in row-major order.
type dense struct {
	rows, cols int
	values     []float64
}

func (m dense) times(other dense) dense {
	product := dense{m.rows, other.cols, make([]float64, m.rows*other.cols)}
	for i := range m.rows {
		for k := range m.cols {
			for j := range other.cols {
				product.values[i*other.cols+j] += m.values[i*m.cols+k] * other.values[k*other.cols+j]
			}
		}
	}
	return product
}

func (m dense) transposed() dense {
	t := dense{m.cols, m.rows, make([]float64, len(m.values))}
	for i, x := range m.values {
		t.values[i%m.cols*m.rows+i/m.cols] = x
	}
	return t
}

// lendMatrix returns a view of a copy of m, which may be stored transposed or with gaps.
func (s *scenario[A]) lendMatrix(m dense) matrix.View[A] {
	if s.oneIn(3) {
		return s.lendMatrix(m.transposed()).T()
	}
	stride := m.cols + s.IntN(2)
	padded := s.values(m.rows * stride)
	for row := range m.rows {
		copy(padded[row*stride:], m.values[row*m.cols:][:m.cols])
	}
	return matrix.Strided(s.lend(padded), m.rows, m.cols, stride)
}
