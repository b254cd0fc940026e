package hf

// A Sequence is one text as tokens, with what a model should learn from it. A [Tokenizer] makes them.
type Sequence struct {
	_ [0]func()

	// IDs are the tokens, with no padding.
	IDs []int

	// Types tells an encoder which text of a pair each token is from. Nil means zeros.
	Types []int

	// Labels holds a classifier's one class. For a language model it has a label for each token, as in transformers:
	// the token itself, not shifted, or nn.Ignore where nothing should be learnt. There nil means IDs.
	Labels []int
}
