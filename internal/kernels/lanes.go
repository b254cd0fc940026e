package kernels

// lanes is a sum in the order that every vector width can follow: element i is
// added to lane i mod 16, and the lanes are then combined by halves.
type lanes [16]float64

func (l *lanes) sum() float64 {
	quarter := func(i int) float64 { return (l[i] + l[i+8]) + (l[i+4] + l[i+12]) }
	return (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

func square[A Float](x A) float64 {
	wide := float64(x)
	return float64(wide * wide)
}

func squaresGo[A Float](xs []A, scale A) float64 {
	var l lanes
	whole, rest := eights(xs)
	halves := [2]*[8]float64{(*[8]float64)(l[:8]), (*[8]float64)(l[8:])}
	for i := range whole {
		x, h := &whole[i], halves[i&1]
		h[0] += square(A(x[0] * scale))
		h[1] += square(A(x[1] * scale))
		h[2] += square(A(x[2] * scale))
		h[3] += square(A(x[3] * scale))
		h[4] += square(A(x[4] * scale))
		h[5] += square(A(x[5] * scale))
		h[6] += square(A(x[6] * scale))
		h[7] += square(A(x[7] * scale))
	}
	for i, x := range rest {
		halves[len(whole)&1][i&7] += square(A(x * scale))
	}
	return l.sum()
}

func totalGo[A Float](xs []A, scale A) float64 {
	var l lanes
	for i, x := range xs {
		l[i%len(l)] += float64(A(x * scale))
	}
	return l.sum()
}
