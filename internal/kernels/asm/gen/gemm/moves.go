package main

import "fmt"

// mover writes the parts of the routine that copies blocks, and that may widen
// and transpose them. Its argument is a *moves, which internal/gemm describes.
type mover interface {
	flow
	// enterMoves loads the arguments, and starts the outer loop.
	enterMoves()
	// startInner starts the inner loop, and startBlock a block.
	startInner()
	startBlock()
	// loadRow and storeRow move one row of a block, and go on to the next.
	loadRow(f format, register int)
	storeRow(register int)
	// transpose turns the square in the first registers, and returns where its first row is then.
	transpose(f format) (register int)
	// Each of these ends one pass through a loop, and jumps unless that was the last.
	nextRow(label string)
	nextInner(label string)
	nextOuter(label string)
}

func writeMoves(out *listing, t target) {
	m := t.machine(out, t, "moves", 4)
	out.text("moves"+t.name, "moves")
	m.enterMoves()
	formats := []format{formatFloat32, formatFloat64, formatFloat16, formatBFloat16}
	for _, f := range formats[1:] {
		m.jumpIf("format", int(f), f.String())
	}
	for _, f := range formats {
		name := f.String()
		out.label(name)
		m.jumpIf("transposed", 1, name+"Transposed")
		writeBlocks(out, m, name+"Plain", func() {
			out.label(name + "Row")
			m.loadRow(f, 0)
			m.storeRow(0)
			m.nextRow(name + "Row")
		})
		writeBlocks(out, m, name+"Transposed", func() {
			side := t.vectorBytes / f.wideBytes()
			for row := range side {
				m.loadRow(f, row)
			}
			first := m.transpose(f)
			for row := range side {
				m.storeRow(first + row)
			}
		})
	}
}

// writeBlocks writes the two loops around a block.
func writeBlocks(out *listing, m mover, label string, block func()) {
	inner := fmt.Sprint(label, "Block")
	out.label(label)
	m.startInner()
	out.label(inner)
	m.startBlock()
	block()
	m.nextInner(inner)
	m.nextOuter(label)
	m.leave()
}
