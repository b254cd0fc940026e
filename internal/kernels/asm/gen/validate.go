package main

import (
	"errors"
	"fmt"
	"slices"
)

const (
	operandLimit = 8 // x86 has no more general registers to spare
	optionLimit  = 8 // the bits of kernels.Options
)

// validate refuses a formula that would be compiled wrongly. A formula that
// needs too many vector registers is refused later, by assignRegisters.
func (f *formula) validate() error {
	switch {
	case len(f.operands) == 0 || f.operands[0].isBFloat16():
		return errors.New("its first operand must be an array of the kernel's own element type")
	case len(f.operands) > operandLimit:
		return fmt.Errorf("it has %d operands, and at most %d fit in registers", len(f.operands), operandLimit)
	case len(f.options) > optionLimit:
		return fmt.Errorf("it has %d options, and at most %d fit in Op.Options", len(f.options), optionLimit)
	}
	for i, o := range f.operands {
		if slices.ContainsFunc(f.operands[:i], func(earlier *operand) bool { return earlier.name == o.name }) {
			return fmt.Errorf("two operands are named %q", o.name)
		}
	}
	if err := f.validateRow(); err != nil {
		return err
	}
	return f.validateSteps()
}

// validateRow keeps the two kinds of formula to what their routines can do.
func (f *formula) validateRow() error {
	if !f.row {
		if slices.ContainsFunc(f.steps, func(s step) bool { return s.op >= opSelect }) || slices.Contains(f.reductions, squaresOfPrevious) {
			return errors.New("it has a step that only a row formula may have")
		}
		return nil
	}
	if slices.ContainsFunc(f.operands, func(o *operand) bool { return o.indexed || o.isBFloat16() }) {
		return errors.New("a row formula's operands must be contiguous, and of its own element type")
	}
	stored := false
	for _, s := range f.steps {
		if stored && s.op == opLoad {
			return fmt.Errorf("it loads %s after a store, which may have overwritten it", f.operands[s.ref].name)
		}
		stored = stored || s.isStore()
	}
	return nil
}

func (f *formula) validateSteps() error {
	var (
		producer   = map[int]step{} // of each value that is in scope
		zeroForAll = map[int]bool{} // the values that are 0 in lanes which were not loaded
		unsigned   = map[int]bool{} // the values whose sign bit is clear
		used       = map[int]bool{}
		local      []int // the values that the open branch has computed
		inBranch   bool
	)
	for _, s := range f.steps {
		for _, v := range s.args {
			if _, ok := producer[v]; !ok {
				return errors.New("a value is used outside the branch that computed it; carry it out with set")
			}
			used[v] = true
		}
		switch {
		case s.op == opEnd:
			for _, v := range local {
				delete(producer, v)
			}
			local, inBranch = nil, false
		case s.isBranch() && inBranch:
			return fmt.Errorf("the branch on %s is inside another, and branches do not nest", f.options[s.ref])
		case s.isBranch():
			inBranch = true
		case s.op == opStorePastCache && f.operands[s.ref].isBFloat16():
			return fmt.Errorf("%s is bfloat16, which cannot be stored past the cache", f.operands[s.ref].name)
		case s.op == opReduce && !f.row && f.reductions[s.ref] == maximum && (!zeroForAll[s.args[0]] || !unsigned[s.args[0]]):
			return errors.New("a maximum must be taken of an operand's abs or exponent, since it starts at 0 and also sees the unused lanes of a vector")
		case s.op == opMove:
			if target, ok := producer[s.dst]; !ok || target.isConstant() {
				return errors.New("set is used on a constant, or on a value of another branch")
			}
			zeroForAll[s.dst], unsigned[s.dst] = false, false
		case s.dst != noValue:
			producer[s.dst] = s
			zeroForAll[s.dst] = s.op == opLoad || s.op == opAnd && zeroForAll[s.args[0]]
			unsigned[s.dst] = s.op == opLiteral && f.literals[s.ref]>>(8*f.size-1) == 0 ||
				s.op == opAnd && (unsigned[s.args[0]] || unsigned[s.args[1]])
			if inBranch {
				local = append(local, s.dst)
			}
		}
	}
	if len(used) < f.values {
		return errors.New("it computes a value that it never uses")
	}
	return nil
}
