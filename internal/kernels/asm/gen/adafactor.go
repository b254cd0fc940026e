package main

// Adafactor's kernels each work on one line of a matrix, along its last axis.
// A convolution's lines have only a few elements, so each kernel has a loop for those too.

// lineSquares gives the line's sum of squares, and adds them to those of the columns.
func lineSquares(f *formula) {
	f.alsoInOrder()
	g := f.gradient()
	columns, square := f.contiguous("columns"), g.mul(g)
	columns.store(columns.load().add(square))
	f.reduce(sum, square)
}

// factored gives the update before it is clipped, and the weights. The third
// operand holds a factor for each column, or with the option Unfactored the mean
// squares of a vector.
func (f *formula) factored() (update value, weights *operand) {
	f.alsoInOrder()
	g, weights := f.gradient(), f.indexed("w")
	factor := f.indexed("columns").load()
	f.when("Unfactored", func() { factor.set(f.number(1).div(factor.sqrt())) })
	return g.mul(factor.times("RowFactor").min(f.k("MaxFactor"))), weights
}

// adafactorNorms gives the squared norms of the weights and of the update.
func adafactorNorms(f *formula) {
	f.withPlacesOf(adafactor)
	update, weights := f.factored()
	f.reduce(sumOfSquares, weights.load())
	f.reduce(sumOfSquares, update)
}

func adafactor(f *formula) {
	update, weights := f.factored()
	weights.shrinkAndDescend(update)
}
