package main

import "fmt"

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
	return render([]output{
		{"asm/avx2_amd64.s", func() ([]byte, error) { return p.x86File(avx2) }},
		{"asm/avx512_amd64.s", func() ([]byte, error) { return p.x86File(avx512) }},
		{"asm/neon_arm64.s", p.neonFile},
		{"asm/stubs_amd64.go", func() ([]byte, error) { return p.stubsFile(avx2, avx512) }},
		{"asm/stubs_arm64.go", func() ([]byte, error) { return p.stubsFile(neon) }},
		{"asm/limits.go", p.limitsFile},
		{"layout.go", p.layoutFile},
		{"loops.go", p.loopsFile},
		{"table.go", p.tableFile},
	})
}

// An output is a generated file.
type output struct {
	path string
	text func() ([]byte, error)
}

func render(outputs []output) (map[string][]byte, error) {
	files := map[string][]byte{}
	for _, file := range outputs {
		text, err := file.text()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.path, err)
		}
		files[file.path] = text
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
