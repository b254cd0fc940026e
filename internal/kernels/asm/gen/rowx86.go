package main

import (
	"github.com/mmcloughlin/avo/attr"
	avo "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86Row is the x86 machine of a row routine, which finds its arguments in rowmath's struct call.
type x86Row struct {
	x86
	table reg.GPVirtual // of literals
}

func (x *x86) field(offset int) avo.Mem { return avo.Mem{Base: x.op, Disp: offset} }

func (x *x86Row) enter() {
	c := x.c
	c.Function(x.r.symbol(x.r.isa.name))
	c.Attributes(attr.NOSPLIT)
	c.SignatureExpr("func(c *byte)")
	x.op = c.GP64()
	c.Load(c.Param("c"), x.op)
	x.left = x.fetch(x.field(offsetLength))
	for _, o := range x.r.operands {
		x.pointers[o.number] = x.fetch(x.field(offsetOperands + wordBytes*o.number))
	}
	if x.r.has(opPrefetchNextRow) {
		x.ahead = x.fetch(x.field(offsetLength))
	}
	if len(x.r.literals) > 0 {
		x.table = x.addressOf("literals")
	}
}

// addressOf loads the address of one of the package's variables.
func (x *x86) addressOf(name string) reg.GPVirtual {
	address := x.c.GP64()
	x.c.LEAQ(avo.NewDataAddr(avo.Symbol{Name: "·" + name}, 0), address)
	return address
}

func (x *x86Row) literal(index, dst int) {
	x.broadcast(avo.Mem{Base: x.table, Disp: x.r.literalOffset(index)}, dst)
}

func (x *x86Row) partial(body func(extent)) {
	if x.r.isa == avx512 {
		x.maskWhatIsLeft()
	}
	body(masked)
}

func (x *x86Row) storeResult(reduction, src int) {
	x.c.VMOVSD(x.combineLanes(reduction, src), x.field(x.r.program.offsetResults()+8*reduction))
}

func (x *x86) wordLeft(dst int) {
	x.c.VMOVD(x.left.As32(), low(1, 16))
	x.c.VPBROADCASTD(low(1, 16), x.vec(dst))
}

func (x *x86) wordLane(element, dst int) {
	x.c.VMOVUPS(avo.Mem{Base: x.addressOf(x.r.laneTable()), Disp: element * x.r.size}, x.vec(dst))
}

// ifPiece emits body for when the bytes that are left, written in binary, have a piece of that size.
func (x *x86) ifPiece(bytes int, body func()) {
	if bytes < x.r.size {
		return
	}
	none := x.label("noPiece")
	x.c.TESTQ(avo.U32(bytes/x.r.size), x.left)
	x.c.JZ(none)
	body()
	x.c.Label(string(none))
}

// lastFour and middleEight give the places of those pieces. The piece of 16 bytes comes first.
func (x *x86) lastFour(at avo.Mem) avo.Mem { return at.Idx(x.left, 4).Offset(-4) }

func (x *x86) middleEight(at avo.Mem) avo.Mem {
	before := x.c.GP64()
	x.c.MOVQ(x.left, before)
	x.c.ANDQ(avo.U8(16/x.r.size), before)
	return at.Idx(before, uint8(x.r.size))
}

// loadPieces loads what is left on AVX2, whose masked moves are of no use (see
// partial). It starts with the last piece, and shifts that up for each earlier one.
func (x *x86) loadPieces(at avo.Mem, dst int) {
	c, half, full := x.c, low(dst, 16), x.vec(dst)
	x.clear(dst)
	x.ifPiece(4, func() { c.VMOVSS(x.lastFour(at), half) })
	x.ifPiece(8, func() {
		c.VMOVDDUP(half, half)
		c.VMOVLPS(x.middleEight(at), half, half)
	})
	x.ifPiece(16, func() {
		c.VMOVUPS(at, low(1, 16))
		c.VINSERTF128(avo.U8(1), half, x.vec(1), full)
	})
}

func (x *x86) storePieces(at avo.Mem, src int) {
	c, rest := x.c, low(1, 16)
	c.VMOVAPS(low(src, 16), rest)
	x.ifPiece(16, func() {
		c.VMOVUPS(rest, at)
		x.upperHalf(src, 32)
	})
	x.ifPiece(8, func() {
		c.VMOVLPS(rest, x.middleEight(at))
		x.upperHalf(1, 16)
	})
	x.ifPiece(4, func() { c.VMOVSS(rest, x.lastFour(at)) })
}
