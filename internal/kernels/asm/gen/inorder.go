package main

import (
	"fmt"
	"strings"
)

// alsoInOrder asks for one more Go function, XInOrder, for runs of a few elements.
// It costs less to call than the kernel, and adds its sums in plain order, not in lanes.
func (f *formula) alsoInOrder() { f.inOrder = true }

// goInOrder writes that function for a kernel's two formulas.
func goInOrder(narrow, wide *formula) string {
	var out strings.Builder
	fmt.Fprintf(&out, "\n// %[1]sInOrder is Op%[1]s for a few elements. It adds in plain order, not in lanes.\n", narrow.name)
	fmt.Fprintf(&out, "func %sInOrder[A Float]%s {\n", narrow.name, narrow.inOrderSignature("A"))
	fmt.Fprintf(&out, "if Size[A]() == 4 {\n%s} else {\n%s}\n%s}\n", narrow.inOrderCall(), wide.inOrderCall(), narrow.inOrderReturn())
	for _, f := range []*formula{narrow, wide} {
		loop := "for i := range " + f.operands[0].name + " {\n" + f.goStatements(f.steps, "i", noLane) + "}\n"
		fmt.Fprintf(&out, "\nfunc %s%s {\n", f.symbol("InOrder"), f.inOrderSignature(f.goType()))
		out.WriteString(f.goSettings(loop) + loop + f.inOrderReturn() + "}\n")
	}
	return out.String()
}

// noLane stands for the lane of a sum that is one number.
const noLane = ""

func (f *formula) inOrderSignature(element string) string {
	var operands []string
	for _, o := range f.operands {
		operands = append(operands, o.name)
	}
	return fmt.Sprintf("(op *Op[%s], %s []%[1]s)%[3]s", element, strings.Join(operands, ", "), f.ifReducing(" ("+f.inOrderSums()+" float64)"))
}

func (f *formula) inOrderSums() string {
	var sums []string
	for i := range f.reductions {
		sums = append(sums, fmt.Sprint("acc", i))
	}
	return strings.Join(sums, ", ")
}

func (f *formula) inOrderReturn() string { return f.ifReducing("return " + f.inOrderSums() + "\n") }

func (f *formula) inOrderCall() string {
	call := fmt.Sprintf("%s((*Op[%s])(unsafe.Pointer(op))", f.symbol("InOrder"), f.goType())
	for _, o := range f.operands {
		call += fmt.Sprintf(", *(*[]%s)(unsafe.Pointer(&%s))", f.goType(), o.name)
	}
	return f.ifReducing(f.inOrderSums()+" = ") + call + ")\n"
}
