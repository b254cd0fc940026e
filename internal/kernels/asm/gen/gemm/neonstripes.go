package main

import "fmt"

// The registers from R0 on point at the stripes, and armAOffset is the current k in the one row of A.

func (n neon) enterStripes() {
	n.loadFields([][2]string{{"b", armPanel}, {"bStep", armBStep}, {"aStep", armAStep}, {"c", armC}, {"tiles", armPanels}})
	n.op("MOVD $%d, %s", 4*stripeCols, armCRow)
}

// startStripes also moves armPanel on to the next tile.
func (n neon) startStripes(t tile) {
	for row := range t.rows {
		n.op("MOVD %s, R%d", armPanel, row)
		n.add("bStripe", armPanel)
	}
	n.load("a", armAOffset)
	n.load("depth", armSteps)
}

func (n neon) stripeStep(t tile, f format) {
	const a, wide, narrow = 16, 20, 24 // vector registers, beyond those of the sums
	n.op("FMOVS (%s), F%d", armAOffset, a)
	for row := range t.rows {
		stripe := fmt.Sprint("R", row)
		if f == formatFloat32 {
			n.op("VLD1.P (%s)(%s), %s", stripe, armBStep, vectorList(wide, t.vectors))
		} else {
			n.op("VLD1.P (%s)(%s), %s", stripe, armBStep, vectorList(narrow, t.vectors/2))
			for v := range t.vectors {
				n.widen(f, narrow+v/2, wide+v, v%2 == 1)
			}
		}
		for v := range t.vectors {
			n.multiplyAdd(t.sum(row, v), wide+v, a)
		}
	}
	n.op("ADD %s, %s", armAStep, armAOffset)
}

func (n neon) nextStripes(t tile, label string) {
	n.op("ADD $%d, %s", t.rows*4*stripeCols, armC)
	n.repeat(armPanels, label)
}
