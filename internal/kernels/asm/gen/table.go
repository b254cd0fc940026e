package main

import (
	"bytes"
	"fmt"
	"strings"
)

// stubsFile declares the routines, and for each instruction set a function that
// calls them by number. Direct calls keep the arguments on the stack.
func (p *program) stubsFile(sets ...isa) []byte {
	out := bytes.NewBufferString(header + buildTag + "package asm\n\nimport \"unsafe\"\n")
	for _, set := range sets {
		fmt.Fprintf(out, "\n// %s runs routine 2·kernel for float32, and 2·kernel+1 for float64.", set.name)
		p.writeSwitch(out, set.name+"(routine int, args *Args, op unsafe.Pointer)", func(f *formula) string { return f.symbol(set.name) + "(args, op)" })
		for _, f := range p.formulas {
			fmt.Fprintf(out, "\n//go:noescape\nfunc %s(args *Args, op unsafe.Pointer)\n", f.symbol(set.name))
		}
	}
	return out.Bytes()
}

// writeSwitch writes a function that makes one call for each number of a routine.
func (p *program) writeSwitch(out *bytes.Buffer, signature string, call func(*formula) string) {
	fmt.Fprintf(out, "\nfunc %s {\nswitch routine {\n", signature)
	for i, f := range p.formulas {
		fmt.Fprintf(out, "case %d:\n%s\n", i, call(f))
	}
	out.WriteString("}\n}\n")
}

// kernels returns one formula for each kernel, in the order of their numbers.
func (p *program) kernels() (formulas []*formula) {
	for i := 0; i < len(p.formulas); i += 2 {
		formulas = append(formulas, p.formulas[i])
	}
	return formulas
}

// tableFile tells package kernels what each formula expects.
func (p *program) tableFile() []byte {
	out := bytes.NewBufferString(header + "package kernels\n\n// The kernels, with their operands. [x] is indexed, and the rest are contiguous.\nconst (\n")
	for i, f := range p.kernels() {
		fmt.Fprintf(out, "Op%s Kernel = %d // %s\n", f.name, i, f.operandList())
	}
	out.WriteString(")\n\n// Places in Op.K, and options, that every kernel shares.\nconst (\n")
	for i, name := range sharedConstants {
		fmt.Fprintf(out, "K%s = %d\n", name, i)
	}
	for i, name := range sharedOptions {
		fmt.Fprintf(out, "%s Options = 1 << %d\n", name, i)
	}
	out.WriteString(")\n")
	for _, f := range p.kernels() {
		f.writeNames(out)
	}
	fmt.Fprintf(out, "\nconst (\nmaxConstants = %d\nmaxReductions = %d\n)\n\nvar signatures = [...]signature{\n", p.maxConstants, p.maxReductions)
	for _, f := range p.kernels() {
		fmt.Fprintf(out, "Op%s: %s,\n", f.name, f.signature())
	}
	out.WriteString("}\n")
	return out.Bytes()
}

func (f *formula) operandList() string {
	var names []string
	for _, o := range f.operands {
		name := o.name
		if o.indexed {
			name = "[" + name + "]"
		}
		if o.isBFloat16() {
			name += " as bfloat16"
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

// writeNames names the constants and the options that are the formula's own.
func (f *formula) writeNames(out *bytes.Buffer) {
	constants, options := f.constants[len(sharedConstants):], f.options[len(sharedOptions):]
	if len(constants)+len(options) == 0 {
		return
	}
	fmt.Fprintf(out, "\n// Op%s's places in Op.K, and its options.\nconst (\n", f.name)
	for i, name := range constants {
		fmt.Fprintf(out, "%s%s = %d\n", f.name, name, len(sharedConstants)+i)
	}
	for i, name := range options {
		fmt.Fprintf(out, "%s%s Options = 1 << %d\n", f.name, name, len(sharedOptions)+i)
	}
	out.WriteString(")\n")
}

// signature returns the formula as a kernels.signature.
func (f *formula) signature() string {
	var options int
	for _, s := range f.steps {
		if s.op == opWhen || s.op == opUnless {
			options |= 1 << s.ref
		}
	}
	return fmt.Sprintf("{name: %q, operands: %d, indexed: %#b, written: %#b, bfloat16: %#b, reductions: %d, maxima: %#b, options: %#b}",
		f.name, len(f.operands),
		bitSet(f.operands, func(o *operand) bool { return o.indexed }),
		bitSet(f.operands, func(o *operand) bool { return o.written }),
		bitSet(f.operands, (*operand).isBFloat16),
		len(f.reductions),
		bitSet(f.reductions, func(kind reduction) bool { return kind == maximum }),
		options)
}

// bitSet has a bit for each item, which is set if the item passes the test.
func bitSet[T any](items []T, test func(T) bool) (set int) {
	for i, item := range items {
		if test(item) {
			set |= 1 << i
		}
	}
	return set
}
