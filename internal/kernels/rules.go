package kernels

import (
	"math"
	"unsafe"
)

// The Go loops of the update rules. Each follows its formula in
// asm/gen/rules.go, operation for operation.

// subnormal reports whether x is below the smallest normal number. It tests the
// bits, since a branch on the sign would be unpredictable.
func subnormal[A Float](x A) bool {
	if unsafe.Sizeof(x) == 4 {
		return math.Float32bits(float32(x))&(0xff<<23) == 0
	}
	return math.Float64bits(float64(x))&(0x7ff<<52) == 0
}

// flush gives 0 for those. Arithmetic on subnormals is slow on many CPUs, and
// idle moments decay into them.
func flush[A Float](x A) A {
	if subnormal(x) {
		return 0
	}
	return x
}

// sqrt is correctly rounded for float32 too: float64 has more than twice its bits.
func sqrt[A Float](x A) A { return A(math.Sqrt(float64(x))) }

// larger is the assembly's maximum, which gives b if either is NaN.
func larger[A Float](a, b A) A {
	if a > b {
		return a
	}
	return b
}

func blend[A Float](old, keep, x, gain A) A { return A(old*keep) + A(x*gain) }

func sgdGo[A Float](op *Op[A], gs, ws, buffer []A) {
	k := &op.K
	ws, buffer = ws[:len(gs)], buffer[:len(gs)]
	for i, g := range gs {
		g, w := op.gradient(g), ws[i]
		if op.has(SGDL2) {
			g += A(w * k[SGDDecay])
		}
		if op.has(SGDHeavy) {
			g = flush(blend(buffer[i], k[SGDMomentum], g, k[SGDGain]))
			buffer[i] = g
		}
		if op.has(SGDNesterov) {
			b := flush(blend(buffer[i], k[SGDMomentum], g, k[SGDGain]))
			buffer[i] = b
			g += A(b * k[SGDMomentum])
		}
		ws[i] = w - A(g*k[SGDRate])
	}
}

func adamGo[A Float](op *Op[A], gs, ws, means, squares, highest []A) {
	k := &op.K
	if op.Options == 0 {
		adamWGo(op, gs, ws, means, squares)
		return
	}
	ws, means, squares, highest = ws[:len(gs)], means[:len(gs)], squares[:len(gs)], highest[:len(gs)]
	for i, g := range gs {
		g, w := op.gradient(g), ws[i]
		if op.has(AdamL2) {
			g += A(w * k[AdamDecay])
		}
		v := flush(blend(squares[i], k[AdamBeta2], A(g*g), k[AdamGain2]))
		m := flush(blend(means[i], k[AdamBeta1], g, k[AdamGain1]))
		squares[i], means[i] = v, m
		if op.has(AdamAMSGrad) {
			v = larger(v, highest[i])
			highest[i] = v
		}
		step := m / (sqrt(v) + k[AdamEps])
		ws[i] = A(w*k[AdamShrink]) - A(step*k[AdamRate])
	}
}

// adamWGo is adamGo for the most common case, with its constants in registers.
func adamWGo[A Float](op *Op[A], gs, ws, means, squares []A) {
	k := &op.K
	scale, beta1, gain1, beta2, gain2 := k[KScale], k[AdamBeta1], k[AdamGain1], k[AdamBeta2], k[AdamGain2]
	eps, shrink, rate := k[AdamEps], k[AdamShrink], k[AdamRate]
	smallest := A(MinNormal[A]())
	ws, means, squares = ws[:len(gs)], means[:len(gs)], squares[:len(gs)]
	for i, g := range gs {
		g = A(g * scale)
		m, v := blend(means[i], beta1, g, gain1), blend(squares[i], beta2, A(g*g), gain2)
		if subnormal(m) {
			m = 0
		}
		if v < smallest && v > -smallest {
			v = 0
		}
		means[i], squares[i] = m, v
		ws[i] = A(ws[i]*shrink) - A(m/(sqrt(v)+eps)*rate)
	}
}

func adagradGo[A Float](op *Op[A], gs, ws, sums []A) {
	k := &op.K
	ws, sums = ws[:len(gs)], sums[:len(gs)]
	for i, g := range gs {
		g, w := op.gradient(g), ws[i]
		if op.has(AdagradL2) {
			g += A(w * k[AdagradDecay])
		}
		s := flush(sums[i] + A(g*g))
		sums[i] = s
		ws[i] = w - A(g/(sqrt(s)+k[AdagradEps])*k[AdagradRate])
	}
}

func rowSquaresGo[A Float](op *Op[A], gs, ws []A) float64 {
	var l lanes
	ws = ws[:len(gs)]
	for i, g := range gs {
		l[i%len(l)] += square(op.gradient(g) + A(ws[i]*op.K[RowSquaresDecay]))
	}
	return l.sum()
}

func rmspropGo[A Float](op *Op[A], gs, ws, squares, means, buffer []A) {
	k := &op.K
	ws, squares, means, buffer = ws[:len(gs)], squares[:len(gs)], means[:len(gs)], buffer[:len(gs)]
	for i, g := range gs {
		g, w := op.gradient(g), ws[i]
		if op.has(RMSpropL2) {
			g += A(w * k[RMSpropDecay])
		}
		v := flush(blend(squares[i], k[RMSpropAlpha], A(g*g), k[RMSpropGain]))
		squares[i] = v
		if op.has(RMSpropCentered) {
			m := flush(means[i] + A((g-means[i])*k[RMSpropGain]))
			means[i] = m
			v = larger(v-A(m*m), 0)
		}
		step := g / (sqrt(v) + k[RMSpropEps])
		if op.has(RMSpropHeavy) {
			step = flush(A(buffer[i]*k[RMSpropMomentum]) + step)
			buffer[i] = step
		}
		ws[i] = w - A(step*k[RMSpropRate])
	}
}

func lionGo[A Float](op *Op[A], gs, ws, means []A) {
	k := &op.K
	ws, means = ws[:len(gs)], means[:len(gs)]
	for i, g := range gs {
		g, m := op.gradient(g), means[i]
		c := blend(m, k[LionBeta1], g, k[LionGain1])
		var up, down int // integers, which the compiler sets without a branch
		if c > 0 {
			up = 1
		}
		if c < 0 {
			down = 1
		}
		ws[i] = A(ws[i]*k[LionShrink]) - A(A(up-down)*k[LionRate])
		means[i] = flush(blend(m, k[LionBeta2], g, k[LionGain2]))
	}
}

func dcasgdGo[A Float](op *Op[A], gs, dst, now, then, squares []A) {
	k := &op.K
	dst, now, then, squares = dst[:len(gs)], now[:len(gs)], then[:len(gs)], squares[:len(gs)]
	for i, g := range gs {
		g = op.gradient(g)
		strength := A(A(g*g) * k[DCASGDLambda])
		if op.has(DCASGDAdaptive) {
			strength /= sqrt(flush(blend(squares[i], k[DCASGDAlpha], A(g*g), k[DCASGDGain])) + k[DCASGDEps])
		}
		dst[i] = g + A(strength*(now[i]-then[i]))
	}
}

func meanSquareGo[A Float](op *Op[A], gs, squares []A) {
	squares = squares[:len(gs)]
	for i, g := range gs {
		g = op.gradient(g)
		squares[i] = flush(blend(squares[i], op.K[MeanSquareAlpha], A(g*g), op.K[MeanSquareGain]))
	}
}
