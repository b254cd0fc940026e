package main

import "fmt"

// The general registers of an x86 routine.
const (
	x86Args   = "DI"
	x86A      = "AX" // rows 0 to 2 of A, at the current k
	x86A3     = "BX" // rows 3 to 5
	x86ARow   = "SI"
	x86Ahead  = "R15" // what is prefetched next
	x86AStep  = "R8"
	x86B      = "DX" // B at the current k
	x86BStep  = "R9"
	x86Panel  = "R12" // B at the first k
	x86C      = "R10" // rows 0 to 2 of the tile
	x86C3     = "R14" // rows 3 to 5
	x86CRow   = "R11"
	x86Steps  = "CX"
	x86Panels = "R13"
)

// x86 writes AVX2 or AVX-512.
type x86 struct {
	*listing
	target
	argument     string // the name of its type
	elementBytes int
}

func newX86(out *listing, t target, argument string, elementBytes int) machine {
	return x86{out, t, argument, elementBytes}
}

// precision returns the last letter of an instruction.
func (x x86) precision() string { return map[int]string{4: "S", 8: "D"}[x.elementBytes] }

func (x x86) vector(n int) string {
	return fmt.Sprint(map[int]string{32: "Y", 64: "Z"}[x.vectorBytes], n)
}

func (x x86) field(name string) string { return fmt.Sprintf("%s_%s(%s)", x.argument, name, x86Args) }

// rowAddress addresses one of six rows, given pointers to rows 0 and 3.
func rowAddress(row, offset int, first, fourth, stride string) string {
	base := [...]string{first, fourth}[row/3]
	if row%3 == 0 {
		return fmt.Sprintf("%d(%s)", offset, base)
	}
	return fmt.Sprintf("%d(%s)(%s*%d)", offset, base, stride, row%3)
}

// loadFields loads the argument, and then each field into its register.
func (x x86) loadFields(loads [][2]string) {
	x.op("MOVQ t+0(FP), %s", x86Args)
	for _, load := range loads {
		x.op("MOVQ %s, %s", x.field(load[0]), load[1])
	}
}

func (x x86) enter() {
	x.loadFields([][2]string{
		{"aRow", x86ARow}, {"aStep", x86AStep}, {"stream", x86Ahead}, {"b", x86Panel}, {"bStep", x86BStep},
		{"c", x86C}, {"cRow", x86CRow}, {"panels", x86Panels},
	})
}

// repeat takes 1 from a register, and jumps unless it is then 0.
func (x x86) repeat(register, label string) {
	x.op("DECQ %s", register)
	x.op("JNE %s", label)
}

func (x x86) leave() {
	x.op("VZEROUPPER")
	x.op("RET")
}

func (x x86) jump(label string) { x.op("JMP %s", label) }

func (x x86) jumpIf(field string, value int, label string)     { x.compare(field, value, "JEQ", label) }
func (x x86) jumpUnless(field string, value int, label string) { x.compare(field, value, "JNE", label) }

func (x x86) compare(field string, value int, branch, label string) {
	x.op("CMPQ %s, $%d", x.field(field), value)
	x.op("%s %s", branch, label)
}

// fourthRow points a register at the fourth row of a tile that has one.
func (x x86) fourthRow(t tile, first, stride, fourth string) {
	if t.rows > 3 {
		x.op("LEAQ (%s)(%s*2), %s", first, stride, fourth)
		x.op("ADDQ %s, %s", stride, fourth)
	}
}

// startRows sets the count of steps, and the fourth rows from the first ones.
func (x x86) startRows(t tile) {
	x.op("MOVQ %s, %s", x.field("depth"), x86Steps)
	x.fourthRow(t, x86A, x86ARow, x86A3)
	x.fourthRow(t, x86C, x86CRow, x86C3)
}

