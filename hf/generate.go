package hf

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/nn"
)

// GenerateOptions says how [Model.Generate] picks tokens. The settings for sampling in generation_config.json are not used.
type GenerateOptions struct {
	_ [0]func()

	// MaxTokens is the most tokens to yield. With 0 only an end token or a full context stops it.
	MaxTokens int

	// Temperature divides the logits before a token is drawn. With 0 the likeliest is taken.
	// A TopP between 0 and 1 draws only from the fewest likeliest tokens that have so much probability together.
	Temperature, TopP float64

	// Seed decides the draws.
	Seed uint64
}

// promptTokens is how many tokens of a prompt run at once, which bounds the memory and the wait after a cancellation.
const promptTokens = 256

// Generate yields the tokens that a language model puts after the prompt, up to and including an end token, or until
// MaxTokens or the context is full. The end tokens are those of generation_config.json, or else of config.json.
// An error, such as that of ctx, is the last thing that it yields.
//
// It keeps the keys and values of earlier tokens, and each token's logits have the bits that [Model.Logits] gives.
func (m *Model[A]) Generate(ctx context.Context, prompt []int, o GenerateOptions) iter.Seq2[int, error] {
	prompt = slices.Clone(prompt)
	return func(yield func(int, error) bool) {
		if err := m.generate(ctx, prompt, o, func(token int) bool { return yield(token, nil) }); err != nil {
			yield(0, err)
		}
	}
}

func (m *Model[A]) generate(ctx context.Context, prompt []int, o GenerateOptions, yield func(int) bool) error {
	if err := m.checkGenerate(prompt, o); err != nil {
		return err
	}
	room := m.config.Positions - len(prompt)
	if o.MaxTokens > 0 {
		room = min(room, o.MaxTokens)
	}
	g, sampler := m.newGeneration(), newSampler[A](o)
	unread := prompt
	for range room {
		logits, err := g.next(ctx, unread)
		if err != nil {
			return err
		}
		token, err := sampler.pick(logits)
		if err != nil {
			return err
		}
		if !yield(token) || slices.Contains(m.endTokens, token) {
			break
		}
		unread = []int{token}
	}
	return nil
}

func (m *Model[A]) checkGenerate(prompt []int, o GenerateOptions) error {
	if err := m.check(); err != nil {
		return err
	}
	switch {
	case !m.Generates():
		return fmt.Errorf("%w: Generate needs a language model, and this is a %s", grad.ErrConfig, m.config.Family.Class(m.task))
	case len(prompt) == 0 || len(prompt) > m.config.Positions:
		return fmt.Errorf("%w: the prompt has %d tokens, and must have from 1 to %d", grad.ErrShape, len(prompt), m.config.Positions)
	case o.MaxTokens < 0:
		return fmt.Errorf("%w: MaxTokens is %d", grad.ErrConfig, o.MaxTokens)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("%w: TopP is %g, and must be from 0 to 1", grad.ErrConfig, o.TopP)
	}
	if err := checkSequence(m.config, Sequence{IDs: prompt}); err != nil {
		return fmt.Errorf("%w: the prompt %w", grad.ErrShape, err)
	}
	return check.Amount("Temperature", o.Temperature)
}

// generation is the state of one call of Generate.
type generation[A grad.Float] struct {
	model    *Model[A]
	decoder  decoder[A] // the model's, with a cache
	tape     *nn.Tape[A]
	position int
}

func (m *Model[A]) newGeneration() *generation[A] {
	g := &generation[A]{model: m, decoder: *m.body.(*decoder[A]), tape: nn.NewTape[A](nil)}
	g.decoder.cache = make([]layerCache[A], m.config.Layers)
	return g
}

// next reads at least one more token, and returns the logits after the last. They are valid until the next call.
func (g *generation[A]) next(ctx context.Context, ids []int) ([]A, error) {
	var hidden nn.Value[A]
	for part := range slices.Chunk(ids, promptTokens) {
		if err := cmp.Or(ctx.Err(), g.tape.Err()); err != nil {
			return nil, err
		}
		in := &tokens{ids: part, positions: consecutive(g.position, g.position+len(part)), lengths: []int{len(part)}}
		in.wantOne(false)
		g.position += len(part)
		g.tape.Reset(0)
		hidden = g.model.run(g.tape, &g.decoder, in)
	}
	logits := g.model.head.forward(hidden)
	return logits.Data(), g.tape.Err()
}

// layerCache holds the keys and values of the tokens that one block has seen.
type layerCache[A grad.Float] struct{ keys, values []A }

// extend adds the rows of k and v, and returns all that the new tokens can see, with their number.
func (c *layerCache[A]) extend(k, v nn.Value[A], window int) (keys, values nn.Value[A], lengths []int) {
	t := k.Tape()
	if t.Err() != nil {
		return k, v, nil
	}
	_, width := k.Shape()
	if seen := len(c.keys) / width; window > 0 && seen >= window {
		unseen := (seen - window + 1) * width
		c.keys, c.values = c.keys[unseen:], c.values[unseen:]
	}
	c.keys, c.values = append(c.keys, k.Data()...), append(c.values, v.Data()...)
	rows := len(c.keys) / width
	return t.Input(c.keys, rows, width), t.Input(c.values, rows, width), []int{rows}
}
