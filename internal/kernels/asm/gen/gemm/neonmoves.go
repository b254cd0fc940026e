package main

// The general registers of the routine that moves blocks.
const (
	armFrom      = "R0" // the current row of a block
	armTo        = "R1"
	armFromRow   = "R2"
	armToRow     = "R3"
	armFromOuter = "R4" // the first block of the inner loop
	armToOuter   = "R5"
	armFromInner = "R6" // the current block
	armToInner   = "R7"
	armRows      = "R9"
	armOuter     = "R10"
	armInner     = "R11"
)

func (n neon) enterMoves() {
	n.loadFields([][2]string{
		{"from", armFromOuter}, {"to", armToOuter}, {"fromRow", armFromRow}, {"toRow", armToRow}, {"outer", armOuter},
	})
}

func (n neon) startInner() {
	n.op("MOVD %s, %s", armFromOuter, armFromInner)
	n.op("MOVD %s, %s", armToOuter, armToInner)
	n.load("inner", armInner)
}

func (n neon) startBlock() {
	n.op("MOVD %s, %s", armFromInner, armFrom)
	n.op("MOVD %s, %s", armToInner, armTo)
	n.load("rows", armRows)
}

// widen turns the lower or the upper four 16-bit numbers of a register into
// float32s. Go's assembler lacks both instructions, so they are encoded here.
func (n neon) widen(f format, from, to int, upper bool) {
	word, name, shift := 0x0e217800, "fcvtl", ""
	if f == formatBFloat16 {
		word, name, shift = 0x2e613800, "shll", ", #16"
	}
	lanes := "4h"
	if upper {
		word, name, lanes = word|1<<30, name+"2", "8h"
	}
	n.op("WORD $0x%08x // %s v%d.4s, v%d.%s%s", word|from<<5|to, name, to, from, lanes, shift)
}

func (n neon) loadRow(f format, register int) {
	if f.storedBytes() > 2 {
		n.op("VLD1.P (%s)(%s), %s", armFrom, armFromRow, vectorList(register, 1))
		return
	}
	n.op("VLD1.P (%s)(%s), [V%d.B8]", armFrom, armFromRow, register)
	n.widen(f, register, register, false)
}

func (n neon) storeRow(register int) {
	n.op("VST1.P %s, (%s)(%s)", vectorList(register, 1), armTo, armToRow)
}

func (n neon) transpose(f format) (register int) {
	// pair interleaves the lanes of registers a and b: the even ones into even, and the odd ones into odd.
	pair := func(lanes string, a, b, even, odd int) {
		n.op("VTRN1 V%[2]d.%[1]s, V%[3]d.%[1]s, V%[4]d.%[1]s", lanes, b, a, even)
		n.op("VTRN2 V%[2]d.%[1]s, V%[3]d.%[1]s, V%[4]d.%[1]s", lanes, b, a, odd)
	}
	if f == formatFloat64 {
		pair("D2", 0, 1, 2, 3)
		return 2
	}
	pair("S4", 0, 1, 4, 5)
	pair("S4", 2, 3, 6, 7)
	pair("D2", 4, 6, 0, 2)
	pair("D2", 5, 7, 1, 3)
	return 0
}

func (n neon) nextRow(label string) { n.repeat(armRows, label) }

func (n neon) nextInner(label string) {
	n.add("fromInner", armFromInner)
	n.add("toInner", armToInner)
	n.repeat(armInner, label)
}

func (n neon) nextOuter(label string) {
	n.add("fromOuter", armFromOuter)
	n.add("toOuter", armToOuter)
	n.repeat(armOuter, label)
}
