package hf

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/nn"
)

// bert is the encoder of Devlin et al. (2018). Each token attends to its whole sequence, and a layer norm
// follows each residual sum.
type bert[A grad.Float] struct {
	*config.Config
	words, positions, types *embedding[A]
	norm                    *layerNorm[A]
	blocks                  []bertBlock[A]
}

type bertBlock[A grad.Float] struct {
	query, key, value, output *linear[A]
	up, down                  *linear[A]
	attentionNorm, mlpNorm    *layerNorm[A]
}

func newBERT[A grad.Float](p *parts[A], c *config.Config, prefix string) *bert[A] {
	m := &bert[A]{
		Config:    c,
		words:     p.wordEmbedding(prefix+"embeddings.word_embeddings", c),
		positions: p.embedding(prefix+"embeddings.position_embeddings", c.Positions, c.Width),
		types:     p.embedding(prefix+"embeddings.token_type_embeddings", c.Types, c.Width),
		norm:      p.layerNorm(prefix+"embeddings.LayerNorm", c.Width, c.LayerNormEps),
	}
	for i := range c.Layers {
		block := fmt.Sprintf("%sencoder.layer.%d.", prefix, i)
		m.blocks = append(m.blocks, bertBlock[A]{
			query:         p.linear(block+"attention.self.query", c.Width, c.Width, true),
			key:           p.linear(block+"attention.self.key", c.Width, c.Width, true),
			value:         p.linear(block+"attention.self.value", c.Width, c.Width, true),
			output:        p.linear(block+"attention.output.dense", c.Width, c.Width, true),
			attentionNorm: p.layerNorm(block+"attention.output.LayerNorm", c.Width, c.LayerNormEps),
			up:            p.linear(block+"intermediate.dense", c.Width, c.Inner, true),
			down:          p.linear(block+"output.dense", c.Inner, c.Width, true),
			mlpNorm:       p.layerNorm(block+"output.LayerNorm", c.Width, c.LayerNormEps),
		})
	}
	return m
}

func (m *bert[A]) Embed(t *nn.Tape[A], in *tokens) nn.Value[A] {
	x := nn.Add(m.words.forward(t, in.ids), m.types.forward(t, in.types))
	x = nn.Add(x, m.positions.forward(t, in.positions))
	return nn.Dropout(m.norm.forward(x), m.HiddenDropout)
}

func (m *bert[A]) Block(i int, x nn.Value[A], in *tokens, out *queries) nn.Value[A] {
	b := &m.blocks[i]
	k, v := b.key.forward(x), b.value.forward(x)
	x = rowsOf(x, out)
	attended := nn.Attention(b.query.forward(x), k, v, out.lengths, nn.AttentionOptions{
		Heads: m.Heads, KeyLengths: in.lengths, Dropout: m.ProbsDropout,
	})
	x = b.attentionNorm.forward(b.output.fused(attended, nn.AffineOptions[A]{Dropout: m.HiddenDropout, Residual: x}))

	inner := b.up.fused(x, nn.AffineOptions[A]{Activation: m.Activation})
	return b.mlpNorm.forward(b.down.fused(inner, nn.AffineOptions[A]{Dropout: m.HiddenDropout, Residual: x}))
}

func (m *bert[A]) Finish(x nn.Value[A]) nn.Value[A] { return x }
