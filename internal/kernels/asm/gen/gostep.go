package main

import (
	"fmt"
	"math"
	"strings"
)

// One step of a formula as Go. The functions that it calls are in package kernels/scalar.

// goExpression returns a step that yields a value. Each product is wrapped in a
// conversion, which forbids the compiler to fuse it with an addition.
func (f *formula) goExpression(s step, args []string, index string) string {
	call := func(name string) string {
		return fmt.Sprintf("scalar.%s%d(%s)", name, 8*f.size, strings.Join(args, ", "))
	}
	switch s.op {
	case opLoad:
		o := f.operands[s.ref]
		if o.isBFloat16() {
			return fmt.Sprintf("%s(%s[%s].Float32())", f.goType(), o.name, index)
		}
		return fmt.Sprintf("%s[%s]", o.name, index)
	case opNoise:
		return f.operands[s.ref].name + "Noise"
	case opConstant, opWordConstant:
		return "k" + f.constants[s.ref]
	case opLiteral:
		return f.goLiteral(f.literals[s.ref])
	case opAdd, opSub, opWordAdd, opWordSub, opWordMul, opWordXor:
		return "(" + args[0] + goOperators[s.op] + args[1] + ")"
	case opMul, opDiv:
		return f.goType() + "(" + args[0] + goOperators[s.op] + args[1] + ")"
	case opSqrt, opMax, opMin, opIfLess:
		return call(goFunctions[s.op])
	case opAnd, opOr, opXor, opAddBits:
		return f.goFromBits(f.goBits(args[0]) + goOperators[s.op] + f.goBits(args[1]))
	case opShiftLeft, opShiftRight:
		return f.goFromBits(fmt.Sprint(f.goBits(args[0]), goOperators[s.op], f.fractionBits()))
	case opIfAny:
		args[1] = f.goBits(args[1])
		return call("IfAny")
	case opSelect:
		return fmt.Sprintf("scalar.Select%d(%s < %s, %s, %s)", 8*f.size, args[0], args[1], args[2], args[3])
	case opWordSelect:
		return fmt.Sprintf("scalar.Select%d(int32(%s) < int32(%s), %s, %s)", 8*f.size, args[0], args[1], args[2], args[3])
	case opWordLiteral:
		return fmt.Sprintf("%#x", uint32(f.literals[s.ref]))
	case opWordLeft:
		return fmt.Sprintf("uint32(n - %s)", index)
	case opWordLane:
		return "0"
	case opWordHigh:
		return "(" + args[0] + " >> 16)"
	default:
		panic(fmt.Sprintf("opcode %d has no Go expression", s.op))
	}
}

var goFunctions = map[opcode]string{opSqrt: "Sqrt", opMax: "Max", opMin: "Min", opIfLess: "IfLess"}

var goOperators = map[opcode]string{
	opAdd: " + ", opSub: " - ", opMul: " * ", opDiv: " / ",
	opAnd: " & ", opOr: " | ", opXor: " ^ ", opAddBits: " + ", opShiftLeft: " << ", opShiftRight: " >> ",
	opWordAdd: " + ", opWordSub: " - ", opWordMul: " * ", opWordXor: " ^ ",
}

func (f *formula) goFromBits(bits string) string {
	return fmt.Sprintf("math.Float%dfrombits(%s)", 8*f.size, bits)
}

// goBits returns the bits of a number. It undoes goFromBits, so that a mask stays an integer.
func (f *formula) goBits(number string) string {
	if bits, ok := strings.CutPrefix(number, fmt.Sprintf("math.Float%dfrombits", 8*f.size)); ok {
		return bits
	}
	return fmt.Sprintf("math.Float%dbits(%s)", 8*f.size, number)
}

// goLiteral writes a literal as a number, or as bits if Go has no constant for it.
func (f *formula) goLiteral(bits uint64) string {
	x := sized(f.size, float64(math.Float32frombits(uint32(bits))), math.Float64frombits(bits))
	if math.IsNaN(x) || math.IsInf(x, 0) || x == 0 && bits != 0 {
		return f.goFromBits(fmt.Sprintf("%#x", bits))
	}
	return fmt.Sprintf("%s(%x)", f.goType(), x)
}

// goEffect returns a step that yields no value.
func (f *formula) goEffect(s step, args []string, index, lane string) string {
	switch s.op {
	case opStore, opStorePastCache:
		return fmt.Sprintf("%s[%s] = %s\n", f.operands[s.ref].name, index, args[0])
	case opStoreRounded:
		return fmt.Sprintf("%s[%s] = roundStochastic(float32(%s), %s)\n", f.operands[s.ref].name, index, args[0], args[1])
	case opWhen:
		return fmt.Sprintf("if with%s {\n", f.options[s.ref])
	case opUnless:
		return fmt.Sprintf("if !with%s {\n", f.options[s.ref])
	case opEnd:
		return "}\n"
	case opReduce:
		if f.sharesWithNext(s.ref) {
			return f.goReduce(s.ref, args[0], lane) + f.goReduce(s.ref+1, args[0], lane)
		}
		return f.goReduce(s.ref, args[0], lane)
	case opPrefetch, opPrefetchNextRow:
		return ""
	default:
		panic(fmt.Sprintf("opcode %d has no Go statement", s.op))
	}
}

func (f *formula) goReduce(reduction int, x, lane string) string {
	if lane != noLane {
		lane = "[" + lane + "]"
	}
	switch f.reductions[reduction] {
	case maximum:
		return fmt.Sprintf("acc%d = scalar.Max%d(%s, acc%[1]d)\n", reduction, 8*f.size, x)
	case sumOfSquares, squaresOfPrevious:
		return fmt.Sprintf("acc%d%s += scalar.Squared(float64(%s))\n", reduction, lane, x)
	default:
		return fmt.Sprintf("acc%d%s += float64(%s)\n", reduction, lane, x)
	}
}
