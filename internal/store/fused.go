package store

import (
	"cmp"
	"slices"

	"github.com/gradfold/gradfold/internal/gemm"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/sweep"
)

// fusedPass adds the dense gradients of several micro-batches, and reads and
// writes each sum once: a piece of a sum gets all its terms while it is in cache.
type fusedPass[A Float] struct {
	plan      *plan[A]
	measure   bool
	pastCache bool

	sums     []fusedSum
	elements int
	pieces   []piece
	chunks   []int            // the first piece of each, and then the number of pieces
	squares  []kernels.Result // for each block of each sum: of the result, and after the probe
}

// fusedSum is a cell, and the terms from first up to end that it gets.
type fusedSum struct {
	place, first, end int32
	probe             bool // the first term is the probe's
	strip             int  // the elements in a strip of rows if the terms are products, or 0
	firstBlock        int  // in squares
}

// piece is some whole blocks of one sum.
type piece struct{ sum, start, end int }

const (
	// maxSources is the gradients that one kernel adds.
	maxSources = 4

	// A strip of a product should stay in the second cache, but have enough rows
	// to pay for packing the right factor again.
	stripBytes    = 256 << 10
	minStripRows  = 48
	maxStripBytes = 4 << 20
)

// take moves the terms of the micro-batches before end from a chain to the pass,
// if they are several of one size and form, each from another micro-batch.
func (f *fusedPass[A]) take(ch *chain, end int32) {
	p := f.plan
	c, first := &p.sum.cells[ch.place], &p.terms[ch.first]
	if first.Sparse() || !c.fits(first.Size) {
		return
	}
	sum := fusedSum{place: ch.place, first: ch.first, end: ch.first, probe: p.batches[first.batch].Probe}
	count := 0
	for batch := int32(-1); sum.end != noTerm && p.terms[sum.end].batch < end; count++ {
		t := &p.terms[sum.end]
		if t.Sparse() || t.Size != first.Size || t.batch == batch || t.computed() != first.computed() || t.computed() && !p.sameRows(t, first) {
			return
		}
		sum.end, batch = t.next, t.batch
	}
	if first.computed() {
		sum.strip = stripOf(&p.products[first.product])
	}
	if count > 1 && (sum.strip > 0 || !first.computed()) {
		sum.firstBlock = len(f.squares)
		blocks := kernels.CeilDiv(first.Size, kernels.Block)
		f.squares = slices.Grow(f.squares, blocks)[:sum.firstBlock+blocks]
		f.sums, f.elements, ch.first = append(f.sums, sum), f.elements+first.Size, sum.end
	}
}

// sameRows reports whether two products of one size have rows of one length.
func (p *plan[A]) sameRows(a, b *term[A]) bool {
	aRows, _ := p.products[a.product].shape()
	bRows, _ := p.products[b.product].shape()
	return aRows == bRows
}

// stripOf returns the elements in a strip that is whole rows and whole blocks.
// It is 0 if there is no such strip, or if the product is in cache without strips.
func stripOf[A Float](p *product[A]) int {
	rows, cols := p.shape()
	unit := kernels.Block / gcd(cols, kernels.Block)
	stripRows := kernels.CeilDiv(max(minStripRows, stripBytes/kernels.Size[A]()/cols), unit) * unit
	if rows < 4*stripRows || stripRows*cols > maxStripBytes/kernels.Size[A]() {
		return 0
	}
	return stripRows * cols
}

// run adds what the pass has taken, and leaves it empty.
func (f *fusedPass[A]) run(measure bool) {
	if len(f.sums) == 0 {
		return
	}
	s := f.plan.sum
	f.measure, f.pastCache = measure, kernels.CopyOf[A](f.elements) == kernels.OpCopyPastCache
	f.cut()
	chunks := len(f.chunks) - 1
	s.batch.AddWork(f, chunks, f.elements/chunks)
	s.batch.Finish(s.params.Parallelism())
	for _, sum := range f.sums {
		c := &s.cells[sum.place]
		var total kernels.Result
		for _, block := range f.squares[sum.firstBlock:][:kernels.CeilDiv(len(c.buffer), kernels.Block)] {
			total[0], total[1] = total[0]+block[0], total[1]+block[1]
		}
		s.setContent(c, sum.place, dense)
		c.squares, c.measured = total[0], measure
		if sum.probe {
			s.probed[sum.place] = total[1]
		}
	}
	f.sums, f.squares, f.elements = f.sums[:0], f.squares[:0], 0
}

