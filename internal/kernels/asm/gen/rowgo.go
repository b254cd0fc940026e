package main

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// The Go files of package rowmath.

const rowPackage = "package rowmath\n\n"

// writeRowSwitch writes a function that calls one implementation's routines by number.
func (p *program) writeRowSwitch(out *bytes.Buffer, implementation string) {
	p.writeSwitch(out, "(c *call) execute"+implementation+"(routine int)", func(f *formula) string { return f.symbol(implementation) + "(c)" })
}

func (p *program) rowStubsFile(sets ...isa) []byte {
	out := bytes.NewBufferString(header + buildTag + rowPackage + "import \"unsafe\"\n")
	for _, set := range sets {
		p.writeRowSwitch(out, set.name)
		for _, f := range p.formulas {
			fmt.Fprintf(out, "\n//go:noescape\nfunc %s(c *call)\n", f.symbol(set.name))
		}
	}
	fmt.Fprintf(out, "\n// literals has each number that the routines use, repeated to fill %d bytes.\nvar literals = [...][2]uint64{\n", literalBytes)
	for _, bits := range p.literals {
		fmt.Fprintf(out, "{%#016x, %#016[1]x},\n", bits)
	}
	out.WriteString("}\n")
	for _, f := range p.formulas[:2] {
		fmt.Fprintf(out, "\nvar %s = [...]uint32{", f.laneTable())
		for i := range maxUnroll * avx512.bytes / 4 {
			fmt.Fprint(out, i*4/f.size, ",")
		}
		out.WriteString("}\n")
	}
	out.WriteString("\n// These do not compile unless the assembly and the struct agree on its offsets.\nvar (\n")
	offsets := []int{offsetOptions, offsetLength, offsetOperands, p.offsetConstants(), p.offsetResults()}
	for i, name := range []string{"options", "n", "operands", "constants", "results"} {
		fmt.Fprintf(out, "_ [%d]byte = [unsafe.Offsetof(call{}.%s)]byte{}\n", offsets[i], name)
	}
	out.WriteString(")\n")
	return out.Bytes()
}

func (p *program) rowLoopsFile() []byte {
	out := bytes.NewBufferString(header + rowPackage + goImports([]string{"math", "unsafe"}, "scalar"))
	p.writeRowSwitch(out, "Generic")
	for _, f := range p.formulas {
		fmt.Fprintf(out, "\nfunc %s(c *call) {\nn := c.n\n", f.symbol("Generic"))
		for _, o := range f.operands {
			if o.loaded || o.written {
				fmt.Fprintf(out, "%s := unsafe.Slice((*%s)(c.operand(%d)), n)\n", o.name, f.goType(), o.number)
			}
		}
		for i, name := range f.constants {
			if f.isWordConstant(i) {
				fmt.Fprintf(out, "k%s := uint32(c.constants[%d])\n", name, i)
			} else {
				fmt.Fprintf(out, "k%s := %s\n", name, f.goFromBits(fmt.Sprintf(sized(f.size, "uint32(c.constants[%d])", "c.constants[%d]"), i)))
			}
		}
		for i, name := range f.options {
			fmt.Fprintf(out, "with%s := c.options&(1<<%d) != 0\n", name, i)
		}
		out.WriteString(f.withGoReductions(f.plainGoLoop(f.steps), "c.results") + "}\n")
	}
	return out.Bytes()
}

func (f *formula) isWordConstant(index int) bool {
	return slices.ContainsFunc(f.steps, func(s step) bool { return s.op == opWordConstant && s.ref == index })
}

// rowTableFile has each kernel's signature, and a function that calls it.
func (p *program) rowTableFile() []byte {
	out := bytes.NewBufferString(header + rowPackage)
	fmt.Fprintf(out, "const (\nmaxOperands = %d\nmaxConstants = %d\nmaxReductions = %d\n)\n\nvar signatures = [...]signature{\n",
		p.maxOperands, p.maxConstants, p.maxReductions)
	for _, f := range p.kernels() {
		fmt.Fprintf(out, "{name: %q, operands: %d, written: %#b, options: %d, maxima: %#b},\n", f.name, len(f.operands),
			bitSet(f.operands, func(o *operand) bool { return o.written }), len(f.options),
			bitSet(f.reductions, func(kind reduction) bool { return kind == maximum }))
	}
	out.WriteString("}\n")
	for kernel, f := range p.kernels() {
		f.writeRowCaller(out, kernel)
	}
	return out.Bytes()
}

// writeRowCaller writes runX, which takes the kernel's operands and then its constants, and returns its reductions.
func (f *formula) writeRowCaller(out *bytes.Buffer, kernel int) {
	var body strings.Builder
	var parameters, results, resultTypes []string
	first := f.operands[0].name
	fmt.Fprintf(&body, "var c call\nc.n, c.operands[0] = %[1]s.len, %[1]s.data\n", first)
	for _, o := range f.operands {
		parameters = append(parameters, o.name+" vector")
		switch {
		case o.optional:
			fmt.Fprintf(&body, "if %s.len > 0 {\nc.options |= 1 << %d\nc.bind(%d, %[1]s)\n}\n", o.name, slices.Index(f.options, o.name), o.number)
		case o.number > 0:
			fmt.Fprintf(&body, "c.bind(%d, %s)\n", o.number, o.name)
		}
	}
	for i, name := range f.constants {
		name = strings.ToLower(name[:1]) + name[1:]
		if f.isWordConstant(i) {
			parameters = append(parameters, name+" uint32")
			fmt.Fprintf(&body, "c.constants[%d] = wordBits(%s)\n", i, name)
		} else {
			parameters = append(parameters, name+" float64")
			fmt.Fprintf(&body, "c.constants[%d] = %s.bitsOf(%s)\n", i, first, name)
		}
	}
	fmt.Fprintf(&body, "c.run(%d, %s.size)\n", kernel, first)
	for i := range f.reductions {
		results = append(results, fmt.Sprintf("c.results[%d]", i))
		resultTypes = append(resultTypes, "float64")
	}
	if len(results) > 0 {
		fmt.Fprintf(&body, "return %s\n", strings.Join(results, ", "))
	}
	fmt.Fprintf(out, "\nfunc run%s(%s) (%s) {\n%s}\n", f.name, strings.Join(parameters, ", "), strings.Join(resultTypes, ", "), body.String())
}
