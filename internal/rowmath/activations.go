package rowmath

// ReLU sets dst = max(x, 0).
func ReLU[A Float](dst, x []A) { runReLU(vec(dst), vec(x)) }

// ReLUBackward sets dx to 0 where the input x <= 0, and to dy elsewhere.
func ReLUBackward[A Float](dx, dy, x []A) { runReLUBackward(vec(dx), vec(dy), vec(x)) }

// GELU sets dst = x·Φ(x), where Φ is the normal distribution function.
func GELU[A Float](dst, x []A) { runGELU(vec(dst), vec(x)) }

// GELUBackward sets dx to dy times the slope of GELU at its input x.
func GELUBackward[A Float](dx, dy, x []A) { runGELUBackward(vec(dx), vec(dy), vec(x)) }

// GELUTanh sets dst = x/2·(1 + tanh(√(2/π)·(x + 0.044715·x³))).
func GELUTanh[A Float](dst, x []A) { runGELUTanh(vec(dst), vec(x)) }

// GELUTanhBackward sets dx to dy times the slope of GELUTanh at its input x.
func GELUTanhBackward[A Float](dx, dy, x []A) { runGELUTanhBackward(vec(dx), vec(dy), vec(x)) }

// SiLU sets dst = x/(1 + e⁻ˣ).
func SiLU[A Float](dst, x []A) { runSiLU(vec(dst), vec(x)) }

// SiLUBackward sets dx to dy times the slope of SiLU at its input x.
func SiLUBackward[A Float](dx, dy, x []A) { runSiLUBackward(vec(dx), vec(dy), vec(x)) }

// Sigmoid sets dst = 1/(1 + e⁻ˣ).
func Sigmoid[A Float](dst, x []A) { runSigmoid(vec(dst), vec(x)) }

// SigmoidBackward sets dx = dy·y·(1 − y), from the output y of Sigmoid.
func SigmoidBackward[A Float](dx, dy, y []A) { runSigmoidBackward(vec(dx), vec(dy), vec(y)) }

// Tanh sets dst = tanh x.
func Tanh[A Float](dst, x []A) { runTanh(vec(dst), vec(x)) }

// TanhBackward sets dx = dy·(1 − y²), from the output y of Tanh.
func TanhBackward[A Float](dx, dy, y []A) { runTanhBackward(vec(dx), vec(dy), vec(y)) }

// SwiGLU sets dst = SiLU(gate)·up, with the bits of SiLU and Mul.
func SwiGLU[A Float](dst, gate, up []A) { runSwiGLU(vec(dst), vec(gate), vec(up)) }

// SwiGLUBackward gives the gradients of both inputs of SwiGLU, with the bits of Mul and SiLUBackward.
func SwiGLUBackward[A Float](dGate, dUp, dy, gate, up []A) {
	runSwiGLUBackward(vec(dGate), vec(dUp), vec(dy), vec(gate), vec(up))
}
