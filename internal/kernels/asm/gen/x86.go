package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	avo "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

func x86File(fs []*formula, set isa) ([]byte, error) {
	ctx := build.NewContext()
	for _, r := range routines(fs, set) {
		r.emit(&x86{c: ctx, r: r})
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
	c      *build.Context
	r      *routine
	labels int

	args, op, out reg.GPVirtual
	left          reg.GPVirtual // elements, in this run
	ahead         reg.GPVirtual // bytes from a placed operand to its prefetch
	pointers      [maxOperands + 1]reg.GPVirtual
	literals      avo.Mem
	spilled       avo.Mem
}

func (x *x86) arg(offset int) avo.Mem { return avo.Mem{Base: x.args, Disp: offset} }

func (x *x86) fetch(offset int) reg.GPVirtual {
	r := x.c.GP64()
	x.c.MOVQ(x.arg(offset), r)
	return r
}

func (x *x86) label(name string) avo.LabelRef {
	x.labels++
	return avo.LabelRef(fmt.Sprint(name, x.labels))
}

func (x *x86) enter() {
	c := x.c
	c.Function(x.r.symbol())
	c.Attributes(attr.NOSPLIT)
	c.SignatureExpr("func(args, op *byte)")
	x.args, x.op, x.left, x.ahead = c.GP64(), c.GP64(), c.GP64(), c.GP64()
	c.Load(c.Param("args"), x.args)
	c.Load(c.Param("op"), x.op)
	for _, o := range x.r.operands {
		x.pointers[o.number] = x.fetch(argOperands + 8*o.number)
	}
	if x.r.fold != noFold {
		x.out = x.fetch(argOut)
	}
	if x.r.fold.adds() {
		x.spilled, x.pointers[spill] = c.AllocLocal(lanes*x.r.size), c.GP64()
	}
	x.literals = c.AllocLocal(8 * len(x.r.literals))
	for i, l := range x.r.literals {
		bits := c.GP64()
		c.MOVQ(avo.U64(x.r.bits(l)), bits)
		c.MOVQ(bits, x.literals.Offset(8*i))
	}
}

func (x *x86) leave() {
	if x.r.pastCache {
		x.c.SFENCE() // or another core could miss those stores
	}
	x.c.VZEROUPPER()
	x.c.RET()
}

func (x *x86) eachRun(body func()) {
	c, run, top := x.c, x.c.GP64(), x.label("run")
	c.XORQ(run, run)
	if x.r.hasPlaced() {
		c.MOVQ(avo.U32(bytesAhead), x.ahead)
	}
	c.Label(string(top))
	c.MOVQ(x.arg(argWidth), x.left)
	if x.r.hasPlaced() {
		x.place(run)
	} else if x.r.fold == foldMax {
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
	c, done, offset := x.c, x.label("listed"), x.c.GP64()
	list := x.fetch(argList)
	c.TESTQ(list, list)
	c.JZ(done)
	c.IMUL3Q(avo.U8(spanBytes), run, offset)
	span := avo.Mem{Base: list, Index: offset, Scale: 1}
	for _, o := range x.r.operands {
		c.MOVQ(span.Offset(argOperands+8*o.number), x.pointers[o.number])
	}
	c.MOVQ(span.Offset(argWidth), x.left)
	c.Label(string(done))
}

// place points the placed operands at their run, if there is an index.
func (x *x86) place(run reg.GPVirtual) {
	c, done, size := x.c, x.label("placed"), uint8(x.r.size)
	at := x.fetch(argIndex)
	c.TESTQ(at, at)
	c.JZ(done)
	c.LEAQ(avo.Mem{Base: run, Disp: runsAhead}, x.ahead)
	c.CMPQ(x.ahead, x.arg(argKnown))
	c.CMOVQGE(run, x.ahead)
	c.MOVQ(avo.Mem{Base: at, Index: x.ahead, Scale: 8}, x.ahead)
	c.MOVQ(avo.Mem{Base: at, Index: run, Scale: 8}, at)
	c.SUBQ(at, x.ahead)
	c.IMULQ(x.left, x.ahead)
	c.IMUL3Q(avo.U8(size), x.ahead, x.ahead)
	c.IMULQ(x.left, at)
	for _, o := range x.r.operands {
		if p := x.pointers[o.number]; o.placed {
			c.MOVQ(x.arg(argOperands+8*o.number), p)
			c.LEAQ(avo.Mem{Base: p, Index: at, Scale: size}, p)
		}
	}
	c.Label(string(done))
}

// byQuarters moves to run/4 of quarter run%4, if Args allows it. A scan has only
// one operand, and the processor fetches four streams faster than one.
func (x *x86) byQuarters(run reg.GPVirtual) {
	c, done, part := x.c, x.label("inOrder"), x.c.GP64()
	at := x.fetch(argQuarter)
	c.TESTQ(at, at)
	c.JZ(done)
	c.MOVQ(run, part)
	c.ANDQ(avo.U8(3), part)
	c.IMULQ(part, at)
	c.MOVQ(run, part)
	c.SHRQ(avo.U8(2), part)
	c.ADDQ(part, at)
	c.MOVQ(at, x.out)
	c.IMULQ(x.arg(argOutStep), x.out)
	c.ADDQ(x.arg(argOut), x.out)
	c.IMULQ(x.left, at)
	c.LEAQ(avo.Mem{Base: x.fetch(argOperands), Index: at, Scale: uint8(x.r.size)}, x.pointers[0])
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
			x.advance(1, x.r.fold.adds())
		})
		return
	}
	c, mask := x.c, x.c.GP64()
	c.XORQ(mask, mask)
	c.BTSQ(x.left, mask)
	c.DECQ(mask)
	c.KMOVW(mask.As32(), reg.K1)
	body(masked)
	for _, o := range x.r.operands {
		p := x.pointers[o.number]
		c.LEAQ(avo.Mem{Base: p, Index: x.left, Scale: uint8(x.r.size)}, p)
	}
}

func (x *x86) advance(elements int, spilling bool) {
	bytes := avo.U32(elements * x.r.size)
	for _, o := range x.r.operands {
		x.c.ADDQ(bytes, x.pointers[o.number])
	}
	if spilling {
		x.c.ADDQ(bytes, x.pointers[spill])
	}
	x.c.SUBQ(avo.U8(elements), x.left)
}

func (x *x86) startSpill() { x.c.LEAQ(x.spilled, x.pointers[spill]) }

func (x *x86) skipUnless(option int) (end func()) {
	skip := x.label("skip")
	x.c.TESTB(avo.U8(1<<option), avo.Mem{Base: x.op, Disp: offsetOptions})
	x.c.JZ(skip)
	return func() { x.c.Label(string(skip)) }
}

func (x *x86) address(operand, offset int) avo.Mem {
	return avo.Mem{Base: x.pointers[operand], Disp: offset}
}

func (x *x86) prefetch(o *operand, offset int) {
	at := x.address(o.number, offset)
	if o.placed {
		at = at.Idx(x.ahead, 1)
	} else {
		at = at.Offset(bytesAhead)
	}
	x.c.PREFETCHT0(at)
}
