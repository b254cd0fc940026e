package main

import (
	"fmt"
	"math"
	"strings"
)

// One step of a formula as Go. The functions that it calls are in kernels/scalar.go.

// goExpression returns a step that yields a value. Each product is wrapped in a
// conversion, which forbids the compiler to fuse it with an addition.
func (f *formula) goExpression(s step, args []string, index string) string {
	call := func(name string) string { return fmt.Sprintf("%s%d(%s)", name, 8*f.size, strings.Join(args, ", ")) }
	switch s.op {
	case opLoad:
		o := f.operands[s.ref]
		if o.isBFloat16() {
			return fmt.Sprintf("%s(%s[%s].Float32())", f.goType(), o.name, index)
		}
		return fmt.Sprintf("%s[%s]", o.name, index)
	case opNoise:
		return f.operands[s.ref].name + "Noise"
	case opConstant:
		return "k" + f.constants[s.ref]
	case opLiteral:
		return f.goLiteral(f.literals[s.ref])
	case opAdd:
		return fmt.Sprintf("(%s + %s)", args[0], args[1])
	case opSub:
		return fmt.Sprintf("(%s - %s)", args[0], args[1])
	case opMul:
		return fmt.Sprintf("%s(%s * %s)", f.goType(), args[0], args[1])
	case opDiv:
		return fmt.Sprintf("%s(%s / %s)", f.goType(), args[0], args[1])
	case opSqrt:
		return call("sqrt")
	case opAnd:
		return call("and")
	case opMax:
		return call("max")
	case opMin:
		return call("min")
	case opIfLess:
		return call("ifLess")
	case opIfAny:
		return call("ifAny")
	default:
		panic(fmt.Sprintf("opcode %d has no Go expression", s.op))
	}
}

// goLiteral writes a finite literal as a number. The others are masks, which
// "and" and "ifAny" take as integers.
func (f *formula) goLiteral(bits uint64) string {
	x := sized(f.size, float64(math.Float32frombits(uint32(bits))), math.Float64frombits(bits))
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Sprintf("%#x", bits)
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
		return f.goReduce(s.ref, args[0], lane)
	default:
		panic(fmt.Sprintf("opcode %d has no Go statement", s.op))
	}
}

func (f *formula) goReduce(reduction int, x, lane string) string {
	switch f.reductions[reduction] {
	case maximum:
		return fmt.Sprintf("acc%d = max%d(%s, acc%[1]d)\n", reduction, 8*f.size, x)
	case sumOfSquares:
		return fmt.Sprintf("acc%d[%s] += squared(float64(%s))\n", reduction, lane, x)
	default:
		return fmt.Sprintf("acc%d[%s] += float64(%s)\n", reduction, lane, x)
	}
}