func (x x86) startTile(t tile) {
	// prefetch uses A's registers, which are set afterwards.
	prefetch := func(stride string, bytes int) {
		x.fourthRow(t, x86A, stride, x86A3)
		for row := range t.rows {
			for offset := 0; offset < bytes; offset += 64 {
				x.op("PREFETCHT0 %s", rowAddress(row, offset, x86A, x86A3, stride))
			}
		}
	}
	x.op("IMUL3Q $%d, %s, %s", t.rows, x86CRow, x86A)
	x.op("ADDQ %s, %s", x86C, x86A)
	prefetch(x86CRow, t.vectors*x.vectorBytes)

	// The tiles take turns at fetching the next rows of A, 128 bytes of each at a time.
	x.op("MOVQ %s, %s", x.field("aAhead"), x86A)
	x.op("CMPQ %s, %s", x86A, x.field("aAheadEnd"))
	x.op("JGE %s", t.label("fetched"))
	x.op("ADDQ %s, %s", x.field("a"), x86A)
	x.op("ADDQ $128, %s", x.field("aAhead"))
	prefetch(x86ARow, 128)
	x.label(t.label("fetched"))

	x.op("MOVQ %s, %s", x.field("a"), x86A)
	x.op("MOVQ %s, %s", x86Panel, x86B)
	x.startRows(t)
}

// eachSum calls f with the register and the address of each vector of the tile.
func (x x86) eachSum(t tile, f func(register, address string)) {
	for row := range t.rows {
		for v := range t.vectors {
			f(x.vector(t.sum(row, v)), rowAddress(row, v*x.vectorBytes, x86C, x86C3, x86CRow))
		}
	}
}

func (x x86) zeroSums(t tile) {
	x.eachSum(t, func(register, _ string) { x.op("VXORPS %s, %[1]s, %[1]s", register) })
}

func (x x86) loadSums(t tile) {
	x.eachSum(t, func(register, address string) { x.op("VMOVUPS %s, %s", address, register) })
}

func (x x86) storeSums(t tile) {
	x.eachSum(t, func(register, address string) { x.op("VMOVUPS %s, %s", register, address) })
}

// usualStrides has a packed B, with an A whose rows are contiguous. Constant
// strides save three instructions in a step of 23.
func (x x86) usualStrides(t tile) strides {
	return strides{a: x.elementBytes, b: t.vectors * x.vectorBytes}
}

func (x x86) steps(t tile, n int, s strides) {
	for i := range n {
		x.multiply(t, i*s.a, i*s.b)
		x.prefetchB(i*s.b, s.b)
		if s.streaming && i%2 == 0 {
			x.op("PREFETCHT0 %d(%s)", i/2*64, x86Ahead)
		}
		if s == (strides{}) {
			x.advance(t, x86AStep, x86BStep)
		}
	}
	if s.streaming {
		x.op("ADDQ %s, %s", x.field("streamStep"), x86Ahead)
	}
	if s != (strides{}) {
		x.advance(t, fmt.Sprint("$", n*s.a), fmt.Sprint("$", n*s.b))
	}
}

// prefetchB asks for one step of a packed B, 1 KiB before it is needed. AVX-512 reads
// four cache lines in a step, which is more than the processor fetches by itself.
func (x x86) prefetchB(offset, bytes int) {
	for line := 0; x.vectorBytes == 64 && line < bytes; line += 64 {
		x.op("PREFETCHT0 %d(%s)", 1024+offset+line, x86B)
	}
}

// multiply adds one k's products to the sums.
func (x x86) multiply(t tile, aOffset, bOffset int) {
	firstB := t.rows * t.vectors
	for v := range t.vectors {
		x.op("VMOVUPS %d(%s), %s", bOffset+v*x.vectorBytes, x86B, x.vector(firstB+v))
	}
	for row := range t.rows {
		a := x.vector(firstB + t.vectors + row%2)
		x.op("VBROADCASTS%s %s, %s", x.precision(), rowAddress(row, aOffset, x86A, x86A3, x86ARow), a)
		for v := range t.vectors {
			x.op("VFMADD231P%s %s, %s, %s", x.precision(), x.vector(firstB+v), a, x.vector(t.sum(row, v)))
		}
	}
}

func (x x86) advance(t tile, a, b string) {
	x.op("ADDQ %s, %s", b, x86B)
	x.op("ADDQ %s, %s", a, x86A)
	if t.rows > 3 {
		x.op("ADDQ %s, %s", a, x86A3)
	}
}

func (x x86) countSteps(n int, when sign, label string) {
	x.op("SUBQ $%d, %s", n, x86Steps)
	x.op("%s %s", [...]string{negative: "JLT", notNegative: "JGE", positive: "JGT"}[when], label)
}

func (x x86) nextTile(t tile, label string) {
	x.op("ADDQ $%d, %s", t.vectors*x.vectorBytes, x86C)
	x.op("ADDQ %s, %s", x.field("bPanel"), x86Panel)
	x.repeat(x86Panels, label)
}
