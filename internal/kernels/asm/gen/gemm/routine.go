package main

import (
	"fmt"
	"strings"
)

// unroll is the steps of k in one pass through a large tile's inner loop.
const unroll = 4

// listing is assembly text.
type listing struct{ strings.Builder }

func (l *listing) op(format string, args ...any) { fmt.Fprintf(&l.Builder, "\t"+format+"\n", args...) }
func (l *listing) label(name string)             { fmt.Fprintf(&l.Builder, "\n%s:\n", name) }

// text starts a function, whose one argument points at a struct of that type.
func (l *listing) text(name, argument string) {
	fmt.Fprintf(&l.Builder, "\n// func %s(t *%s)\nTEXT ·%[1]s(SB), NOSPLIT, $0-8\n", name, argument)
}

// tile is a number of rows and of vectors in each, all held in registers.
type tile struct{ rows, vectors int }

// sum returns the register that holds one vector of the tile. They come first.
func (t tile) sum(row, vector int) int { return row*t.vectors + vector }

func (t tile) label(part string) string { return fmt.Sprintf("%s%dx%d", part, t.rows, t.vectors) }

// machine writes the parts of all routines in one architecture's instructions.
type machine interface {
	tiler
	striper
	mover
}

// flow writes returns and jumps.
type flow interface {
	leave()
	jump(label string)
	// jumpIf and jumpUnless compare a field of the argument with a value.
	jumpIf(field string, value int, label string)
	jumpUnless(field string, value int, label string)
	// countSteps takes n from the count of steps, and jumps if the count is then on the given side of 0.
	countSteps(n int, when sign, label string)
}

// sums moves a tile of C between memory and registers.
type sums interface {
	flow
	zeroSums(t tile)
	loadSums(t tile)
	storeSums(t tile)
}

// tiler writes the parts of a micro-kernel. Its argument is a *tiles, which internal/gemm describes.
type tiler interface {
	sums
	// enter loads the arguments that all tiles need.
	enter()
	// startTile points at the first step of k, and sets the count of steps.
	startTile(t tile)
	// steps adds the products of n values of k to the sums, and moves on past them.
	steps(t tile, n int, s strides)
	// usualStrides returns the strides that get loops of their own, or the zero value.
	usualStrides(t tile) strides
	// nextTile moves one panel to the right, and jumps unless that was the last.
	nextTile(t tile, label string)
}

// strides is the bytes from one k to the next, where a loop has them as constants.
// The zero value stands for those in the argument.
type strides struct {
	a, b      int
	streaming bool // whether the loop prefetches the argument's stream
}

type sign int

const (
	negative sign = iota
	notNegative
	positive
)

// writeRoutine writes one function, which holds a loop for each size of tile.
func writeRoutine(out *listing, t target, elementBytes int) {
	m := t.machine(out, t, "tiles", elementBytes)
	out.text(t.routine(elementBytes), "tiles")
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
			writeTiles(out, m, tile{rows, vectors}, rows == t.rows || rows >= 4 && vectors == t.vectors)
		}
	}
}

// writeTiles writes the loop over a row of tiles of one size.
func writeTiles(out *listing, m tiler, t tile, unrolled bool) {
	out.label(t.label("tile"))
	m.startTile(t)
	writeFirstSums(out, m, t, t.label("load"), t.label("multiply"))

	// Each loop runs until the count is negative, so it starts too low by that loop's steps.
	bias := 1
	if unrolled {
		m.countSteps(unroll, negative, t.label("rest"))
		if s := m.usualStrides(t); s != (strides{}) {
			writeUsualLoops(out, m, t, s)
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

// writeUsualLoops writes a loop with constant strides, and one that also prefetches
// the stream. Other strides go to the loop that is labelled unrolled.
func writeUsualLoops(out *listing, m tiler, t tile, s strides) {
	m.jumpUnless("aStep", s.a, t.label("unrolled"))
	m.jumpUnless("bStep", s.b, t.label("unrolled"))
	m.jumpUnless("streamStep", 0, t.label("streaming"))
	writeLoop(out, m, t, unroll, s, t.label("usual"))
	m.jump(t.label("rest"))
	s.streaming = true
	writeLoop(out, m, t, unroll, s, t.label("streaming"))
	m.jump(t.label("rest"))
}

// writeFirstSums starts a tile's chains at 0 or from C, and ends with the label done.
func writeFirstSums(out *listing, m sums, t tile, load, done string) {
	m.jumpIf("add", 1, load)
	m.zeroSums(t)
	m.jump(done)
	out.label(load)
	m.loadSums(t)
	out.label(done)
}

// writeLoop writes a loop that takes n steps of k at a time.
func writeLoop(out *listing, m tiler, t tile, n int, s strides, label string) {
	out.label(label)
	m.steps(t, n, s)
	m.countSteps(n, notNegative, label)
}
