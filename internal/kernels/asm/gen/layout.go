package main

import (
	"bytes"
	"fmt"
)

// The assembly reads asm.Args and kernels.Op at fixed offsets. This file computes
// them, and writes Go code that does not compile unless the structs agree.

// A field is a word of asm.Args that follows Span.Operands.
type field int

const (
	argWidth field = iota
	argList
	argRuns
	argIndex
	argKnown
	argOut
	argOutStep
	argQuarter
	argNoiseSteps
	argPrefetch
)

var fieldNames = [...]string{
	argWidth: "Width", argList: "List", argRuns: "Runs", argIndex: "Index", argKnown: "Known", argOut: "Out",
	argOutStep: "OutStep", argQuarter: "Quarter", argNoiseSteps: "NoiseSteps", argPrefetch: "Prefetch",
}

const (
	wordBytes     = 8
	offsetOptions = 0 // in kernels.Op
	offsetSeeds   = 4 // likewise
)

// offset returns a field's place in asm.Args. Width has the same one in asm.Span.
func (p *program) offset(f field) int { return wordBytes * (p.maxOperands + int(f)) }

// operandOffset returns an operand's place in asm.Args and in asm.Span.
func operandOffset(number int) int { return wordBytes * number }

func (p *program) spanBytes() int { return p.offset(argWidth) + wordBytes }

func seedOffset(operand int) int { return offsetSeeds + 4*operand }

// constantOffset returns the place of Op.K[index], for elements of that size.
func (p *program) constantOffset(index, size int) int {
	return (seedOffset(p.maxOperands)+size-1)/size*size + index*size
}

func (p *program) layoutFile() []byte {
	out := bytes.NewBufferString(header + "//go:build (amd64 || arm64) && !purego\n\npackage kernels\n\n" + goImports([]string{"unsafe"}, "asm"))
	out.WriteString("// These compile only if the structs are laid out as the assembly expects.\nvar (\n")
	assert := func(expression string, want int) {
		fmt.Fprintf(out, "_ [%d]byte = [unsafe.%s]byte{}\n", want, expression)
	}
	assert("Offsetof(asm.Args{}.Span)", 0)
	assert("Offsetof(asm.Args{}.Operands)", operandOffset(0))
	assert("Sizeof(asm.Span{})", p.spanBytes())
	for f, name := range fieldNames {
		assert("Offsetof(asm.Args{}."+name+")", p.offset(field(f)))
	}
	for _, size := range []int{4, 8} {
		op := fmt.Sprintf("(Op[float%d]{}", 8*size)
		assert("Offsetof"+op+".Options)", offsetOptions)
		assert("Sizeof"+op+".Options)", optionLimit/8)
		assert("Offsetof"+op+".seeds)", offsetSeeds)
		assert("Sizeof"+op+".seeds[0])", seedOffset(1)-seedOffset(0))
		assert("Offsetof"+op+".K)", p.constantOffset(0, size))
	}
	out.WriteString(")\n")
	return out.Bytes()
}

// limitsFile gives package asm the numbers that its types are built from.
func (p *program) limitsFile() []byte {
	return fmt.Appendf(nil, `%spackage asm

const (
// MaxOperands is the most arrays that a kernel works on.
MaxOperands = %d
// MaxStride is the most elements in one iteration of a kernel's main loop.
MaxStride = %d
// NoiseStep is what the random bits that round a bfloat16 grow by from one element to the next.
NoiseStep = %#x
)
`, header, p.maxOperands, maxUnroll*avx512.bytes/4, noiseStep)
}

// goImports imports packages of the standard library, and some of those below package kernels.
func goImports(standard []string, own ...string) string {
	text := "import (\n"
	for _, path := range standard {
		text += fmt.Sprintf("%q\n", path)
	}
	text += "\n"
	for _, name := range own {
		text += fmt.Sprintf("%q\n", "github.com/gradfold/gradfold/internal/kernels/"+name)
	}
	return text + ")\n\n"
}
