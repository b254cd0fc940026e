package main

import (
	"bytes"
	"fmt"
	"math/bits"
)

func neonFile(fs []*formula) []byte {
	out := bytes.NewBufferString(header + buildTag + "#include \"textflag.h\"\n")
	for _, r := range routines(fs, neon) {
		r.emit(&arm{out: out, r: r})
	}
	return out.Bytes()
}

// General registers. R0 to R5 point into the operands and the spill.
const (
	rArgs    = "R6"
	rOp      = "R7"
	rOut     = "R8"
	rLeft    = "R9"  // elements, in this run
	rAhead   = "R10" // bytes from a placed operand to its prefetch
	rRun     = "R11"
	rOptions = "R12"
	rT       = "R13"
	rU       = "R14"
)

// arm is the machine for NEON. This file has its loops and addresses, and
// neonvector.go its arithmetic.
type arm struct {
	out    *bytes.Buffer
	r      *routine
	labels int
}

func (a *arm) op(format string, args ...any) { fmt.Fprintf(a.out, "\t"+format+"\n", args...) }
func (a *arm) mark(label string)             { fmt.Fprintf(a.out, "\n%s:\n", label) }
func (a *arm) fetch(offset int, dst string)  { a.op("MOVD %d(%s), %s", offset, rArgs, dst) }

func (a *arm) label(name string) string {
	a.labels++
	return fmt.Sprint(name, a.labels)
}

func pointer(operand int) string { return fmt.Sprint("R", operand) }

func (a *arm) enter() {
	frame := 0
	if a.r.fold.adds() {
		frame = lanes * a.r.size
	}
	fmt.Fprintf(a.out, "\n// func %[1]s(args *Args, op unsafe.Pointer)\nTEXT ·%[1]s(SB), NOSPLIT, $%d-16\n", a.r.symbol(), frame)
	a.op("MOVD args+0(FP), %s", rArgs)
	a.op("MOVD op+8(FP), %s", rOp)
	a.fetch(argOut, rOut)
	a.op("MOVBU %d(%s), %s", offsetOptions, rOp, rOptions)
	for _, o := range a.r.operands {
		a.fetch(argOperands+8*o.number, pointer(o.number))
	}
}

func (a *arm) leave() { a.op("RET") }

func (a *arm) eachRun(body func()) {
	top := a.label("run")
	a.op("MOVD ZR, %s", rRun)
	a.op("MOVD $%d, %s", bytesAhead, rAhead)
	a.mark(top)
	a.fetch(argWidth, rLeft)
	if a.r.hasPlaced() {
		a.place()
	}
	a.fromList()
	body()
	a.op("ADD $1, %s", rRun)
	a.fetch(argRuns, rT)
	a.op("CMP %s, %s", rT, rRun)
	a.op("BLT %s", top)
}

// fromList takes the run's operands and width from the list, if there is one.
func (a *arm) fromList() {
	done := a.label("listed")
	a.fetch(argList, rT)
	a.op("CBZ %s, %s", rT, done)
	a.op("MOVD $%d, %s", spanBytes, rU)
	a.op("MUL %s, %s", rRun, rU)
	a.op("ADD %s, %s", rU, rT)
	for _, o := range a.r.operands {
		a.op("MOVD %d(%s), %s", argOperands+8*o.number, rT, pointer(o.number))
	}
	a.op("MOVD %d(%s), %s", argWidth, rT, rLeft)
	a.mark(done)
}

// place points the placed operands at their run, if there is an index.
func (a *arm) place() {
	done, shift := a.label("placed"), bits.TrailingZeros(uint(a.r.size))
	a.fetch(argIndex, rT)
	a.op("CBZ %s, %s", rT, done)
	a.op("ADD $%d, %s, %s", runsAhead, rRun, rAhead)
	a.fetch(argKnown, rU)
	a.op("CMP %s, %s", rU, rAhead)
	a.op("CSEL LT, %[1]s, %[2]s, %[1]s", rAhead, rRun)
	a.op("MOVD (%s)(%[2]s<<3), %[2]s", rT, rAhead)
	a.op("MOVD (%[1]s)(%s<<3), %[1]s", rT, rRun)
	a.op("LSL $%d, %s, %s", shift, rLeft, rU)
	a.op("SUB %s, %s", rT, rAhead)
	a.op("MUL %s, %s", rU, rAhead)
	a.op("MUL %s, %s", rU, rT)
	for _, o := range a.r.operands {
		if o.placed {
			a.fetch(argOperands+8*o.number, pointer(o.number))
			a.op("ADD %s, %s", rT, pointer(o.number))
		}
	}
	a.mark(done)
}

func (a *arm) while(elements int, body func()) {
	top, done := a.label("loop"), a.label("done")
	a.op("CMP $%d, %s", elements, rLeft)
	a.op("BLT %s", done)
	a.mark(top)
	body()
	a.op("CMP $%d, %s", elements, rLeft)
	a.op("BGE %s", top)
	a.mark(done)
}

func (a *arm) unlessDone(body func()) {
	done := a.label("finished")
	a.op("CBZ %s, %s", rLeft, done)
	body()
	a.mark(done)
}

func (a *arm) ifPrefetching(body func()) {
	done := a.label("plain")
	a.op("MOVBU %d(%s), %s", argPrefetch, rArgs, rT)
	a.op("CBZ %s, %s", rT, done)
	body()
	a.mark(done)
}

func (a *arm) partial(body func(extent)) {
	a.while(1, func() {
		body(single)
		a.advance(1, a.r.fold.adds())
	})
}

func (a *arm) advance(elements int, spilling bool) {
	for _, o := range a.r.operands {
		a.op("ADD $%d, %s", elements*a.r.size, pointer(o.number))
	}
	if spilling {
		a.op("ADD $%d, %s", elements*a.r.size, pointer(spill))
	}
	a.op("SUB $%d, %s", elements, rLeft)
}

func (a *arm) startSpill() { a.op("MOVD $spill-%d(SP), %s", lanes*a.r.size, pointer(spill)) }

func (a *arm) skipUnless(option int) (end func()) {
	skip := a.label("skip")
	a.op("TBZ $%d, %s, %s", option, rOptions, skip)
	return func() { a.mark(skip) }
}

func (a *arm) prefetch(o *operand, offset int) {
	if o.placed {
		a.op("ADD %s, %s, %s", rAhead, pointer(o.number), rT)
		a.op("PRFM %d(%s), PLDL1KEEP", offset, rT)
	} else {
		a.op("PRFM %d(%s), PLDL1KEEP", offset+bytesAhead, pointer(o.number))
	}
}
