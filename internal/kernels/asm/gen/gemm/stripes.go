package main

import "fmt"

const (
	// stripeCols is the columns of B in a stripe.
	stripeCols = 16
	// maxStripes is how many the routine reads side by side.
	maxStripes = 4
)

// striper writes the parts of the routine that multiplies one row of float32s by
// stripes of B. Its argument is a *stripes, which internal/gemm describes.
//
// A tile here has a row for each stripe, and those rows lie end to end in C.
type striper interface {
	sums
	enterStripes()
	// startStripes points at the first step of k, and sets the count of steps.
	startStripes(t tile)
	// stripeStep adds the products of one k to the sums, and moves on past it.
	stripeStep(t tile, f format)
	// nextStripes moves on past a tile, and jumps unless that was the last.
	nextStripes(t tile, label string)
}

func writeStripes(out *listing, t target) {
	m := t.machine(out, t, "stripes", 4)
	out.text("stripes"+t.name, "stripes")
	m.enterStripes()
	formats := []format{formatFloat32, formatFloat16, formatBFloat16}
	for _, f := range formats[1:] {
		m.jumpIf("format", int(f), f.String())
	}
	for _, f := range formats {
		out.label(f.String())
		for n := maxStripes; n > 1; n-- {
			m.jumpIf("together", n, fmt.Sprint(f, "x", n))
		}
		for n := 1; n <= maxStripes; n++ {
			writeStripeTiles(out, m, tile{n, stripeCols * 4 / t.vectorBytes}, f)
		}
	}
}

func writeStripeTiles(out *listing, m striper, t tile, f format) {
	name := fmt.Sprint(f, "x", t.rows)
	out.label(name)
	m.startStripes(t)
	writeFirstSums(out, m, t, name+"Load", name+"Step")
	m.stripeStep(t, f)
	m.countSteps(1, positive, name+"Step")
	m.storeSums(t)
	m.nextStripes(t, name)
	m.leave()
}
