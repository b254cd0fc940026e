package main

import (
	"bytes"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	avo "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

func (p *program) x86File(set isa) ([]byte, error) {
	ctx := build.NewContext()
	newMachine := func(r *routine) machine {
		if r.row {
			return &x86Row{x86: x86{c: ctx, r: r}}
		}
		return &x86{c: ctx, r: r}
	}
	if err := p.emit(set, newMachine); err != nil {
		return nil, err
	}
	file, err := ctx.Result()
	if err != nil {
		return nil, err
	}
	if err := pass.Compile.Execute(file); err != nil {
		return nil, err
	}
	text, err := printer.NewGoAsm(printer.Config{}).Print(file)
	_, text, _ = bytes.Cut(text, []byte("\n\n")) // avo's own header
	return append([]byte(header+buildTag), text...), err
}

// x86 is the machine for AVX2 and AVX-512. This file has its loops and
// addresses, and x86vector.go its arithmetic.
type x86 struct {
	c *build.Context
	r *routine

	args, op   reg.GPVirtual
	left       reg.GPVirtual // elements, in this run
	ahead      reg.GPVirtual // elements from an indexed operand to its prefetch
	pointers   [operandLimit + 1]reg.GPVirtual
	noiseSteps reg.GPVirtual // Args.NoiseSteps, from the latest call of noise

	// These are on the stack.
	out, literals, tail avo.Mem
}

func (x *x86) arg(f field) avo.Mem { return avo.Mem{Base: x.args, Disp: x.r.program.offset(f)} }

func (x *x86) argOperand(o *operand) avo.Mem {
	return avo.Mem{Base: x.args, Disp: operandOffset(o.number)}
}

func (x *x86) fetch(from avo.Mem) reg.GPVirtual {
	r := x.c.GP64()
	x.c.MOVQ(from, r)
	return r
}

func (x *x86) label(name string) avo.LabelRef { return avo.LabelRef(x.r.label(name)) }

func (x *x86) enter() {
	c := x.c
	c.Function(x.r.symbol(x.r.isa.name))
	c.Attributes(attr.NOSPLIT)
	c.SignatureExpr("func(args, op *byte)")
	x.args, x.op, x.left, x.ahead = c.GP64(), c.GP64(), c.GP64(), c.GP64()
	c.Load(c.Param("args"), x.args)
	c.Load(c.Param("op"), x.op)
	for _, o := range x.r.operands {
		x.pointers[o.number] = x.fetch(x.argOperand(o))
	}
	if len(x.r.reductions) > 0 {
		x.out = c.AllocLocal(wordBytes)
		c.MOVQ(x.fetch(x.arg(argOut)), x.out)
	}
	x.tail, x.pointers[tailBuffer] = c.AllocLocal(x.r.tailBufferBytes()), c.GP64()
	x.literals = c.AllocLocal(8 * len(x.r.literals))
	for i, l := range x.r.literals {
		bits := c.GP64()
		c.MOVQ(avo.U64(l), bits)
		c.MOVQ(bits, x.literals.Offset(8*i))
	}
}

func (x *x86) leave() {
	if x.r.has(opStorePastCache) {
		x.c.SFENCE() // Without it, another core could miss those stores.
	}
	x.c.VZEROUPPER()
	x.c.RET()
}

func (x *x86) eachRun(body func()) {
	c, run, top := x.c, x.c.GP64(), x.label("run")
	c.XORQ(run, run)
	if x.r.hasIndexed() {
		c.MOVQ(avo.U32(bytesAhead/x.r.size), x.ahead)
	}
	c.Label(string(top))
	c.MOVQ(x.arg(argWidth), x.left)
	if x.r.hasIndexed() {
		x.followIndex(run)
	} else if len(x.r.operands) == 1 && len(x.r.reductions) > 0 && !x.r.hasSum() {
		x.byQuarters(run)
	}
	x.fromList(run)
	body()
	c.INCQ(run)
	c.CMPQ(run, x.arg(argRuns))
	c.JLT(top)
}

// fromList takes the run's operands and width from the list, if there is one.
func (x *x86) fromList(run reg.GPVirtual) {
	c, done, p := x.c, x.label("listed"), x.r.program
	c.CMPQ(x.arg(argList), avo.U8(0))
	c.JEQ(done)
	span := x.c.GP64()
	c.IMUL3Q(avo.U8(p.spanBytes()), run, span)
	c.ADDQ(x.arg(argList), span)
	for _, o := range x.r.operands {
		c.MOVQ(avo.Mem{Base: span, Disp: operandOffset(o.number)}, x.pointers[o.number])
	}
	c.MOVQ(avo.Mem{Base: span, Disp: p.offset(argWidth)}, x.left)
	c.Label(string(done))
}

// followIndex points the indexed operands at their run, if there is an index.
func (x *x86) followIndex(run reg.GPVirtual) {
	c, done := x.c, x.label("located")
	at := x.fetch(x.arg(argIndex))
	c.TESTQ(at, at)
	c.JZ(done)
	c.LEAQ(avo.Mem{Base: run, Disp: runsAhead}, x.ahead)
	c.CMPQ(x.ahead, x.arg(argKnown))
	c.CMOVQGE(run, x.ahead)
	c.MOVQ(avo.Mem{Base: at, Index: x.ahead, Scale: wordBytes}, x.ahead)
	c.MOVQ(avo.Mem{Base: at, Index: run, Scale: wordBytes}, at)
	c.SUBQ(at, x.ahead)
	c.IMULQ(x.left, x.ahead)
	c.IMULQ(x.left, at)
	for _, o := range x.r.operands {
		if p := x.pointers[o.number]; o.indexed {
			c.MOVQ(x.argOperand(o), p)
			c.LEAQ(avo.Mem{Base: p, Index: at, Scale: uint8(o.size)}, p)
		}
	}
	c.Label(string(done))
}

// byQuarters moves to run/4 of quarter run%4, if Args allows it. A scan has only
// one operand, and the processor fetches four streams faster than one.
func (x *x86) byQuarters(run reg.GPVirtual) {
	c, done, part := x.c, x.label("inOrder"), x.c.GP64()
	at := x.fetch(x.arg(argQuarter))
	c.TESTQ(at, at)
	c.JZ(done)
	c.MOVQ(run, part)
	c.ANDQ(avo.U8(3), part)
	c.IMULQ(part, at)
	c.MOVQ(run, part)
	c.SHRQ(avo.U8(2), part)
	c.ADDQ(part, at)
	c.MOVQ(at, part)
	c.IMULQ(x.arg(argOutStep), part)
	c.ADDQ(x.arg(argOut), part)
	c.MOVQ(part, x.out)
	c.IMULQ(x.left, at)
	c.LEAQ(avo.Mem{Base: x.fetch(x.argOperand(x.r.operands[0])), Index: at, Scale: uint8(x.r.size)}, x.pointers[0])
	c.Label(string(done))
}

func (x *x86) while(elements int, body func()) {
	c, top, done := x.c, x.label("loop"), x.label("done")
	c.CMPQ(x.left, avo.U8(elements))
	c.JLT(done)
	c.Label(string(top))
	body()
	c.CMPQ(x.left, avo.U8(elements))
	c.JGE(top)
	c.Label(string(done))
}

func (x *x86) unlessDone(body func()) {
	done := x.label("finished")
	x.c.TESTQ(x.left, x.left)
	x.c.JZ(done)
	body()
	x.c.Label(string(done))
}

func (x *x86) ifPrefetching(body func()) {
	done := x.label("plain")
	x.c.CMPB(x.arg(argPrefetch), avo.U8(0))
	x.c.JEQ(done)
	body()
	x.c.Label(string(done))
}

// partial goes one element at a time on AVX2, whose masked moves are slow on
// some processors and touch the masked-off memory under some emulators.
func (x *x86) partial(body func(extent)) {
	if x.r.isa == avx2 {
		x.while(1, func() {
			body(single)
			x.advance(1, x.r.hasSum())
		})
		return
	}
	x.maskWhatIsLeft()
	body(masked)
	for _, o := range x.r.operands {
		p := x.pointers[o.number]
		x.c.LEAQ(avo.Mem{Base: p, Index: x.left, Scale: uint8(o.size)}, p)
	}
}

// maskWhatIsLeft sets a bit of K1 for each element that is left.
func (x *x86) maskWhatIsLeft() {
	c, mask := x.c, x.c.GP64()
	c.XORQ(mask, mask)
	c.BTSQ(x.left, mask)
	c.DECQ(mask)
	c.KMOVW(mask.As32(), reg.K1)
}

func (x *x86) advance(elements int, inTail bool) {
	for _, o := range x.r.operands {
		x.c.ADDQ(avo.U32(elements*o.size), x.pointers[o.number])
	}
	if inTail {
		x.c.ADDQ(avo.U32(elements*x.r.size), x.pointers[tailBuffer])
	}
	x.c.SUBQ(avo.U8(elements), x.left)
}

func (x *x86) rewindTailBuffer() { x.c.LEAQ(x.tail, x.pointers[tailBuffer]) }

func (x *x86) skip(option int, ifSet bool) (end func()) {
	skip := x.label("skip")
	x.c.TESTB(avo.U8(1<<option), x.field(offsetOptions))
	if ifSet {
		x.c.JNZ(skip)
	} else {
		x.c.JZ(skip)
	}
	return func() { x.c.Label(string(skip)) }
}

func (x *x86) address(at access) avo.Mem {
	return avo.Mem{Base: x.pointers[at.number], Disp: at.offset()}
}

func (x *x86) prefetch(at access, laterRun bool, bytes int) {
	if laterRun {
		x.c.PREFETCHT0(x.address(at).Idx(x.ahead, uint8(at.size)))
	} else {
		x.c.PREFETCHT0(x.address(at).Offset(bytes))
	}
}

func (x *x86) nextResults() { x.c.ADDQ(x.fetch(x.arg(argOutStep)), x.out) }
