package main

import (
	avo "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// asFloat32 is the part of register n that holds a vector's elements once they are float32.
func (x *x86) asFloat32(n int) reg.Physical { return low(n, 4*x.r.vector()) }

func (x *x86) loadBFloat16(from access, dst int) {
	c, at, narrow := x.c, x.address(from), x.asFloat32(dst)
	switch from.extent {
	case whole:
		c.VPMOVZXWD(at, narrow)
	case masked:
		c.VPMOVZXWD_Z(at, reg.K1, narrow)
	case single:
		x.clear(dst)
		c.VPINSRW(avo.U8(0), at, low(dst, 16), low(dst, 16))
	}
	c.VPSLLD(avo.U8(16), narrow, narrow)
	if x.r.size == 8 {
		c.VCVTPS2PD(narrow, x.vec(dst))
	}
}

func (x *x86) noise(o *operand, dst int) {
	c, bits := x.c, x.c.GP32()
	c.IMUL3L(avo.U32(noiseStep), x.pointers[o.number].As32(), bits)
	c.SHRL(avo.U8(1), bits)
	c.ADDL(avo.Mem{Base: x.op, Disp: seedOffset(o.number)}, bits)
	c.ANDL(avo.U32(0xffff), bits)
	c.VMOVD(bits, low(dst, 16))
	c.VPBROADCASTD(low(dst, 16), x.asFloat32(dst))
	x.noiseSteps = x.fetch(x.arg(argNoiseSteps))
}

func (x *x86) storeRounded(to access, src, noise int) {
	c, at, value, sum := x.c, x.address(to), x.asFloat32(src), x.asFloat32(0)
	if x.r.size == 8 {
		value = x.asFloat32(1)
		if x.r.isa == avx512 {
			c.VCVTPD2PS(x.vec(src), value)
		} else {
			c.VCVTPD2PSY(x.vec(src), value)
		}
	}
	// Adding 16-bit lanes drops the carry, so the upper halves stay 0.
	c.VPADDW(avo.Mem{Base: x.noiseSteps, Disp: 4 * to.element}, x.asFloat32(noise), sum)
	c.VPADDD(value, sum, sum)
	c.VPSRLD(avo.U8(16), sum, sum)
	switch packed := low(0, 16); {
	case to.extent == masked:
		c.VPMOVDW(sum, reg.K1, at)
	case to.extent == single:
		c.VPEXTRW(avo.U8(0), packed, at)
	case x.r.isa == avx512:
		c.VPMOVDW(sum, at)
	case x.r.size == 4:
		c.VPACKUSDW(x.upperHalf(0, avx2.bytes), packed, packed)
		c.VMOVDQU(packed, at)
	default:
		c.VPACKUSDW(packed, packed, packed)
		c.VMOVQ(packed, at)
	}
}