// cut divides the sums into pieces, and gathers small pieces into chunks.
func (f *fusedPass[A]) cut() {
	chunk := kernels.CeilDiv(sweep.ChunkElements(f.elements), kernels.Block) * kernels.Block
	f.pieces, f.chunks = f.pieces[:0], f.chunks[:0]
	room := 0
	for i, sum := range f.sums {
		size, each := len(f.plan.sum.cells[sum.place].buffer), cmp.Or(sum.strip, chunk)
		for start := 0; start < size; start += each {
			if room <= 0 {
				f.chunks, room = append(f.chunks, len(f.pieces)), chunk
			}
			n := min(each, size-start)
			f.pieces, room = append(f.pieces, piece{i, start, start + n}), room-n
		}
	}
	f.chunks = append(f.chunks, len(f.pieces))
}

// Do adds one chunk, for the pool.
func (f *fusedPass[A]) Do(chunk int) {
	for _, piece := range f.pieces[f.chunks[chunk]:f.chunks[chunk+1]] {
		sum := &f.sums[piece.sum]
		if sum.strip > 0 {
			f.addStrip(sum, piece.start, piece.end)
			continue
		}
		for start := piece.start; start < piece.end; start += kernels.Block {
			f.addBlock(sum, start, min(start+kernels.Block, piece.end))
		}
	}
}

// addBlock adds one block of each of a sum's terms, up to maxSources at a time.
func (f *fusedPass[A]) addBlock(sum *fusedSum, start, end int) {
	p := f.plan
	c, squares := &p.sum.cells[sum.place], &f.squares[sum.firstBlock+start/kernels.Block]
	for at := sum.first; at != sum.end; {
		var op kernels.Op[A]
		var sources [maxSources][]A
		first, n := at == sum.first, 0
		for ; n < maxSources && at != sum.end; n++ {
			t := &p.terms[at]
			sources[n], op.K[sourceScales[n]], at = t.Values[start:end], t.factor, t.next
		}
		last, probe, dst := at == sum.end, first && sum.probe, c.buffer[start:end]
		if n == 1 { // The last term is left over.
			op.Kernel = kernels.OpAdd
			if f.measure {
				op.Kernel = kernels.OpAddSquares
			}
			squares[0] = kernels.Run(&op, len(dst), sources[0], dst)[0]
			return
		}
		op.Kernel = kernels.OpAddMany
		if probe || last && f.measure {
			op.Kernel = kernels.OpAddManySquares
		}
		overwrite := first && c.content != dense
		op.Enable(kernels.AddManyOverwrite, overwrite)
		op.Enable(kernels.AddManyPastCache, overwrite && last && f.pastCache)
		op.Enable(kernels.AddManyThird, n > 2)
		op.Enable(kernels.AddManyFourth, n > 3)
		op.Enable(kernels.AddManySquaresPartial, probe)
		result := kernels.Run(&op, len(dst), sources[0], sources[1], sources[2], sources[3], dst)
		squares[0] = result[0]
		if probe {
			squares[1] = result[1]
		}
	}
}

// sourceScales is where the constants of OpAddMany hold each source's factor.
var sourceScales = [maxSources]int{kernels.KScale, kernels.AddManyScale1, kernels.AddManyScale2, kernels.AddManyScale3}

// addStrip computes one strip of each of a sum's products.
func (f *fusedPass[A]) addStrip(sum *fusedSum, start, end int) {
	p := f.plan
	c := &p.sum.cells[sum.place]
	measure := func(result int) {
		for at := start; at < end; at += kernels.Block {
			f.squares[sum.firstBlock+at/kernels.Block][result] = kernels.Squares(c.buffer[at:min(at+kernels.Block, end)], 1)
		}
	}
	for at := sum.first; at != sum.end; at = p.terms[at].next {
		t := &p.terms[at]
		product := &p.products[t.product]
		_, cols := product.shape()
		o := gemm.Options{Workers: 1, Add: at != sum.first || c.content == dense}
		product.compute(c.buffer[start:end], start/cols, t.factor, o)
		if at == sum.first && sum.probe {
			measure(1)
		}
	}
	if f.measure {
		measure(0)
	}
}
