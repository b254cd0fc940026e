package main

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// shortFormula is the most steps at which the Go loop is unrolled, which the
// compiler does not do. In a longer one the loop's own cost does not matter.
const shortFormula = 8

// loopsFile writes each formula as a Go loop, and a function that calls them by number.
func (p *program) loopsFile() []byte {
	out := bytes.NewBufferString(header + "package kernels\n\n" + goImports([]string{"math", "unsafe"}, "asm", "scalar"))
	out.WriteString("// generic runs the Go loop of routine 2·kernel for float32, and 2·kernel+1 for float64.")
	p.writeSwitch(out, "generic(routine int, span *asm.Span, op unsafe.Pointer, result *Result)", func(f *formula) string {
		return fmt.Sprintf("%s(span, (*Op[%s])(op)%s)", f.symbol("Generic"), f.goType(), f.ifReducing(", result"))
	})
	for _, f := range p.formulas {
		out.WriteString(f.goFunction())
	}
	for kernel, f := range p.kernels() {
		if f.inOrder {
			out.WriteString(goInOrder(f, p.formulas[2*kernel+1]))
		}
	}
	return out.Bytes()
}

func (f *formula) goType() string { return fmt.Sprint("float", 8*f.size) }

func (o *operand) goType() string {
	if o.isBFloat16() {
		return "BFloat16"
	}
	return o.f.goType()
}

func (f *formula) ifReducing(text string) string {
	if len(f.reductions) == 0 {
		return ""
	}
	return text
}

