package hf

import (
	"math"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/nn"
)

// Embed returns a row for each sequence, pooled and normalized as a sentence-transformers folder says.
// For any other folder it is the mean of the sequence's last hidden state.
func (m *Model[A]) Embed(t *nn.Tape[A], batch []Sequence) nn.Value[A] {
	in := m.tokens(t, batch)
	if in == nil {
		return nn.Value[A]{}
	}
	return m.embed(t, in)
}

func (m *Model[A]) embed(t *nn.Tape[A], in *tokens) nn.Value[A] {
	if m.poolingErr != nil {
		t.Fail(m.poolingErr)
		return nn.Value[A]{}
	}
	modes := m.pooling.Modes
	switch {
	case m.config.Family == config.BERT && slices.Equal(modes, []config.Mode{config.First}):
		in.wantOne(true)
	case slices.Equal(modes, []config.Mode{config.Last}):
		in.wantOne(false)
	}
	hidden := m.run(t, m.body, in)

	x := pool(t, hidden, in.out.lengths, modes[0])
	for _, mode := range modes[1:] {
		x = nn.Concat(x, pool(t, hidden, in.out.lengths, mode))
	}
	if m.pooling.Normalize {
		x = nn.Normalize(x)
	}
	return x
}

func pool[A grad.Float](t *nn.Tape[A], x nn.Value[A], lengths []int, mode config.Mode) nn.Value[A] {
	switch mode {
	case config.First:
		return nn.Pool(x, lengths, nn.PoolFirst)
	case config.Last:
		return nn.Pool(x, lengths, nn.PoolLast)
	case config.Max:
		return nn.Pool(x, lengths, nn.PoolMax)
	case config.Mean:
		return nn.Pool(x, lengths, nn.PoolMean)
	}
	// The other modes are weighted sums.
	var shares []A
	for _, length := range lengths {
		n := float64(length)
		for i := range length {
			share := 1 / math.Sqrt(n)
			if mode == config.WeightedMean {
				share = 2 * float64(i+1) / (n * (n + 1))
			}
			shares = append(shares, A(share))
		}
	}
	return nn.Pool(nn.Mul(x, t.Input(shares, len(shares), 1)), lengths, nn.PoolSum)
}
