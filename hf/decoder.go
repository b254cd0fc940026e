package hf

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/nn"
)

// decoder is Llama (Touvron et al., 2023): causal attention with rotary positions and grouped keys, a gated MLP,
// and an RMS norm before each. Mistral adds a sliding window, Qwen2 biases, and Qwen3 a norm on queries and keys.
type decoder[A grad.Float] struct {
	*config.Config
	words       *embedding[A]
	blocks      []decoderBlock[A]
	norm        *rmsNorm[A]
	frequencies []float64

	// cache is set only in the copy that a call of Generate makes.
	cache []layerCache[A]
}

type decoderBlock[A grad.Float] struct {
	query, key, value, output *linear[A]
	gate, up, down            *linear[A]
	attentionNorm, mlpNorm    *rmsNorm[A]
	queryNorm, keyNorm        *rmsNorm[A]
}

func newDecoder[A grad.Float](p *parts[A], c *config.Config, prefix string) *decoder[A] {
	m := &decoder[A]{Config: c, words: p.wordEmbedding(prefix+"embed_tokens", c)}
	queryWidth, keyWidth := c.Heads**c.HeadWidth, *c.KeyHeads**c.HeadWidth
	for i := range c.Layers {
		block := fmt.Sprintf("%slayers.%d.", prefix, i)
		b := decoderBlock[A]{
			attentionNorm: p.rmsNorm(block+"input_layernorm", c.Width, c.RMSNormEps),
			query:         p.linear(block+"self_attn.q_proj", c.Width, queryWidth, c.QKVBias),
			key:           p.linear(block+"self_attn.k_proj", c.Width, keyWidth, c.QKVBias),
			value:         p.linear(block+"self_attn.v_proj", c.Width, keyWidth, c.QKVBias),
			output:        p.linear(block+"self_attn.o_proj", queryWidth, c.Width, c.OutputBias),
			mlpNorm:       p.rmsNorm(block+"post_attention_layernorm", c.Width, c.RMSNormEps),
			gate:          p.linear(block+"mlp.gate_proj", c.Width, c.Inner, c.MLPBias),
			up:            p.linear(block+"mlp.up_proj", c.Width, c.Inner, c.MLPBias),
			down:          p.linear(block+"mlp.down_proj", c.Inner, c.Width, c.MLPBias),
		}
		if c.Family == config.Qwen3 {
			b.queryNorm = p.rmsNorm(block+"self_attn.q_norm", *c.HeadWidth, c.RMSNormEps)
			b.keyNorm = p.rmsNorm(block+"self_attn.k_norm", *c.HeadWidth, c.RMSNormEps)
		}
		m.blocks = append(m.blocks, b)
	}
	m.norm = p.rmsNorm(prefix+"norm", c.Width, c.RMSNormEps)
	return m
}

func (m *decoder[A]) Embed(t *nn.Tape[A], in *tokens) nn.Value[A] { return m.words.forward(t, in.ids) }

func (m *decoder[A]) Block(i int, x nn.Value[A], in *tokens, out *queries) nn.Value[A] {
	b := &m.blocks[i]
	attended := m.attention(i, b.attentionNorm.forward(x), in, out)
	x = b.output.fused(attended, nn.AffineOptions[A]{Residual: rowsOf(x, out)})
	return b.down.fused(m.gated(b, b.mlpNorm.forward(x)), nn.AffineOptions[A]{Residual: x})
}

func (m *decoder[A]) attention(i int, x nn.Value[A], in *tokens, out *queries) nn.Value[A] {
	b := &m.blocks[i]
	q, k, v := b.query.forward(rowsOf(x, out)), b.key.forward(x), b.value.forward(x)
	if b.queryNorm != nil {
		q, k = b.queryNorm.eachHead(q), b.keyNorm.eachHead(k)
	}
	q, k = nn.Rotary(q, out.positions, m.frequencies), nn.Rotary(k, in.positions, m.frequencies)

	o := nn.AttentionOptions{
		Heads: m.Heads, KeyHeads: *m.KeyHeads, Causal: true, Window: m.Window(i), KeyLengths: in.lengths, Dropout: m.AttentionDropout,
	}
	if m.cache != nil {
		k, v, o.KeyLengths = m.cache[i].extend(k, v, o.Window)
	}
	return nn.Attention(q, k, v, out.lengths, o)
}

func (m *decoder[A]) gated(b *decoderBlock[A], x nn.Value[A]) nn.Value[A] {
	if m.Activation == nn.ActivationSiLU {
		return nn.SwiGLU(b.gate.forward(x), b.up.forward(x))
	}
	return nn.Mul(b.gate.fused(x, nn.AffineOptions[A]{Activation: m.Activation}), b.up.forward(x))
}

func (m *decoder[A]) Finish(x nn.Value[A]) nn.Value[A] { return m.norm.forward(x) }
