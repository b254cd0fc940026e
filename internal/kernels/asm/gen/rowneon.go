package main

import "fmt"

// rLiterals points to the table of literals. A row routine has no other use for the register.
var rLiterals = rArgs

// armRow is the NEON machine of a row routine, which finds its arguments in rowmath's struct call.
type armRow struct{ arm }

func (a *armRow) enter() {
	fmt.Fprintf(a.out, "\n// func %[1]s(c *call)\nTEXT ·%[1]s(SB), NOSPLIT, $0-8\n", a.r.symbol(neon.name))
	a.op("MOVD c+0(FP), %s", rOp)
	a.op("MOVD %d(%s), %s", offsetLength, rOp, rLeft)
	for _, o := range a.r.operands {
		a.op("MOVD %d(%s), %s", offsetOperands+wordBytes*o.number, rOp, general(o.number))
	}
	if a.r.has(opPrefetchNextRow) {
		a.op("MOVD %s, %s", rLeft, rAhead)
	}
	if len(a.r.options) > 0 {
		a.op("MOVBU %d(%s), %s", offsetOptions, rOp, rOptions)
	}
	if len(a.r.literals) > 0 {
		a.op("MOVD $·literals(SB), %s", rLiterals)
	}
	if len(a.r.reductions) > 0 {
		a.op("ADD $%d, %s, %s", a.r.program.offsetResults(), rOp, rOut)
	}
}

func (a *armRow) literal(index, dst int) {
	a.op("FMOVQ %d(%s), F%d", a.r.literalOffset(index), rLiterals, dst)
}

func (a *armRow) partial(body func(extent)) { body(masked) }

func (a *arm) wordLeft(dst int) { a.op("VDUP %s, V%d.S4", rLeft, dst) }

func (a *arm) wordLane(element, dst int) {
	a.op("MOVD $·%s(SB), %s", a.r.laneTable(), rT)
	a.op("FMOVQ %d(%s), F%d", element*a.r.size, rT, dst)
}

// ifLeftHas emits body for when a bit is set in the number of elements that are left.
func (a *arm) ifLeftHas(bit int, body func()) {
	none := a.r.label("noPiece")
	a.op("TBZ $%d, %s, %s", bit, rLeft, none)
	body()
	a.mark(none)
}

// lastElement returns the address of an operand's last float32.
func (a *arm) lastElement(at access) string {
	a.op("ADD %s<<2, %s, %s", rLeft, general(at.number), rT)
	return fmt.Sprintf("-4(%s)", rT)
}

// loadPieces loads one to three float32: an odd one at the end, and a pair before it.
func (a *arm) loadPieces(from access, dst int) {
	a.clear(dst)
	a.ifLeftHas(0, func() { a.op("FMOVS %s, F%d", a.lastElement(from), dst) })
	a.ifLeftHas(1, func() {
		a.op("VDUP V%[1]d.D[0], V%[1]d.D2", dst)
		a.op("VLD1 (%s), V%d.D[0]", general(from.number), dst)
	})
}

func (a *arm) storePieces(to access, src int) {
	a.compute(opMove, 4, 1, src)
	a.ifLeftHas(1, func() {
		a.op("FMOVD F1, %s", a.address(to))
		a.op("VDUP V1.D[1], V1.D2")
	})
	a.ifLeftHas(0, func() { a.op("FMOVS F1, %s", a.lastElement(to)) })
}
