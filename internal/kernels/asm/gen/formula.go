package main

import "slices"

// A definition names a kernel and says what it does to one element.
type definition struct {
	name string
	body func(*formula)
}

// A formula is a definition for one element type, recorded as a list of steps.
// Each arithmetic step rounds once, so it means the same on every instruction set.
type formula struct {
	name       string
	size       int  // bytes in the kernel's element type
	row        bool // whether it is for package rowmath
	inOrder    bool // see alsoInOrder
	operands   []*operand
	constants  []string // places in Op.K
	literals   []uint64 // the bits of constants that are part of the code
	options    []string // bits in Op.Options
	reductions []reduction
	steps      []step
	values     int
	groups     int // how often together has been called
}

// An operand is an array. An indexed one is laid out as the parameter is, and
// follows the index of a sparse gradient. A contiguous one holds the runs one
// after another, as that gradient's values do.
type operand struct {
	f               *formula
	number          int
	name            string
	size            int // bytes in an element: the formula's, or bfloat16Size
	indexed         bool
	nonNegative     bool // whether it holds squares, which a bfloat16 need not clamp from below
	optional        bool // whether the option of the same name says that it is there
	loaded, written bool
}

// A reduction turns the values of each run into one float64.
type reduction int

const (
	sum reduction = iota
	sumOfSquares
	squaresOfPrevious // the sumOfSquares of what the reduction before it gets; see reduceMoments
	maximum           // passes over NaN; it starts at 0, or in a row formula at -Inf
)

type opcode int

const (
	opLoad opcode = iota
	opStore
	opStorePastCache
	opStoreRounded // to bfloat16; the second argument comes from opNoise
	opNoise        // the random bits of an operand's first element in this iteration
	opConstant
	opLiteral
	opWhen   // skips to the next opEnd unless an option is set
	opUnless // skips to the next opEnd if it is set
	opEnd
	opReduce
	opMove
	opAdd
	opSub
	opMul
	opDiv
	opSqrt
	opAnd
	opMax    // a > b ? a : b
	opMin    // a < b ? a : b
	opIfLess // a < b ? c : 0
	opIfAny  // a&b != 0 ? a : 0, for a b without the sign bit

	// The rest are for row formulas only.
	opSelect // a < b ? c : d
	opPrefetch
	opPrefetchNextRow
	opOr
	opXor
	opAddBits    // adds the bits as integers
	opShiftLeft  // by the width of the fraction
	opShiftRight // likewise, and shifts zeros in

	// These work on words. See the type word.
	opWordConstant
	opWordLiteral
	opWordLeft // how many elements were left when this iteration began
	opWordLane // the element's place in this iteration
	opWordAdd
	opWordSub
	opWordMul
	opWordXor
	opWordHigh   // a >> 16
	opWordSelect // int32(a) < int32(b) ? c : d, where c and d are values
)

const noValue = -1

type step struct {
	op    opcode
	dst   int // a value, or noValue
	args  []int
	ref   int // the number of the operand, constant, literal, option or reduction
	group int // the call of together that recorded it, or 0

	// These are set by schedule.
	vector     int  // which of the unrolled vectors the step is for
	fromMemory bool // whether its second argument is the operand ref
}

func (s step) isConstant() bool {
	return s.op == opConstant || s.op == opLiteral || s.op == opWordConstant || s.op == opWordLiteral
}

func (s step) isBranch() bool { return s.op == opWhen || s.op == opUnless || s.op == opEnd }

func (s step) isStore() bool {
	return s.op == opStore || s.op == opStorePastCache || s.op == opStoreRounded
}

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

func (d definition) record(size int) *formula {
	f := &formula{name: d.name, size: size, constants: slices.Clone(sharedConstants), options: slices.Clone(sharedOptions)}
	d.body(f)
	return f
}

// withPlacesOf begins a formula whose constants and options have the places that they
// have in another, so that the caller can fill in both kernels with the same code.
func (f *formula) withPlacesOf(body func(*formula)) {
	other := definition{body: body}.record(f.size)
	f.constants, f.options = other.constants, other.options
}

// intern returns an item's place in a list, to which it adds the item if it is new.
func intern[T comparable](list *[]T, item T) int {
	if !slices.Contains(*list, item) {
		*list = append(*list, item)
	}
	return slices.Index(*list, item)
}

