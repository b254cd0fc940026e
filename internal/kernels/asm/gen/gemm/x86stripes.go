package main

// The stripes take the registers that the rows of A have in a tile, and the one row of A takes B's.

// stripeAhead is how many bytes before their use the stripes are prefetched.
const stripeAhead = 512

func (x x86) enterStripes() {
	x.loadFields([][2]string{
		{"b", x86Panel}, {"bStripe", x86ARow}, {"bStep", x86AStep}, {"aStep", x86BStep}, {"c", x86C}, {"tiles", x86Panels},
	})
	x.op("MOVQ $%d, %s", 4*stripeCols, x86CRow)
}

func (x x86) startStripes(t tile) {
	x.op("MOVQ %s, %s", x86Panel, x86A)
	x.op("MOVQ %s, %s", x.field("a"), x86B)
	x.startRows(t)
}

func (x x86) stripeStep(t tile, f format) {
	a := t.rows * t.vectors
	x.op("VBROADCASTSS (%s), %s", x86B, x.vector(a))
	for row := range t.rows {
		x.op("PREFETCHT0 %s", rowAddress(row, stripeAhead, x86A, x86A3, x86ARow))
		for v := range t.vectors {
			b := x.vector(a + 1 + t.sum(row, v)%4)
			x.widen(f, rowAddress(row, v*x.vectorBytes/4*f.storedBytes(), x86A, x86A3, x86ARow), b)
			x.op("VFMADD231PS %s, %s, %s", b, x.vector(a), x.vector(t.sum(row, v)))
		}
	}
	x.advance(t, x86AStep, x86BStep)
}

func (x x86) nextStripes(t tile, label string) {
	x.op("ADDQ $%d, %s", t.rows*4*stripeCols, x86C)
	x.op("IMUL3Q $%d, %s, %s", t.rows, x86ARow, x86A)
	x.op("ADDQ %s, %s", x86A, x86Panel)
	x.repeat(x86Panels, label)
}
