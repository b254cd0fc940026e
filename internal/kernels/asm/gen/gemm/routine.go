package main

import (
	"fmt"
	"strings"
)

// unroll is the steps of k in one pass through a large tile's inner loop.
const unroll = 4

// groupRows is the rows of A in a packed panel. It is a whole number of tiles on every target.
const groupRows = 12

// listing is assembly text.
type listing struct{ strings.Builder }

func (l *listing) op(format string, args ...any) { fmt.Fprintf(&l.Builder, "\t"+format+"\n", args...) }
func (l *listing) label(name string)             { fmt.Fprintf(&l.Builder, "\n%s:\n", name) }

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
	// jumpIf and jumpUnless compare a field of the argument with a value.
	jumpIf(field string, value int, label string)
	jumpUnless(field string, value int, label string)

	// startTile points at the first step of k, and sets the count of steps.
	startTile(t tile)
	zeroSums(t tile)
	loadSums(t tile)
	storeSums(t tile)
	// steps adds the products of n values of k to the sums, and moves on past them.
	steps(t tile, n int, s strides)
	// usualStrides lists the strides that get a loop of their own.
	usualStrides(t tile) []strides
	// countSteps takes n from the count, and jumps if the count is then on the given side of 0.
	countSteps(n int, when sign, label string)
	// nextTile moves one panel to the right, and jumps unless that was the last.
	nextTile(t tile, label string)
}

// strides is the bytes from one k to the next, where a loop has them as constants.
// The zero value stands for those in the argument.
type strides struct{ a, b int }

type sign int

const (
	negative sign = iota
	notNegative
)

// writeRoutine writes one function, which holds a loop for each size of tile.
func writeRoutine(out *listing, t target, elementBytes int) {
	m := t.machine(out, t, elementBytes)
	fmt.Fprintf(&out.Builder, "\n// func %s(t *tiles)\nTEXT ·%[1]s(SB), NOSPLIT, $0-8\n", t.routine(elementBytes))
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
			writeTiles(out, m, tile{rows, vectors}, rows >= 4 && vectors == t.vectors)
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
	// Each loop runs until the count is negative, so it starts too low by that loop's steps.
	bias := 1
	if unrolled {
		m.countSteps(unroll, negative, t.label("rest"))
		for i, s := range m.usualStrides(t) {
			other := t.label(fmt.Sprint("other", i, "_"))
			m.jumpUnless("aStep", s.a, other)
			m.jumpUnless("bStep", s.b, other)
			writeLoop(out, m, t, unroll, s, t.label(fmt.Sprint("usual", i, "_")))
			m.jump(t.label("rest"))
			out.label(other)
		}
		writeLoop(out, m, t, unroll, strides{}, t.label("unrolled"))
		out.label(t.label("rest"))
		bias -= unroll
	}
	m.countSteps(bias, negative, t.label("store"))
	writeLoop(out, m, t, 1, strides{}, t.label("step"))

	out.label(t.label("store"))
	m.storeSums(t)
	m.nextTile(t, t.label("tile"))
	m.leave()
}

// writeLoop writes a loop that takes n steps of k at a time.
func writeLoop(out *listing, m machine, t tile, n int, s strides, label string) {
	out.label(label)
	m.steps(t, n, s)
	m.countSteps(n, notNegative, label)
}
