package main

// The general registers of the routine that moves blocks. It is written for AVX2 only.
const (
	x86From      = "AX" // the current row of a block
	x86To        = "BX"
	x86FromRow   = "SI"
	x86ToRow     = "DX"
	x86FromOuter = "R8" // the first block of the inner loop
	x86ToOuter   = "R9"
	x86FromInner = "R10" // the current block
	x86ToInner   = "R11"
	x86Rows      = "CX"
	x86Outer     = "R12"
	x86Inner     = "R13"
)

func (x x86) enterMoves() {
	x.loadFields([][2]string{
		{"from", x86FromOuter}, {"to", x86ToOuter}, {"fromRow", x86FromRow}, {"toRow", x86ToRow},
		{"outer", x86Outer}, {"ahead", x86Ahead},
	})
}

func (x x86) startInner() {
	x.op("MOVQ %s, %s", x86FromOuter, x86FromInner)
	x.op("MOVQ %s, %s", x86ToOuter, x86ToInner)
	x.op("MOVQ %s, %s", x.field("inner"), x86Inner)
}

func (x x86) startBlock() {
	x.op("MOVQ %s, %s", x86FromInner, x86From)
	x.op("MOVQ %s, %s", x86ToInner, x86To)
	x.op("MOVQ %s, %s", x.field("rows"), x86Rows)
}

// widen loads one vector of a format.
func (x x86) widen(f format, address, register string) {
	switch f {
	case formatFloat16:
		x.op("VCVTPH2PS %s, %s", address, register)
	case formatBFloat16:
		x.op("VPMOVZXWD %s, %s", address, register)
		x.op("VPSLLD $16, %s, %[1]s", register)
	default:
		x.op("VMOVUPS %s, %s", address, register)
	}
}

func (x x86) loadRow(f format, register int) {
	x.widen(f, "("+x86From+")", x.vector(register))
	x.op("PREFETCHT0 (%s)(%s*1)", x86From, x86Ahead)
	x.op("ADDQ %s, %s", x86FromRow, x86From)
}

func (x x86) storeRow(register int) {
	x.op("VMOVUPS %s, (%s)", x.vector(register), x86To)
	x.op("ADDQ %s, %s", x86ToRow, x86To)
}

func (x x86) transpose(f format) (register int) {
	// pair interleaves registers a and b, into low and high.
	pair := func(lowOp, highOp string, a, b, low, high int) {
		x.op("%s %s, %s, %s", lowOp, x.vector(b), x.vector(a), x.vector(low))
		x.op("%s %s, %s, %s", highOp, x.vector(b), x.vector(a), x.vector(high))
	}
	halves := func(a, b, low, high int) { pair("VPERM2F128 $0x20,", "VPERM2F128 $0x31,", a, b, low, high) }
	if f == formatFloat64 {
		pair("VUNPCKLPD", "VUNPCKHPD", 0, 1, 4, 5)
		pair("VUNPCKLPD", "VUNPCKHPD", 2, 3, 6, 7)
		halves(4, 6, 0, 2)
		halves(5, 7, 1, 3)
		return 0
	}
	for i := 0; i < 8; i += 2 {
		pair("VUNPCKLPS", "VUNPCKHPS", i, i+1, 8+i, 9+i)
	}
	for i := 0; i < 8; i += 4 {
		pair("VUNPCKLPD", "VUNPCKHPD", 8+i, 10+i, i, i+1)
		pair("VUNPCKLPD", "VUNPCKHPD", 9+i, 11+i, i+2, i+3)
	}
	for i := range 4 {
		halves(i, 4+i, 8+i, 12+i)
	}
	return 8
}

func (x x86) nextRow(label string) { x.repeat(x86Rows, label) }

func (x x86) nextInner(label string) {
	x.op("ADDQ %s, %s", x.field("fromInner"), x86FromInner)
	x.op("ADDQ %s, %s", x.field("toInner"), x86ToInner)
	x.repeat(x86Inner, label)
}

func (x x86) nextOuter(label string) {
	x.op("ADDQ %s, %s", x.field("fromOuter"), x86FromOuter)
	x.op("ADDQ %s, %s", x.field("toOuter"), x86ToOuter)
	x.repeat(x86Outer, label)
}