// goFunction has a loop without branches for a call with no options, which is
// the usual one, and a general loop for the rest.
func (f *formula) goFunction() string {
	loops := f.goLoop(withoutOptions(f.steps))
	if f.has(opEnd) {
		loops = fmt.Sprintf("if op.Options == 0 {\n%s} else {\n%s}\n", loops, f.goLoop(f.steps))
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\nfunc %s(span *asm.Span, op *Op[%s]%s) {\nn := span.Width\n", f.symbol("Generic"), f.goType(), f.ifReducing(", result *Result"))
	declare := func(name, format string, args ...any) {
		if mentions(loops, name) {
			fmt.Fprintf(&out, "%s := %s\n", name, fmt.Sprintf(format, args...))
		}
	}
	for _, o := range f.operands {
		declare(o.name, "unsafe.Slice((*%s)(operandAt(span, %d)), n)", o.goType(), o.number)
		declare(o.name+"Noise", "noiseAt(op.seeds[%d], span.Operands[%[1]d])", o.number)
	}
	out.WriteString(f.goSettings(loops))
	if f.isScaledCopy() {
		fmt.Fprintf(&out, "if kScale == 1 {\ncopy(%s, %s)\nreturn\n}\n", f.operands[1].name, f.operands[0].name)
	}
	return out.String() + f.withGoReductions(loops, "result") + "}\n"
}

// goSettings reads from op the constants and options that some code uses.
func (f *formula) goSettings(code string) string {
	var out strings.Builder
	for i, name := range f.constants {
		if mentions(code, "k"+name) {
			fmt.Fprintf(&out, "k%s := op.K[%d]\n", name, i)
		}
	}
	for i, name := range f.options {
		if mentions(code, "with"+name) {
			fmt.Fprintf(&out, "with%s := op.Options&(1<<%d) != 0\n", name, i)
		}
	}
	return out.String()
}

// withGoReductions declares the accumulators before the loops, and stores them in an array afterwards.
func (f *formula) withGoReductions(loops, array string) string {
	var before, after strings.Builder
	for i, kind := range f.reductions {
		if kind != maximum {
			fmt.Fprintf(&before, "var acc%d scalar.Lanes\n", i)
			fmt.Fprintf(&after, "%s[%d] = acc%[2]d.Sum()\n", array, i)
			continue
		}
		start := "0"
		if f.row {
			start = "math.Inf(-1)"
		}
		fmt.Fprintf(&before, "acc%d := %s(%s)\n", i, f.goType(), start)
		fmt.Fprintf(&after, "%s[%d] = float64(acc%[2]d)\n", array, i)
	}
	return before.String() + loops + after.String()
}

// mentions reports whether Go code uses a variable.
func mentions(code, name string) bool {
	return regexp.MustCompile(`\b` + name + `\b`).MatchString(code)
}

// isScaledCopy reports whether the formula is dst = Scale·src and nothing else.
// At a scale of 1, Go's copy does that with vector instructions.
func (f *formula) isScaledCopy() bool {
	return len(f.operands) == 2 && len(f.constants) == len(sharedConstants) && len(f.steps) == 4 &&
		f.steps[0].op == opLoad && f.steps[0].ref == 0 && f.steps[1].op == opConstant && f.steps[1].ref == 0 &&
		f.steps[2].op == opMul && f.steps[3].isStore() && f.steps[3].ref == 1
}

// withoutOptions returns the steps that run when no option is set.
func withoutOptions(steps []step) (kept []step) {
	skipping := false
	for _, s := range steps {
		if s.isBranch() {
			skipping = s.op == opWhen
		} else if !skipping {
			kept = append(kept, s)
		}
	}
	return kept
}

// goElement returns the steps for element i.
func (f *formula) goElement(steps []step) string {
	return f.goStatements(steps, "i", fmt.Sprint("i&", lanes-1))
}

func (f *formula) plainGoLoop(steps []step) string {
	return "for i := range n {\n" + f.goElement(steps) + "}\n"
}

func (f *formula) goLoop(steps []step) string {
	if len(steps) > shortFormula {
		return f.plainGoLoop(steps)
	}
	body := f.goElement(steps)
	var out strings.Builder
	fmt.Fprintf(&out, "i := 0\nfor ; i <= n-%d; i += %[1]d {\n", lanes)
	for _, o := range f.operands {
		if mentions(body, o.name) {
			fmt.Fprintf(&out, "%s := (*[%d]%s)(%[1]s[i:])\n", o.name, lanes, o.goType())
		}
	}
	for lane := range lanes {
		statements := f.goStatements(steps, fmt.Sprint(lane), fmt.Sprint(lane))
		if strings.Contains(statements, ":=") {
			statements = "{\n" + statements + "}\n"
		}
		out.WriteString(statements)
	}
	return out.String() + "}\nfor ; i < n; i++ {\n" + body + "}\n"
}

// goStatements returns the steps for the element at index, whose sums go to lane.
func (f *formula) goStatements(steps []step, index, lane string) string {
	var out strings.Builder
	text := map[int]string{} // how each value is written: as a variable, or as its expression
	for i, s := range steps {
		var args []string
		for _, v := range s.args {
			args = append(args, text[v])
		}
		switch {
		case s.op == opMove:
			fmt.Fprintf(&out, "%s = %s\n", text[s.dst], args[0])
		case s.dst == noValue:
			out.WriteString(f.goEffect(s, args, index, lane))
		case s.isConstant() || canInline(s.dst, steps[i+1:]):
			text[s.dst] = f.goExpression(s, args, index)
		default:
			text[s.dst] = fmt.Sprint("x", s.dst)
			fmt.Fprintf(&out, "%s := %s\n", text[s.dst], f.goExpression(s, args, index))
		}
	}
	for _, o := range f.operands {
		if mentions(out.String(), o.name+"Noise") {
			fmt.Fprintf(&out, "%sNoise += asm.NoiseStep\n", o.name)
		}
	}
	return out.String()
}

// canInline reports whether a value's expression may stand where it is used: the
// later steps read it at most once, and nothing has changed by then.
func canInline(v int, later []step) bool {
	uses, changed := 0, false
	for _, s := range later {
		for _, arg := range s.args {
			if arg == v {
				uses++
			}
		}
		if s.dst == v || changed && slices.Contains(s.args, v) {
			return false
		}
		changed = changed || s.dst == noValue || s.op == opMove
	}
	return uses <= 1
}
