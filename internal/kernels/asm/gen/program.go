package main

import (
	"cmp"
	"fmt"
	"go/format"
)

// A program is all formulas, and the sizes that Go's structs need for them.
type program struct {
	// formulas holds each kernel for float32 and then for float64. The place of a
	// formula here is the number by which its routine is called.
	formulas []*formula

	maxOperands, maxConstants, maxReductions int

	// literals is the table from which row routines load theirs.
	literals []uint64
}

// generate returns the generated files, by their paths in package kernels.
func generate(definitions []definition) (map[string][]byte, error) {
	p, err := newProgram(definitions, definition.record)
	if err != nil {
		return nil, err
	}
	return p.files("asm/", p.stubsFile, map[string][]byte{
		"asm/limits.go": p.limitsFile(),
		"layout.go":     p.layoutFile(),
		"loops.go":      p.loopsFile(),
		"table.go":      p.tableFile(),
	})
}

// files formats some Go files, and adds the assembly and its stubs in a folder.
func (p *program) files(folder string, stubs func(...isa) []byte, sources map[string][]byte) (map[string][]byte, error) {
	files := map[string][]byte{}
	var errs [3]error
	files[folder+"avx2_amd64.s"], errs[0] = p.x86File(avx2)
	files[folder+"avx512_amd64.s"], errs[1] = p.x86File(avx512)
	files[folder+"neon_arm64.s"], errs[2] = p.neonFile()
	if err := cmp.Or(errs[:]...); err != nil {
		return nil, err
	}
	sources[folder+"stubs_amd64.go"], sources[folder+"stubs_arm64.go"] = stubs(avx2, avx512), stubs(neon)
	for path, source := range sources {
		text, err := format.Source(source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		files[path] = text
	}
	return files, nil
}

func newProgram(definitions []definition, record func(definition, int) *formula) (*program, error) {
	p := &program{maxReductions: 1}
	for _, d := range definitions {
		for _, size := range []int{4, 8} {
			f := record(d, size)
			if err := f.validate(); err != nil {
				return nil, f.refuse(err)
			}
			p.formulas = append(p.formulas, f)
			p.maxOperands = max(p.maxOperands, len(f.operands))
			p.maxConstants = max(p.maxConstants, len(f.constants))
			p.maxReductions = max(p.maxReductions, len(f.reductions))
		}
	}
	return p, nil
}

func (f *formula) refuse(cause error) error {
	return fmt.Errorf("the formula %s cannot be compiled: %w", f.name, cause)
}

// symbol names the function for one implementation, as in kernelAdamF32AVX2.
func (f *formula) symbol(implementation string) string {
	return fmt.Sprintf("kernel%sF%d%s", f.name, 8*f.size, implementation)
}
