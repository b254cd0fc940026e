package main

import "slices"

// A formula is what a kernel does to one element, as a list of steps. Each
// arithmetic step rounds once, so it means the same on every instruction set.
type formula struct {
	name      string
	operands  []*operand
	constants []string  // places in Op.K
	literals  []literal // constants that are part of the code
	options   []string  // bits in Op.Options
	fold      fold
	pastCache bool // whether its stores bypass the cache, where the machine can
	steps     []step
	values    int
}

// An operand is an array. A placed one is laid out as the parameter is, and
// follows Args.Index. A packed one holds the runs one after another.
type operand struct {
	f               *formula
	number          int
	name            string
	placed          bool
	loaded, written bool
}

// A literal is a bit pattern, for float32 and for float64.
type literal struct{ narrow, wide uint64 }

var (
	zero          = literal{}
	one           = literal{0x3f80_0000, 0x3ff0 << 48}
	magnitudeBits = literal{1<<31 - 1, 1<<63 - 1}
	exponentBits  = literal{0xff << 23, 0x7ff << 52}
)

// A fold reduces each run to one float64.
type fold int

const (
	noFold fold = iota
	foldSum
	foldSquares
	foldMax // of values that are not negative; it passes over NaN
)

func (f fold) adds() bool { return f == foldSum || f == foldSquares }

type opcode int

const (
	opLoad opcode = iota
	opStore
	opConstant
	opLiteral
	opWhen // skips to the next opEnd unless an option is set
	opEnd
	opFold
	opMove
	opAdd
	opSub
	opMul
	opDiv
	opSqrt
	opAnd
	opMax    // a > b ? a : b
	opIfLess // a < b ? c : 0
	opIfAny  // a&b != 0 ? a : 0, for a b without the sign bit
)

type step struct {
	op   opcode
	dst  int // a value, or -1
	args []int
	ref  int // the operand, constant, literal or option

	// Set by schedule.
	vector     int  // which of those that are done abreast
	fromMemory bool // its second argument is the operand ref
}

func (s step) isConstant() bool { return s.op == opConstant || s.op == opLiteral }

// A value is a number that the formula has computed.
type value struct {
	f  *formula
	id int
}

// These have the same place in every kernel.
var (
	sharedConstants = []string{"Scale", "Boost"}
	sharedOptions   = []string{"Boosted"}
)

func define(name string, body func(*formula)) *formula {
	f := &formula{name: name, constants: slices.Clone(sharedConstants), options: slices.Clone(sharedOptions)}
	body(f)
	return f
}

func intern[T comparable](list *[]T, item T) int {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
	return slices.Index(*list, item)
}

func (f *formula) effect(op opcode, ref int, args ...value) {
	s := step{op: op, dst: -1, ref: ref}
	for _, a := range args {
		s.args = append(s.args, a.id)
	}
	f.steps = append(f.steps, s)
}

func (f *formula) compute(op opcode, ref int, args ...value) value {
	f.effect(op, ref, args...)
	f.steps[len(f.steps)-1].dst = f.values
	f.values++
	return value{f, f.values - 1}
}

func (f *formula) packed(name string) *operand {
	o := &operand{f: f, number: len(f.operands), name: name}
	f.operands = append(f.operands, o)
	return o
}

func (f *formula) placed(name string) *operand {
	o := f.packed(name)
	o.placed = true
	return o
}

func (o *operand) load() value {
	o.loaded = true
	return o.f.compute(opLoad, o.number)
}

func (o *operand) store(v value) {
	o.written = true
	o.f.effect(opStore, o.number, v)
}

// k is a constant that the caller provides.
func (f *formula) k(name string) value { return f.compute(opConstant, intern(&f.constants, name)) }

func (f *formula) literal(l literal) value { return f.compute(opLiteral, intern(&f.literals, l)) }

// when runs body only if the caller has set the option. Use set to carry a
// result out of it. Calls do not nest.
func (f *formula) when(option string, body func()) {
	f.effect(opWhen, intern(&f.options, option))
	body()
	f.effect(opEnd, 0)
}

func (f *formula) reduce(kind fold, v value) {
	f.fold = kind
	f.effect(opFold, 0, v)
}

// set overwrites v with to.
func (v value) set(to value) {
	v.f.effect(opMove, 0, to)
	v.f.steps[len(v.f.steps)-1].dst = v.id
}

func (v value) add(w value) value { return v.f.compute(opAdd, 0, v, w) }
func (v value) sub(w value) value { return v.f.compute(opSub, 0, v, w) }
func (v value) mul(w value) value { return v.f.compute(opMul, 0, v, w) }
func (v value) div(w value) value { return v.f.compute(opDiv, 0, v, w) }
func (v value) max(w value) value { return v.f.compute(opMax, 0, v, w) }
func (v value) sqrt() value       { return v.f.compute(opSqrt, 0, v) }

func (v value) times(constant string) value { return v.mul(v.f.k(constant)) }
func (v value) mask(l literal) value        { return v.f.compute(opAnd, 0, v, v.f.literal(l)) }

// flush gives 0 for anything below the smallest normal number.
func (v value) flush() value { return v.f.compute(opIfAny, 0, v, v.f.literal(exponentBits)) }

// sign gives -1, 0 or 1, and 0 for NaN.
func (v value) sign() value {
	f := v.f
	z, unit := f.literal(zero), f.literal(one)
	return f.compute(opIfLess, 0, z, v, unit).sub(f.compute(opIfLess, 0, v, z, unit))
}
