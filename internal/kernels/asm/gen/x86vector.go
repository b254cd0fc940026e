package main

import (
	avo "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// less is a predicate of VCMPPS and VCMPPD. It is false for NaN.
const less = avo.U8(0x11)

// low is the first bytes of vector register n.
func low(n, bytes int) reg.Physical {
	spec := map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}[bytes]
	return reg.Vector.Lookup(reg.Index(n), spec)
}

func (x *x86) vec(n int) reg.Physical { return low(n, x.r.isa.bytes) }

func (x *x86) load(from access, dst int) {
	if from.isBFloat16() {
		x.loadBFloat16(from, dst)
		return
	}
	c, at, size := x.c, x.address(from), x.r.size
	switch from.extent {
	case whole:
		c.VMOVUPS(at, x.vec(dst))
	case masked:
		if x.r.isa == avx2 {
			x.loadPieces(at, dst)
			return
		}
		sized(size, c.VMOVUPS_Z, c.VMOVUPD_Z)(at, reg.K1, x.vec(dst))
	case single:
		sized(size, c.VMOVSS, c.VMOVSD)(at, low(dst, 16))
	}
}

func (x *x86) store(to access, src int) {
	c, at, size := x.c, x.address(to), x.r.size
	switch to.extent {
	case whole:
		c.VMOVUPS(x.vec(src), at)
	case masked:
		if x.r.isa == avx2 {
			x.storePieces(at, src)
			return
		}
		sized(size, c.VMOVUPS, c.VMOVUPD)(x.vec(src), reg.K1, at)
	case single:
		sized(size, c.VMOVSS, c.VMOVSD)(low(src, 16), at)
	}
}

// storePastCache tests the alignment at each store, which costs nothing beside
// the wait for memory.
func (x *x86) storePastCache(to access, src int) {
	if to.extent != whole {
		x.store(to, src)
		return
	}
	c, at, unaligned, done := x.c, x.address(to), x.label("unaligned"), x.label("stored")
	c.TESTQ(avo.U32(x.r.isa.bytes-1), at.Base)
	c.JNZ(unaligned)
	c.VMOVNTPS(x.vec(src), at)
	c.JMP(done)
	c.Label(string(unaligned))
	c.VMOVUPS(x.vec(src), at)
	c.Label(string(done))
}

func (x *x86) broadcast(from avo.Mem, dst int) {
	sized(x.r.size, x.c.VBROADCASTSS, x.c.VBROADCASTSD)(from, x.vec(dst))
}

func (x *x86) constant(offset, dst int) { x.broadcast(x.field(offset), dst) }
func (x *x86) literal(index, dst int)   { x.broadcast(x.literals.Offset(8*index), dst) }
func (x *x86) clear(dst int)            { x.c.VXORPS(low(dst, 16), low(dst, 16), low(dst, 16)) }

// binary returns an instruction of two arguments, which it takes in reverse.
func (x *x86) binary(op opcode, size int) func(...avo.Op) {
	c := x.c
	return map[opcode]func(...avo.Op){
		opAdd: sized(size, c.VADDPS, c.VADDPD),
		opSub: sized(size, c.VSUBPS, c.VSUBPD),
		opMul: sized(size, c.VMULPS, c.VMULPD),
		opDiv: sized(size, c.VDIVPS, c.VDIVPD),
		opMax: sized(size, c.VMAXPS, c.VMAXPD),
		opMin: sized(size, c.VMINPS, c.VMINPD),
		opAnd: c.VANDPS,
		opOr:  c.VORPS,
		opXor: c.VXORPS,

		opAddBits: sized(size, c.VPADDD, c.VPADDQ),
		opWordAdd: c.VPADDD,
		opWordSub: c.VPSUBD,
		opWordMul: c.VPMULLD,
		opWordXor: c.VXORPS,
	}[op]
}

