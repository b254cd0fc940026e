package main

import "fmt"

// An encoding is an instruction that Go's assembler lacks, as its word with all
// registers zero. A test checks each comment against a disassembler.
type encoding struct {
	name string
	word uint32
}

const wideBit = 1 << 22 // turns .4s into .2d

var (
	// wordOps work on 32-bit lanes, and bitOps on bits.
	wordOps = map[opcode]encoding{opWordAdd: add, opWordSub: {"sub", 0x6ea08400}, opWordMul: {"mul", 0x4ea09c00}}
	bitOps  = map[opcode]encoding{opAnd: and, opOr: {"orr", 0x4ea01c00}, opXor: eor, opWordXor: eor}

	floatOps = map[opcode]encoding{
		opAdd:  {"fadd", 0x4e20d400},
		opSub:  {"fsub", 0x4ea0d400},
		opMul:  {"fmul", 0x6e20dc00},
		opDiv:  {"fdiv", 0x6e20fc00},
		opSqrt: {"fsqrt", 0x6ea1f800},
	}
	fcmgt = encoding{"fcmgt", 0x6ea0e400}
	and   = encoding{"and", 0x4e201c00}
	eor   = encoding{"eor", 0x6e201c00}
	add   = encoding{"add", 0x4ea08400}
	cmgt  = encoding{"cmgt", 0x4ea03400}
	cmtst = encoding{"cmtst", 0x4ea08c00}
	bsl   = encoding{"bsl", 0x6e601c00}
)

func (a *arm) word(word uint32, text string, regs ...int) {
	var numbers []any
	for i, r := range regs {
		word |= uint32(r) << []int{0, 5, 16}[i]
		numbers = append(numbers, r)
	}
	a.op("WORD $0x%08x // %s", word, fmt.Sprintf(text, numbers...))
}

// vector emits an instruction on elements of the given size, where 1 means bits.
func (a *arm) vector(e encoding, size int, regs ...int) {
	lanes := map[int]string{1: "16b", 4: "4s", 8: "2d"}[size]
	if size == 8 {
		e.word |= wideBit
	}
	text := e.name + " v%d." + lanes
	for range regs[1:] {
		text += ", v%d." + lanes
	}
	a.word(e.word, text, regs...)
}

func (a *arm) mover(e extent) string {
	if e == whole {
		return "FMOVQ"
	}
	return sized(a.r.size, "FMOVS", "FMOVD")
}

func (a *arm) arrangement() string { return sized(a.r.size, "S4", "D2") }

func (a *arm) address(at access) string {
	return fmt.Sprintf("%d(%s)", at.offset(), general(at.number))
}

func (a *arm) load(from access, dst int) {
	switch {
	case from.isBFloat16():
		a.loadBFloat16(from, dst)
	case from.extent == masked && from.size == 4:
		a.loadPieces(from, dst)
	default:
		a.op("%s %s, F%d", a.mover(from.extent), a.address(from), dst)
	}
}

func (a *arm) store(to access, src int) {
	if to.extent == masked && to.size == 4 {
		a.storePieces(to, src)
	} else {
		a.op("%s F%d, %s", a.mover(to.extent), src, a.address(to))
	}
}

// storePastCache is an ordinary store, since Arm's cores notice a stream of writes by themselves.
func (a *arm) storePastCache(to access, src int) { a.store(to, src) }

func (a *arm) constant(offset, dst int) {
	a.op("ADD $%d, %s, %s", offset, rOp, rT)
	a.op("VLD1R (%s), [V%d.%s]", rT, dst, a.arrangement())
}

func (a *arm) literal(index, dst int) {
	a.op("MOVD $%#x, %s", a.r.literals[index], rT)
	a.op("VDUP %s, V%d.%s", rT, dst, a.arrangement())
}

func (a *arm) clear(dst int) { a.op("VEOR V%[1]d.B16, V%[1]d.B16, V%[1]d.B16", dst) }

func (a *arm) compute(op opcode, size, dst int, args ...int) {
	switch op {
	case opMove:
		a.op("VMOV V%d.B16, V%d.B16", args[0], dst)
	case opAnd, opOr, opXor, opWordXor:
		a.vector(bitOps[op], 1, dst, args[0], args[1])
	case opWordAdd, opWordSub, opWordMul:
		a.vector(wordOps[op], 4, dst, args[0], args[1])
	case opAddBits:
		a.vector(add, size, dst, args[0], args[1])
	case opShiftLeft:
		a.op("VSHL $%d, V%d.%s, V%d.%[3]s", a.r.fractionBits(), args[0], a.arrangement(), dst)
	case opShiftRight:
		a.op("VUSHR $%d, V%d.%s, V%d.%[3]s", a.r.fractionBits(), args[0], a.arrangement(), dst)
	case opWordHigh:
		a.op("VUSHR $16, V%d.S4, V%d.S4", args[0], dst)
	case opSelect:
		a.vector(fcmgt, size, 1, args[1], args[0])
		a.choose(dst, args[2], args[3])
	case opWordSelect:
		a.vector(cmgt, 4, 1, args[1], args[0])
		a.choose(dst, args[2], args[3])
	case opMax: // FMAX and FMIN treat NaN and the zeros differently from x86.
		a.compute(opSelect, size, dst, args[1], args[0], args[0], args[1])
	case opMin:
		a.compute(opSelect, size, dst, args[0], args[1], args[0], args[1])
	case opIfLess:
		a.vector(fcmgt, size, 1, args[1], args[0])
		a.vector(and, 1, dst, args[2], 1)
	case opIfAny:
		a.vector(cmtst, size, 1, args[0], args[1])
		a.vector(and, 1, dst, args[0], 1)
	default:
		a.vector(floatOps[op], size, append([]int{dst}, args...)...)
	}
}

// choose takes the bits of ifSet where those of register 1 are set.
func (a *arm) choose(dst, ifSet, otherwise int) {
	a.vector(bsl, 1, 1, ifSet, otherwise)
	a.compute(opMove, a.r.size, dst, 1)
}

func (a *arm) computeFrom(op opcode, dst, arg int, second access) {
	a.load(second, 0)
	a.compute(op, a.r.size, dst, arg, 0)
}

func (a *arm) widen(src, half, dst int, _ *access) {
	if half == 0 {
		a.word(0x0e617800, "fcvtl v%d.2d, v%d.2s", dst, src)
	} else {
		a.word(0x4e617800, "fcvtl2 v%d.2d, v%d.4s", dst, src)
	}
}

func (a *arm) storeResult(reduction, src int) {
	switch op, size := a.r.combiner(reduction); {
	case op == opAdd:
		a.word(0x7e70d800, "faddp d%d, v%d.2d", src, src)
	case size == 8:
		a.word(0x7e70f800, "fmaxp d%d, v%d.2d", src, src)
	default:
		a.word(0x6e30f800, "fmaxv s%d, v%d.4s", src, src)
		a.op("FCVTSD F%[1]d, F%[1]d", src)
	}
	a.op("FMOVD F%d, %d(%s)", src, 8*reduction, rOut)
}
