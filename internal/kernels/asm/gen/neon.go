package main

import (
	"bytes"
	"fmt"
	"math/bits"
)

func (p *program) neonFile() ([]byte, error) {
	out := bytes.NewBufferString(header + buildTag + "#include \"textflag.h\"\n")
	err := p.emit(neon, func(r *routine) machine {
		if r.row {
			return &armRow{arm{out: out, r: r}}
		}
		return &arm{out: out, r: r}
	})
	return out.Bytes(), err
}

// The general registers. Those from R0 on point into the operands and the tail buffer.
var (
	rArgs    = general(tailBuffer + 1)
	rOp      = general(tailBuffer + 2)
	rOut     = general(tailBuffer + 3)
	rLeft    = general(tailBuffer + 4) // elements, in this run
	rAhead   = general(tailBuffer + 5) // elements from an indexed operand to its prefetch
	rRun     = general(tailBuffer + 6)
	rOptions = general(tailBuffer + 7)
	rT       = general(tailBuffer + 8) // scratch
	rU       = general(tailBuffer + 9) // scratch
)

func general(number int) string { return fmt.Sprint("R", number) }

// shift returns the power of two that an element size is.
func shift(size int) int { return bits.TrailingZeros(uint(size)) }

// arm is the machine for NEON. This file has its loops and addresses, and
// neonvector.go its arithmetic.
type arm struct {
	out *bytes.Buffer
	r   *routine
}

func (a *arm) op(format string, args ...any) { fmt.Fprintf(a.out, "\t"+format+"\n", args...) }
func (a *arm) mark(label string)             { fmt.Fprintf(a.out, "\n%s:\n", label) }

func (a *arm) fetch(f field, dst string) { a.op("MOVD %d(%s), %s", a.r.program.offset(f), rArgs, dst) }

// fetchOperand reads an operand's pointer from an asm.Span.
func (a *arm) fetchOperand(o *operand, span string) {
	a.op("MOVD %d(%s), %s", operandOffset(o.number), span, general(o.number))
}

func (a *arm) enter() {
	fmt.Fprintf(a.out, "\n// func %[1]s(args *Args, op unsafe.Pointer)\nTEXT ·%[1]s(SB), NOSPLIT, $%d-16\n",
		a.r.symbol(neon.name), a.r.tailBufferBytes())
	a.op("MOVD args+0(FP), %s", rArgs)
	a.op("MOVD op+8(FP), %s", rOp)
	a.fetch(argOut, rOut)
	a.op("MOVBU %d(%s), %s", offsetOptions, rOp, rOptions)
	for _, o := range a.r.operands {
		a.fetchOperand(o, rArgs)
	}
}

func (a *arm) leave() { a.op("RET") }

func (a *arm) eachRun(body func()) {
	top := a.r.label("run")
	a.op("MOVD ZR, %s", rRun)
	a.op("MOVD $%d, %s", bytesAhead/a.r.size, rAhead)
	a.mark(top)
	a.fetch(argWidth, rLeft)
	if a.r.hasIndexed() {
		a.followIndex()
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
	done := a.r.label("listed")
	a.fetch(argList, rT)
	a.op("CBZ %s, %s", rT, done)
	a.op("MOVD $%d, %s", a.r.program.spanBytes(), rU)
	a.op("MUL %s, %s", rRun, rU)
	a.op("ADD %s, %s", rU, rT)
	for _, o := range a.r.operands {
		a.fetchOperand(o, rT)
	}
	a.op("MOVD %d(%s), %s", a.r.program.offset(argWidth), rT, rLeft)
	a.mark(done)
}

// followIndex points the indexed operands at their run, if there is an index.
func (a *arm) followIndex() {
	done := a.r.label("located")
	a.fetch(argIndex, rT)
	a.op("CBZ %s, %s", rT, done)
	a.op("ADD $%d, %s, %s", runsAhead, rRun, rAhead)
	a.fetch(argKnown, rU)
	a.op("CMP %s, %s", rU, rAhead)
	a.op("CSEL LT, %[1]s, %[2]s, %[1]s", rAhead, rRun)
	a.op("MOVD (%s)(%[2]s<<3), %[2]s", rT, rAhead)
	a.op("MOVD (%[1]s)(%s<<3), %[1]s", rT, rRun)
	a.op("SUB %s, %s", rT, rAhead)
	a.op("MUL %s, %s", rLeft, rAhead)
	a.op("MUL %s, %s", rLeft, rT)
	for _, o := range a.r.operands {
		if o.indexed {
			a.fetchOperand(o, rArgs)
			a.op("ADD %s<<%d, %s", rT, shift(o.size), general(o.number))
		}
	}
	a.mark(done)
}

func (a *arm) while(elements int, body func()) {
	top, done := a.r.label("loop"), a.r.label("done")
	a.op("CMP $%d, %s", elements, rLeft)
	a.op("BLT %s", done)
	a.mark(top)
	body()
	a.op("CMP $%d, %s", elements, rLeft)
	a.op("BGE %s", top)
	a.mark(done)
}

func (a *arm) unlessDone(body func()) {
	done := a.r.label("finished")
	a.op("CBZ %s, %s", rLeft, done)
	body()
	a.mark(done)
}

func (a *arm) ifPrefetching(body func()) {
	done := a.r.label("plain")
	a.op("MOVBU %d(%s), %s", a.r.program.offset(argPrefetch), rArgs, rT)
	a.op("CBZ %s, %s", rT, done)
	body()
	a.mark(done)
}

func (a *arm) partial(body func(extent)) {
	a.while(1, func() {
		body(single)
		a.advance(1, a.r.hasSum())
	})
}

func (a *arm) advance(elements int, inTail bool) {
	for _, o := range a.r.operands {
		a.op("ADD $%d, %s", elements*o.size, general(o.number))
	}
	if inTail {
		a.op("ADD $%d, %s", elements*a.r.size, general(tailBuffer))
	}
	a.op("SUB $%d, %s", elements, rLeft)
}

func (a *arm) rewindTailBuffer() {
	a.op("MOVD $tail-%d(SP), %s", a.r.tailBufferBytes(), general(tailBuffer))
}

func (a *arm) skip(option int, ifSet bool) (end func()) {
	skip, test := a.r.label("skip"), "TBZ"
	if ifSet {
		test = "TBNZ"
	}
	a.op("%s $%d, %s, %s", test, option, rOptions, skip)
	return func() { a.mark(skip) }
}

func (a *arm) prefetch(at access, laterRun bool, bytes int) {
	if laterRun {
		a.op("ADD %s<<%d, %s, %s", rAhead, shift(at.size), general(at.number), rT)
		a.op("PRFM %d(%s), PLDL1KEEP", at.offset(), rT)
	} else {
		a.op("PRFM %d(%s), PLDL1KEEP", at.offset()+bytes, general(at.number))
	}
}

func (a *arm) nextResults() {
	a.fetch(argOutStep, rT)
	a.op("ADD %s, %s", rT, rOut)
}
