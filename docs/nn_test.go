package docs_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

type labelled struct {
	points []float32
	labels []int
}

func TestTheFirstModelLearnsXORAndServesIt(t *testing.T) {
	ctx, check := t.Context(), func(err error) { require.NoError(t, err) }
	xor := labelled{[]float32{0, 0, 0, 1, 1, 0, 1, 1}, []int{0, 1, 1, 0}}
	batches := train.Slice([]labelled{xor})

	var ps grad.Params[float32]
	b := nn.NewBuilder(&ps, 1)
	hidden, out := b.Linear("hidden", 2, 16), b.Linear("out", 16, 2)
	check(b.Err())
	logits := func(t *nn.Tape[float32], points []float32) nn.Value[float32] {
		return out.Forward(nn.ReLU(hidden.Forward(t.Input(points, len(points)/2, 2))))
	}

	adam, err := opt.NewAdam(&ps, opt.DefaultAdam())
	check(err)
	trainer, err := train.New(train.Config[float32, labelled]{
		Forward: func(t *nn.Tape[float32], batch labelled) nn.Loss[float32] {
			return nn.CrossEntropy(logits(t, batch.points), batch.labels)
		},
		Optimizer: adam, Schedule: opt.Constant(0.02), Train: batches, Epochs: 200,
	})
	check(err)
	_, err = trainer.Fit(ctx)
	check(err)

	tapes := sync.Pool{New: func() any { return nn.NewTape[float32](nil) }}
	classify := func(point []float32) (int, error) {
		t := tapes.Get().(*nn.Tape[float32])
		defer tapes.Put(t)
		t.Reset(0)
		class := nn.Argmax(logits(t, point), 0)
		return class, t.Err()
	}

	var servers sync.WaitGroup
	for i, want := range xor.labels {
		servers.Go(func() {
			class, err := classify(xor.points[2*i : 2*i+2])
			assert.NoError(t, err)
			assert.Equal(t, want, class)
		})
	}
	servers.Wait()
}

func TestRecomputingEachBlockGivesThePlainGradient(test *testing.T) {
	var ps grad.Params[float32]
	b := nn.NewBuilder(&ps, 1)
	blocks := []*nn.Linear[float32]{b.Linear("first", 2, 2), b.Linear("second", 2, 2)}
	t := nn.NewTape(&ps)
	input := t.Variable([]float32{1, -2}, 1, 2)
	gradient := func(x nn.Value[float32]) []float32 {
		_, err := t.Backward(nn.Loss[float32]{Terms: x, Weight: 1})
		require.NoError(test, err)
		return input.Grad()
	}

	x, plain := input, input
	for _, block := range blocks {
		in := x // The function runs again later, when x has changed.
		x = t.Recompute(func() nn.Value[float32] { return nn.Add(in, nn.GELU(block.Forward(in))) })
	}
	for _, block := range blocks {
		plain = nn.Add(plain, nn.GELU(block.Forward(plain)))
	}
	assert.Equal(test, gradient(plain), gradient(x))
}