func (f *formula) has(op opcode) bool {
	return slices.ContainsFunc(f.steps, func(s step) bool { return s.op == op })
}

// effect records a step that yields no value.
func (f *formula) effect(op opcode, ref int, args ...value) {
	s := step{op: op, dst: noValue, ref: ref}
	for _, a := range args {
		s.args = append(s.args, a.id)
	}
	f.steps = append(f.steps, s)
}

// compute records a step that yields a new value.
func (f *formula) compute(op opcode, ref int, args ...value) value {
	f.effect(op, ref, args...)
	f.steps[len(f.steps)-1].dst = f.values
	f.values++
	return value{f, f.values - 1}
}

// contiguous declares the next operand, as an array that is read straight through.
func (f *formula) contiguous(name string) *operand {
	o := &operand{f: f, number: len(f.operands), name: name, size: f.size}
	f.operands = append(f.operands, o)
	return o
}

// indexed declares the next operand, as an array that follows the index.
func (f *formula) indexed(name string) *operand {
	o := f.contiguous(name)
	o.indexed = true
	return o
}

func (o *operand) load() value {
	o.loaded = true
	return o.f.compute(opLoad, o.number)
}

func (o *operand) store(v value) {
	o.written = true
	if o.isBFloat16() {
		o.storeRounded(v)
	} else {
		o.f.effect(opStore, o.number, v)
	}
}

// storePastCache bypasses the cache where the machine can. That spares the read
// which an ordinary store makes of the memory that it overwrites.
func (o *operand) storePastCache(v value) {
	o.written = true
	o.f.effect(opStorePastCache, o.number, v)
}

// k is a constant that the caller provides.
func (f *formula) k(name string) value { return f.compute(opConstant, intern(&f.constants, name)) }

// number is a constant that is part of the code.
func (f *formula) number(x float64) value {
	return f.compute(opLiteral, intern(&f.literals, f.bitsOf(x)))
}

// bits is a bit pattern, given for float32 and for float64.
func (f *formula) bits(narrow, wide uint64) value {
	return f.compute(opLiteral, intern(&f.literals, sized(f.size, narrow, wide)))
}

// sized picks the float32 or the float64 form of something.
func sized[T any](size int, narrow, wide T) T {
	if size == 4 {
		return narrow
	}
	return wide
}

// when runs body only if the caller has set the option. Use set to carry a
// result out of it. Calls do not nest.
func (f *formula) when(option string, body func()) { f.branch(opWhen, option, body) }

// unless is the opposite of when.
func (f *formula) unless(option string, body func()) { f.branch(opUnless, option, body) }

func (f *formula) branch(op opcode, option string, body func()) {
	f.effect(op, intern(&f.options, option))
	body()
	f.effect(opEnd, 0)
}

// reduce gives the kernel its next result. One that an option skips is 0.
func (f *formula) reduce(kind reduction, v value) {
	f.effect(opReduce, len(f.reductions), v)
	f.reductions = append(f.reductions, kind)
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
func (v value) min(w value) value { return v.f.compute(opMin, 0, v, w) }
func (v value) sqrt() value       { return v.f.compute(opSqrt, 0, v) }

func (v value) times(constant string) value { return v.mul(v.f.k(constant)) }

// ifLess gives v where a < b, and 0 elsewhere.
func (v value) ifLess(a, b value) value { return v.f.compute(opIfLess, 0, a, b, v) }

func (v value) abs() value { return v.f.compute(opAnd, 0, v, v.f.bits(1<<31-1, 1<<63-1)) }

// exponent clears the sign and the fraction.
func (v value) exponent() value { return v.f.compute(opAnd, 0, v, v.f.exponentBits()) }

// flush gives 0 for anything below the smallest normal number.
func (v value) flush() value { return v.f.compute(opIfAny, 0, v, v.f.exponentBits()) }

func (f *formula) exponentBits() value { return f.bits(0xff<<23, 0x7ff<<52) }

// sign gives -1, 0 or 1, and 0 for NaN.
func (v value) sign() value {
	zero, one := v.f.number(0), v.f.number(1)
	return one.ifLess(zero, v).sub(one.ifLess(v, zero))
}
