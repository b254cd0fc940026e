package main

import (
	"fmt"
	"strings"
)

// unroll is the steps of k in one pass through the largest tile's inner loop.
const unroll = 4

// listing is assembly text.
type listing struct{ strings.Builder }

func (l *listing) op(format string, args ...any) { fmt.Fprintf(l, "\t"+format+"\n", args...) }
func (l *listing) label(name string)             { fmt.Fprintf(l, "\n%s:\n", name) }

// tile is a number of rows and of vectors in each, all held in registers.
type tile struct{ rows, vectors int }

// sum returns the register that holds one vector of the tile. They come first.
func (t tile) sum(row, vector int) int { return row*t.vectors + vector }

func (t tile) label(part string) string { return fmt.Sprintf("%s%dx%d", part, t.rows, t.vectors) }

// machine writes the parts of a routine in one architecture's instructions.
// The routine's argument is a *tiles, which internal/gemm describes.
type machine interface {
	// enter loads the arguments that all tiles need, and leave returns.
	enter()
	leave()

	jump(label string)
	// jumpIf jumps if a field of the argument has a value.
	jumpIf(field string, value int, label string)

	// startTile points at the first step of k, and sets the count of steps.
	startTile(t tile)
	zeroSums(t tile)
	loadSums(t tile)
	storeSums(t tile)
	// step adds one k's products to the sums, and moves on to the next k.
	step(t tile)
	// countSteps takes n from the count, and jumps if the count is then on the given side of 0.
	countSteps(n int, when sign, label string)
	// nextTile moves one panel to the right, and jumps unless that was the last.
	nextTile(t tile, label string)
}

type sign int

const (
	negative sign = iota
	notNegative
)

// writeRoutine writes one function, which holds a loop for each size of tile.
func writeRoutine(out *listing, t target, elementBytes int) {
	m := t.machine(out, t, elementBytes)
	fmt.Fprintf(out, "\n// func %s(t *tiles)\nTEXT ·%[1]s(SB), NOSPLIT, $0-8\n", t.routine(elementBytes))
	m.enter()
	for rows := t.rows; rows > 1; rows-- {
		m.jumpIf("rows", rows, fmt.Sprint("rows", rows))
	}
	for rows := 1; rows <= t.rows; rows++ {
		if rows > 1 {
			out.label(fmt.Sprint("rows", rows))
		}
		for vectors := t.vectors; vectors > 1; vectors-- {
			m.jumpIf("vectors", vectors, tile{rows, vectors}.label("tile"))
		}
		for vectors := 1; vectors <= t.vectors; vectors++ {
			writeTiles(out, m, tile{rows, vectors}, rows == t.rows && vectors == t.vectors)
		}
	}
}

// writeTiles writes the loop over a row of tiles of one size.
func writeTiles(out *listing, m machine, t tile, unrolled bool) {
	out.label(t.label("tile"))
	m.startTile(t)
	m.jumpIf("add", 1, t.label("load"))
	m.zeroSums(t)
	m.jump(t.label("multiply"))
	out.label(t.label("load"))
	m.loadSums(t)

	out.label(t.label("multiply"))
	if unrolled {
		writeSteps(out, m, t, unroll, unroll, t.label("unrolled"), t.label("rest"))
		// The count is now unroll too low, and the next loop wants it 1 too low.
		writeSteps(out, m, t, 1, 1-unroll, t.label("step"), t.label("store"))
	} else {
		writeSteps(out, m, t, 1, 1, t.label("step"), t.label("store"))
	}
	m.storeSums(t)
	m.nextTile(t, t.label("tile"))
	m.leave()
}

// writeSteps writes a loop that takes n steps at a time. It first lowers the
// count by bias, after which the count is negative if fewer than n are left.
func writeSteps(out *listing, m machine, t tile, n, bias int, loop, done string) {
	m.countSteps(bias, negative, done)
	out.label(loop)
	for range n {
		m.step(t)
	}
	m.countSteps(n, notNegative, loop)
	out.label(done)
}