func (x *x86) compute(op opcode, size, dst int, args ...int) {
	c, out, a := x.c, x.vec(dst), x.vec(args[0])
	switch op {
	case opMove:
		c.VMOVAPS(a, out)
	case opSqrt:
		sized(size, c.VSQRTPS, c.VSQRTPD)(a, out)
	case opIfAny:
		x.ifAny(size, out, a, x.vec(args[1]))
	case opIfLess:
		compare := sized(size, c.VCMPPS, c.VCMPPD)
		if x.r.isa == avx512 {
			compare(less, x.vec(args[1]), a, reg.K2)
			sized(size, c.VMOVAPS_Z, c.VMOVAPD_Z)(x.vec(args[2]), reg.K2, out)
		} else {
			compare(less, x.vec(args[1]), a, x.vec(1))
			c.VANDPS(x.vec(args[2]), x.vec(1), out)
		}
	case opSelect, opWordSelect:
		x.choose(op, size, dst, args)
	case opShiftLeft:
		sized(size, c.VPSLLD, c.VPSLLQ)(avo.U8(x.r.fractionBits()), a, out)
	case opShiftRight:
		sized(size, c.VPSRLD, c.VPSRLQ)(avo.U8(x.r.fractionBits()), a, out)
	case opWordHigh:
		c.VPSRLD(avo.U8(16), a, out)
	default:
		x.binary(op, size)(x.vec(args[1]), a, out)
	}
}

func (x *x86) computeFrom(op opcode, dst, arg int, from access) {
	var second avo.Op = x.address(from)
	if from.extent != whole {
		x.load(from, 0)
		second = x.vec(0)
	}
	x.binary(op, x.r.size)(second, x.vec(arg), x.vec(dst))
}

func (x *x86) ifAny(size int, out, a, bits reg.Physical) {
	c, common := x.c, x.vec(1)
	switch {
	case x.r.isa == avx512:
		sized(size, c.VPTESTMD, c.VPTESTMQ)(bits, a, reg.K2)
		sized(size, c.VMOVAPS_Z, c.VMOVAPD_Z)(a, reg.K2, out)
	case size == 4:
		c.VPAND(bits, a, common)
		c.VPSIGND(common, a, out)
	default:
		x.clear(0)
		c.VPAND(bits, a, common)
		c.VPCMPEQQ(x.vec(0), common, common)
		c.VPANDN(a, common, out)
	}
}

// upperHalf moves the second half of a register's first bytes to register 1.
func (x *x86) upperHalf(src, bytes int) reg.Physical {
	c, from, to := x.c, low(src, bytes), low(1, max(bytes/2, 16))
	switch bytes {
	case 64:
		c.VEXTRACTF64X4(avo.U8(1), from, to)
	case 32:
		c.VEXTRACTF128(avo.U8(1), from, to)
	case 16:
		c.VUNPCKHPD(from, from, to)
	case 8:
		c.VMOVSHDUP(low(src, 16), to)
	}
	return to
}

// widen reads an upper half back from memory on AVX2, if it can. That spares the
// pipes that also add, which are what a sum of squares waits for.
func (x *x86) widen(src, half, dst int, stored *access) {
	var from avo.Op = low(src, x.r.isa.bytes/2)
	if half == 1 && stored != nil && x.r.isa == avx2 {
		from = x.address(*stored).Offset(avx2.bytes / 2)
	} else if half == 1 {
		from = x.upperHalf(src, x.r.isa.bytes)
	}
	x.c.VCVTPS2PD(from, x.vec(dst))
}

func (x *x86) storeResult(reduction, src int) {
	result := x.combineLanes(reduction, src)
	x.c.VMOVSD(result, avo.Mem{Base: x.fetch(x.out), Disp: 8 * reduction})
}

// combineLanes reduces a register to one float64, which it leaves in the first lane.
func (x *x86) combineLanes(reduction, src int) reg.Physical {
	op, size := x.r.combiner(reduction)
	for bytes := x.r.isa.bytes; bytes > size; bytes /= 2 {
		acc := low(src, max(bytes/2, 16))
		x.binary(op, size)(x.upperHalf(src, bytes), acc, acc)
	}
	result := low(src, 16)
	if size == 4 {
		x.c.VCVTSS2SD(result, result, result)
	}
	return result
}

// choose emits opSelect or opWordSelect.
func (x *x86) choose(op opcode, size, dst int, args []int) {
	c, out := x.c, x.vec(dst)
	a, b, ifLess, otherwise := x.vec(args[0]), x.vec(args[1]), x.vec(args[2]), x.vec(args[3])
	var mask avo.Op = x.vec(1)
	if x.r.isa == avx512 {
		mask = reg.K2
	}
	if op == opWordSelect {
		size = 4
		c.VPCMPGTD(a, b, mask)
	} else {
		sized(size, c.VCMPPS, c.VCMPPD)(less, b, a, mask)
	}
	if x.r.isa == avx512 {
		sized(size, c.VBLENDMPS, c.VBLENDMPD)(ifLess, otherwise, mask, out)
	} else {
		c.VBLENDVPS(mask, ifLess, otherwise, out)
	}
}
