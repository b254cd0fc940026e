package main

import "math"

// A row kernel works on one row of a matrix, or on one flat run, for package
// rowmath. Beside an optimizer's kernel it has less to set up, since it takes no
// index or list, and it does its last elements as one vector, since rows can be short.

// rowDefinitions lists every row kernel. Package rowmath calls the kernel X as runX.
func rowDefinitions() []definition {
	return []definition{
		{"Add", ofTwo(value.add)},
		{"Sub", ofTwo(value.sub)},
		{"Mul", ofTwo(value.mul)},
		{"Div", ofTwo(value.div)},
		{"Max", ofTwo(maxOrNaN)},
		{"Scale", withConstant(value.mul)},
		{"DivBy", withConstant(value.div)},
		{"Sum", reduced(sum)},
		{"Peak", reduced(maximum)},
		{"Dot", dot},
		{"Exp", ofOne(exp)},
		{"Log", ofOne(logarithm)},
		{"Sqrt", ofOne(value.sqrt)},
		{"SqrtBackward", backward("y", sqrtBackward)},
		{"ReLU", ofOne(relu)},
		{"ReLUBackward", backward("x", reluBackward)},
		{"GELU", ofOne(gelu)},
		{"GELUBackward", backward("x", geluBackward)},
		{"GELUTanh", ofOne(geluTanh)},
		{"GELUTanhBackward", backward("x", geluTanhBackward)},
		{"SiLU", ofOne(silu)},
		{"SiLUBackward", backward("x", siluBackward)},
		{"Sigmoid", ofOne(sigmoid)},
		{"SigmoidBackward", backward("y", sigmoidBackward)},
		{"Tanh", ofOne(tanh)},
		{"TanhBackward", backward("y", tanhBackward)},
		{"SwiGLU", swiGLU},
		{"SwiGLUBackward", swiGLUBackward},
		{"Exponentials", exponentials},
		{"SumOfExponentials", sumOfExponentials},
		{"ScaleFlushed", scaleFlushed},
		{"SoftmaxDot", softmaxDot},
		{"SoftmaxBackward", softmaxBackward},
		{"LogSoftmax", logSoftmax},
		{"LogSoftmaxBackward", logSoftmaxBackward},
		{"ScaledExp", scaledExp},
		{"BinaryCrossEntropy", binaryCrossEntropy},
		{"BinaryCrossEntropyBackward", binaryCrossEntropyBackward},
		{"Squares", rowOfSquares},
		{"Moments", moments},
		{"MomentsAbout", momentsAbout},
		{"LayerNorm", layerNorm.forward},
		{"LayerNormSums", layerNorm.backwardSums},
		{"LayerNormBackward", layerNorm.backward},
		{"RMSNorm", rmsNorm.forward},
		{"RMSNormSums", rmsNorm.backwardSums},
		{"RMSNormBackward", rmsNorm.backward},
		{"Rotate", rotate},
		{"Dropout", dropout},
	}
}

// generateRows returns the generated files, by their paths in package rowmath.
func generateRows(definitions []definition) (map[string][]byte, error) {
	p, err := newRowProgram(definitions)
	if err != nil {
		return nil, err
	}
	return p.files("", p.rowStubsFile, map[string][]byte{"loops.go": p.rowLoopsFile(), "table.go": p.rowTableFile()})
}

func newRowProgram(definitions []definition) (*program, error) {
	p, err := newProgram(definitions, definition.recordRow)
	if err != nil {
		return nil, err
	}
	for _, f := range p.formulas {
		for _, bits := range f.literals {
			intern(&p.literals, f.repeated(bits))
		}
	}
	return p, nil
}

func (d definition) recordRow(size int) *formula {
	f := &formula{name: d.name, size: size, row: true}
	d.body(f)
	for _, kind := range f.reductions {
		f.identity(kind) // The routine needs it among the literals.
	}
	return f
}

// identity returns the number of the literal that changes no reduction of a kind.
func (f *formula) identity(kind reduction) int {
	if kind == maximum {
		return intern(&f.literals, f.bitsOf(math.Inf(-1)))
	}
	return intern(&f.literals, 0)
}

// repeated fills 64 bits with an element.
func (f *formula) repeated(bits uint64) uint64 { return sized(f.size, bits<<32|bits, bits) }

// The assembly reads rowmath's struct call and its table of literals at these offsets.
// The options come first, as in kernels.Op.
const (
	offsetLength   = wordBytes
	offsetOperands = offsetLength + wordBytes
	literalBytes   = 16 // a whole NEON vector
)

func (p *program) offsetConstants() int { return offsetOperands + wordBytes*p.maxOperands }
func (p *program) offsetResults() int   { return p.offsetConstants() + wordBytes*p.maxConstants }

// literalOffset returns the place of one of the routine's literals in the program's table.
func (r *routine) literalOffset(index int) int {
	return literalBytes * intern(&r.program.literals, r.repeated(r.literals[index]))
}

// laneTable names the array that has each element's index, as a word.
func (f *formula) laneTable() string { return sized(f.size, "laneIndices32", "laneIndices64") }
