package main

// bfloat16Mover moves the bfloat16 elements of a whole vector.
func (a *arm) bfloat16Mover() string { return sized(a.r.size, "FMOVD", "FMOVS") }

func (a *arm) loadBFloat16(from access, dst int) {
	if from.extent == whole {
		a.op("%s %s, F%d", a.bfloat16Mover(), a.address(from), dst)
	} else {
		a.op("MOVHU %s, %s", a.address(from), rT)
		a.op("FMOVS %s, F%d", rT, dst)
	}
	a.word(0x2e613800, "shll v%d.4s, v%d.4h, #16", dst, dst)
	if a.r.size == 8 {
		a.widen(dst, 0, dst, nil)
	}
}

func (a *arm) noise(o *operand, dst int) {
	a.op("MOVD $%#x, %s", noiseStep, rT)
	a.op("MUL %s, %s", general(o.number), rT)
	a.op("MOVWU %d(%s), %s", seedOffset(o.number), rOp, rU)
	a.op("ADD %s>>1, %s, %[1]s", rT, rU)
	a.op("AND $0xffff, %s", rT)
	a.op("VDUP %s, V%d.S4", rT, dst)
}

func (a *arm) storeRounded(to access, src, noise int) {
	if a.r.size == 8 {
		a.word(0x0e616800, "fcvtn v%d.2s, v%d.2d", 1, src)
		src = 1
	}
	a.fetch(argNoiseSteps, rT)
	a.op("%s %d(%s), F0", sized(a.r.size, "FMOVQ", "FMOVD"), 4*to.element, rT)
	a.op("VADD V%d.H8, V0.H8, V0.H8", noise)
	a.word(0x0e604000, "addhn v%d.4h, v%d.4s, v%d.4s", 0, 0, src)
	if to.extent == whole {
		a.op("%s F0, %s", a.bfloat16Mover(), a.address(to))
	} else {
		a.op("VMOV V0.H[0], %s", rT)
		a.op("MOVH %s, %s", rT, a.address(to))
	}
}
