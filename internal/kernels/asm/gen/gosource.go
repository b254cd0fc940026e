package main

import (
	"bytes"
	"fmt"
	"go/format"
	"strings"
)

// stubsFile declares the routines, and for each instruction set a function that
// calls them by number. Direct calls keep the arguments on the stack.
func stubsFile(fs []*formula, sets ...isa) ([]byte, error) {
	out := bytes.NewBufferString(header + buildTag + "package asm\n\nimport \"unsafe\"\n")
	for _, set := range sets {
		all := routines(fs, set)
		fmt.Fprintf(out, "\n// %s runs routine 2·kernel for float32, and 2·kernel+1 for float64.\n", set.name)
		fmt.Fprintf(out, "func %s(routine int, args *Args, op unsafe.Pointer) {\nswitch routine {\n", set.name)
		for i, r := range all {
			fmt.Fprintf(out, "case %d:\n%s(args, op)\n", i, r.symbol())
		}
		out.WriteString("}\n}\n")
		for _, r := range all {
			fmt.Fprintf(out, "\n//go:noescape\nfunc %s(args *Args, op unsafe.Pointer)\n", r.symbol())
		}
	}
	return format.Source(out.Bytes())
}

// tableFile tells package kernels what each formula expects.
func tableFile(fs []*formula) ([]byte, error) {
	out := bytes.NewBufferString(header + "package kernels\n\n// The kernels, with their operands. [x] is placed, and the rest are packed.\nconst (\n")
	most := 0
	for i, f := range fs {
		var names []string
		for _, o := range f.operands {
			if names = append(names, o.name); o.placed {
				names[o.number] = "[" + o.name + "]"
			}
		}
		fmt.Fprintf(out, "Op%s Kernel = %d // %s\n", f.name, i, strings.Join(names, ", "))
		most = max(most, len(f.constants))
	}
	out.WriteString(")\n\n// Places in Op.K, and options, that every kernel shares.\nconst (\n")
	for i, name := range sharedConstants {
		fmt.Fprintf(out, "K%s = %d\n", name, i)
	}
	for i, name := range sharedOptions {
		fmt.Fprintf(out, "%s Options = 1 << %d\n", name, i)
	}
	out.WriteString(")\n")
	for _, f := range fs {
		if len(f.constants) == len(sharedConstants) && len(f.options) == len(sharedOptions) {
			continue
		}
		fmt.Fprintf(out, "\n// Op%s's places in Op.K, and its options.\nconst (\n", f.name)
		for i, name := range f.constants[len(sharedConstants):] {
			fmt.Fprintf(out, "%s%s = %d\n", f.name, name, len(sharedConstants)+i)
		}
		for i, name := range f.options[len(sharedOptions):] {
			fmt.Fprintf(out, "%s%s Options = 1 << %d\n", f.name, name, len(sharedOptions)+i)
		}
		out.WriteString(")\n")
	}
	fmt.Fprintf(out, "\nconst maxConstants = %d\n\nvar signatures = [...]signature{\n", most)
	for _, f := range fs {
		var placed, written int
		for _, o := range f.operands {
			if o.placed {
				placed |= 1 << o.number
			}
			if o.written {
				written |= 1 << o.number
			}
		}
		fmt.Fprintf(out, "Op%s: {name: %[1]q, operands: %d, placed: %#b, written: %#b, adds: %t},\n",
			f.name, len(f.operands), placed, written, f.fold.adds())
	}
	out.WriteString("}\n")
	return format.Source(out.Bytes())
}
