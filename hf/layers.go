package hf

import (
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/nn"
)

// parts lists a model's weights and layers as a family declares them. It allocates no values.
type parts[A grad.Float] struct {
	weights    []*weight[A]
	linears    []*linear[A]
	embeddings []*embedding[A]
}

// weight declares a weight. Its key is its name within the module.
func (p *parts[A]) weight(module, key string, shape ...int) *weight[A] {
	w := &weight[A]{module: module, name: module + "." + key, shape: shape}
	p.weights = append(p.weights, w)
	return w
}

// linear is x·weightᵀ + bias, plus the product of its adapter if it has one.
type linear[A grad.Float] struct {
	name         string
	weight, bias *weight[A]
	adapter      *adapter[A]
}

func (p *parts[A]) linear(name string, in, out int, bias bool) *linear[A] {
	l := p.tiedLinear(name, p.weight(name, "weight", out, in))
	if bias {
		l.bias = p.weight(name, "bias", out)
	}
	return l
}

// tiedLinear declares a layer on a weight that is already declared.
func (p *parts[A]) tiedLinear(name string, w *weight[A]) *linear[A] {
	l := &linear[A]{name: name, weight: w}
	p.linears = append(p.linears, l)
	return l
}

func (l *linear[A]) forward(x nn.Value[A]) nn.Value[A] { return l.fused(x, nn.AffineOptions[A]{}) }

// fused is forward followed by the activation, dropout and residual of o, in one pass.
func (l *linear[A]) fused(x nn.Value[A], o nn.AffineOptions[A]) nn.Value[A] {
	t := x.Tape()
	o.Bias = l.bias.on(t)
	if l.adapter != nil {
		o.Down, o.Up = l.adapter.factors(x)
	}
	return nn.Affine(x, l.weight.on(t), o)
}

type embedding[A grad.Float] struct {
	table   *weight[A]
	options nn.LookupOptions
}

func (p *parts[A]) embedding(name string, rows, width int) *embedding[A] {
	e := &embedding[A]{table: p.weight(name, "weight", rows, width)}
	p.embeddings = append(p.embeddings, e)
	return e
}

// wordEmbedding declares the embedding of tokens, in which looking up the padding token gives no gradient.
func (p *parts[A]) wordEmbedding(name string, c *config.Config) *embedding[A] {
	e := p.embedding(name, c.Vocabulary, c.Width)
	if c.Padding != nil {
		// A negative pad_token_id counts from the end, as in PyTorch.
		e.options = nn.LookupOptions{HasPadding: true, Padding: (*c.Padding + c.Vocabulary) % c.Vocabulary}
	}
	return e
}

func (e *embedding[A]) forward(t *nn.Tape[A], ids []int) nn.Value[A] {
	return nn.Lookup(e.table.on(t), ids, e.options)
}

type layerNorm[A grad.Float] struct {
	gain, bias *weight[A]
	eps        float64
}

func (p *parts[A]) layerNorm(name string, width int, eps float64) *layerNorm[A] {
	return &layerNorm[A]{p.weight(name, "weight", width), p.weight(name, "bias", width), eps}
}

func (n *layerNorm[A]) forward(x nn.Value[A]) nn.Value[A] {
	return nn.LayerNormalize(x, n.gain.on(x.Tape()), n.bias.on(x.Tape()), n.eps)
}

type rmsNorm[A grad.Float] struct {
	gain *weight[A]
	eps  float64
}

func (p *parts[A]) rmsNorm(name string, width int, eps float64) *rmsNorm[A] {
	return &rmsNorm[A]{p.weight(name, "weight", width), eps}
}

func (n *rmsNorm[A]) forward(x nn.Value[A]) nn.Value[A] {
	return nn.RMSNormalize(x, n.gain.on(x.Tape()), n.eps)
}

// eachHead normalizes each head of x on its own. A head is as wide as the gain.
func (n *rmsNorm[A]) eachHead(x nn.Value[A]) nn.Value[A] {
	rows, cols := x.Shape()
	width := n.gain.shape[0]
	return nn.Reshape(n.forward(nn.Reshape(x, rows*(cols/width), width)), rows, cols)
}
