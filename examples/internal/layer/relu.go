package layer

import "math"

// About half of the units are off, at random. So both passes choose between
// integers, which compiles without a branch to mispredict. They are not inlined,
// as their loops would then keep the caller's variables in memory.

// ReLU replaces each negative element of y with 0.
//
//go:noinline
func ReLU(y Matrix) {
	for i, v := range y.Data {
		bits := math.Float32bits(v)
		if bits-(1<<31) <= 0x7f800000 { // from −0 to −Inf; a NaN is left to be noticed
			bits = 0
		}
		y.Data[i] = math.Float32frombits(bits)
	}
}

// ReLUBackward zeroes the gradient dy of y, a ReLU's output, where that was off.
//
//go:noinline
func ReLUBackward(dy, y Matrix) {
	gradient := dy.Data[:len(y.Data)]
	for i, v := range y.Data {
		bits := math.Float32bits(gradient[i])
		if math.Float32bits(v) == 0 {
			bits = 0
		}
		gradient[i] = math.Float32frombits(bits)
	}
}
