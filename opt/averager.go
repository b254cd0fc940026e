package opt

// Averager is an optimizer whose weights for evaluation differ from those for
// training.
type Averager interface {
	// WithAverage calls f while the parameters hold the weights for evaluation,
	// and returns its error. Afterwards the training weights are back, bit for bit.
	WithAverage(f func() error) error
}
