package rowmath

// Add sets dst = a + b.
func Add[A Float](dst, a, b []A) { runAdd(vec(dst), vec(a), vec(b)) }

// Sub sets dst = a − b.
func Sub[A Float](dst, a, b []A) { runSub(vec(dst), vec(a), vec(b)) }

// Mul sets dst = a·b.
func Mul[A Float](dst, a, b []A) { runMul(vec(dst), vec(a), vec(b)) }

// Div sets dst = a/b.
func Div[A Float](dst, a, b []A) { runDiv(vec(dst), vec(a), vec(b)) }

// Max sets dst to the larger of a and b, or to NaN if either is NaN. Of 0 and −0 it gives −0.
func Max[A Float](dst, a, b []A) { runMax(vec(dst), vec(a), vec(b)) }

// Scale sets dst = x·c.
func Scale[A Float](dst, x []A, c A) { runScale(vec(dst), vec(x), float64(c)) }

// DivBy sets dst = x/c.
func DivBy[A Float](dst, x []A, c A) { runDivBy(vec(dst), vec(x), float64(c)) }

// Sum returns Σ x, which it adds up in float64.
func Sum[A Float](x []A) float64 { return runSum(vec(x)) }

// Dot returns Σ a·b. It rounds each product to A, and adds them up in float64.
func Dot[A Float](a, b []A) float64 { return runDot(vec(a), vec(b)) }

// Exp sets dst = eˣ.
func Exp[A Float](dst, x []A) { runExp(vec(dst), vec(x)) }

// Log sets dst = ln x, which is -Inf at 0 and NaN below it.
func Log[A Float](dst, x []A) { runLog(vec(dst), vec(x)) }

// Sqrt sets dst = √x.
func Sqrt[A Float](dst, x []A) { runSqrt(vec(dst), vec(x)) }

// SqrtBackward sets dx = dy/(2y), from the output y of Sqrt.
func SqrtBackward[A Float](dx, dy, y []A) { runSqrtBackward(vec(dx), vec(dy), vec(y)) }

// Rotary turns pairs of columns by their angles. The row x is heads of 2·len(cos)
// columns, in each of which column i pairs with column i + len(cos). With inverse
// it turns them back, which is also the backward pass.
func Rotary[A Float](dst, x, cos, sin []A, inverse bool) {
	rotary(vec(dst), vec(x), vec(cos), vec(sin), inverse)
}

func rotary(dst, x, cos, sin vector, inverse bool) {
	half := cos.len
	if dst.len != x.len || half == 0 && x.len > 0 {
		panic(errLengths)
	}
	direction := 1.0
	if inverse {
		direction = -1
	}
	for a := 0; a < x.len; a += 2 * half {
		b := a + half
		runRotate(dst.part(a, half), dst.part(b, half), x.part(a, half), x.part(b, half), cos, sin, direction)
	}
}
