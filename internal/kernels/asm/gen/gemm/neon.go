package main

import "fmt"

// The general registers of a NEON routine. Those from R0 on point at the rows of A.
const (
	armArgs    = "R8"
	armAOffset = "R9" // of the current k in each row of A
	armAStep   = "R10"
	armB       = "R11" // B at the current k
	armBStep   = "R12"
	armPanel   = "R13" // B at the first k
	armC       = "R14"
	armCRow    = "R15"
	armSteps   = "R19"
	armPanels  = "R20"
	armTemp    = "R21"
)

// neon writes arm64's vector instructions.
type neon struct {
	*listing
	target
	argument string // the name of its type
	double   bool
}

func newNEON(out *listing, t target, argument string, elementBytes int) machine {
	return neon{out, t, argument, elementBytes == 8}
}

func (n neon) load(field, register string) {
	n.op("MOVD %s_%s(%s), %s", n.argument, field, armArgs, register)
}

// loadFields loads the argument, and then each field into its register.
func (n neon) loadFields(loads [][2]string) {
	n.op("MOVD t+0(FP), %s", armArgs)
	for _, load := range loads {
		n.load(load[0], load[1])
	}
}

// add adds a field to a register.
func (n neon) add(field, register string) {
	n.load(field, armTemp)
	n.op("ADD %s, %s", armTemp, register)
}

// repeat takes 1 from a register, and jumps unless it is then 0.
func (n neon) repeat(register, label string) {
	n.op("SUBS $1, %s", register)
	n.op("BNE %s", label)
}

// vectorList names count registers in a row, as VLD1 and VST1 take them.
func vectorList(first, count int) string {
	list := fmt.Sprintf("[V%d.B16", first)
	for i := 1; i < count; i++ {
		list += fmt.Sprintf(", V%d.B16", first+i)
	}
	return list + "]"
}

func (n neon) enter() {
	n.loadFields([][2]string{
		{"a", "R0"}, {"aRow", armTemp}, {"aStep", armAStep}, {"b", armPanel}, {"bStep", armBStep},
		{"c", armC}, {"cRow", armCRow}, {"panels", armPanels},
	})
	for row := 1; row < n.rows; row++ {
		n.op("ADD %s, R%d, R%d", armTemp, row-1, row)
	}
}

func (n neon) leave()            { n.op("RET") }
func (n neon) jump(label string) { n.op("B %s", label) }

func (n neon) jumpIf(field string, value int, label string) { n.compare(field, value, "BEQ", label) }
func (n neon) jumpUnless(field string, value int, label string) {
	n.compare(field, value, "BNE", label)
}

func (n neon) compare(field string, value int, branch, label string) {
	n.load(field, armTemp)
	n.op("CMP $%d, %s", value, armTemp)
	n.op("%s %s", branch, label)
}

func (n neon) startTile(tile) {
	n.op("MOVD ZR, %s", armAOffset)
	n.op("MOVD %s, %s", armPanel, armB)
	n.load("depth", armSteps)
}

func (n neon) zeroSums(t tile) {
	for register := range t.rows * t.vectors {
		n.op("VMOVI $0, V%d.B16", register)
	}
}

func (n neon) loadSums(t tile) {
	n.op("MOVD %s, %s", armC, armTemp)
	for row := range t.rows {
		n.op("VLD1.P (%s)(%s), %s", armTemp, armCRow, vectorList(t.sum(row, 0), t.vectors))
	}
}

func (n neon) storeSums(t tile) {
	n.op("MOVD %s, %s", armC, armTemp)
	for row := range t.rows {
		n.op("VST1.P %s, (%s)(%s)", vectorList(t.sum(row, 0), t.vectors), armTemp, armCRow)
	}
}

// usualStrides has none, as a step moves on with a single instruction.
func (n neon) usualStrides(tile) strides { return strides{} }

func (n neon) steps(t tile, count int, _ strides) {
	for range count {
		n.step(t)
	}
}

func (n neon) step(t tile) {
	firstB := t.rows * t.vectors
	n.op("VLD1.P (%s)(%s), %s", armB, armBStep, vectorList(firstB, t.vectors))
	for row := range t.rows {
		a := firstB + t.vectors + row%4
		n.op("%s (R%d)(%s), F%d", map[bool]string{false: "FMOVS", true: "FMOVD"}[n.double], row, armAOffset, a)
		for v := range t.vectors {
			n.multiplyAdd(t.sum(row, v), firstB+v, a)
		}
	}
	n.op("ADD %s, %s", armAStep, armAOffset)
}

// multiplyAdd adds a vector times the first lane of scalar to sum. Go's assembler
// lacks this form of FMLA, so it is encoded here.
func (n neon) multiplyAdd(sum, vector, scalar int) {
	word, lanes, lane := 0x4f801000, "4s", "s"
	if n.double {
		word, lanes, lane = 0x4fc01000, "2d", "d"
	}
	n.op("WORD $0x%08x // fmla v%d.%s, v%d.%s, v%d.%s[0]", word|scalar<<16|vector<<5|sum, sum, lanes, vector, lanes, scalar, lane)
}

func (n neon) countSteps(steps int, when sign, label string) {
	n.op("SUBS $%d, %s", steps, armSteps)
	n.op("%s %s", [...]string{negative: "BLT", notNegative: "BGE", positive: "BGT"}[when], label)
}

func (n neon) nextTile(t tile, label string) {
	n.op("ADD $%d, %s", t.vectors*n.vectorBytes, armC)
	n.add("bPanel", armPanel)
	n.repeat(armPanels, label)
}
