package kernels

// lanes is a sum in the order that every vector width can follow: element i is
// added to lane i mod 16, and the lanes are then combined by halves.
type lanes [16]float64

func (l *lanes) sum() float64 {
	for half := len(l) / 2; half > 0; half /= 2 {
		for i := range half {
			l[i] += l[i+half]
		}
	}
	return l[0]
}

func square[A Float](x A) float64 {
	wide := float64(x)
	return float64(wide * wide)
}

func squaresGo[A Float](xs []A, scale A) float64 {
	var l lanes
	for ; len(xs) >= len(l); xs = xs[len(l):] {
		x := (*[len(l)]A)(xs)
		for i := 0; i < len(l)-3; i += 4 {
			l[i] += square(A(x[i] * scale))
			l[i+1] += square(A(x[i+1] * scale))
			l[i+2] += square(A(x[i+2] * scale))
			l[i+3] += square(A(x[i+3] * scale))
		}
	}
	for i, x := range xs {
		l[i%len(l)] += square(A(x * scale))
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
