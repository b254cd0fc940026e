package docs_test

import (
	"context"
	"errors"
	"iter"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/integrate"
	"gonum.org/v1/gonum/stat"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// samples is a micro-batch, with a row of each matrix for each sample.
type samples struct {
	rows          int
	x, y, weights []float32
}

// line is the model y = x·weight + bias.
type line struct {
	ps           *grad.Params[float32]
	weight, bias grad.Param[float32, grad.Dyn]
	in, out      int
}

// newLine returns y = x.
func newLine(t *testing.T) *line {
	m := &line{ps: new(grad.Params[float32]), in: 1, out: 1}
	b := nn.NewBuilder(m.ps, 1)
	m.weight, m.bias = b.Param("weight", nn.Constant(1), 1, 1), b.Param("bias", nn.Constant(0), 1)
	require.NoError(t, b.Err())
	return m
}

func (m *line) predict(t *nn.Tape[float32], batch samples) nn.Value[float32] {
	return nn.Add(nn.MatMul(t.Input(batch.x, batch.rows, m.in), t.Param(m.weight)), t.Param(m.bias))
}

func (m *line) loss(t *nn.Tape[float32], batch samples) nn.Loss[float32] {
	return nn.SquaredError(m.predict(t, batch), t.Input(batch.y, batch.rows, m.out))
}

// fit trains by plain SGD at the rate 1, and returns the weight and the bias.
func (m *line) fit(t *testing.T, cfg train.Config[float32, samples]) []float32 {
	sgd, err := opt.NewSGD(m.ps, opt.SGDConfig{})
	require.NoError(t, err)
	cfg.Optimizer, cfg.Schedule, cfg.Epochs = sgd, opt.Constant(1), 1
	trainer, err := train.New(cfg)
	require.NoError(t, err)
	_, err = trainer.Fit(t.Context())
	require.NoError(t, err)
	return slices.Concat(m.weight.Data(), m.bias.Data())
}

// oneWindow has three samples, whose residuals under y = x are −1, −2 and −6.
func oneWindow() train.Config[float32, samples] {
	return train.Config[float32, samples]{
		Train:        train.Slice([]samples{{2, []float32{1, 2}, []float32{2, 4}, []float32{1, 1}}, {1, []float32{3}, []float32{9}, []float32{6}}}),
		Accumulation: grad.Config{Steps: 2},
	}
}

func (m *line) TrainStep(_ context.Context, batch samples) (train.Output[float32], error) {
	x := matrix.Of(batch.x, batch.rows, m.in)
	residuals := make([]float32, batch.rows*m.out)
	dy := matrix.Of(residuals, batch.rows, m.out)
	if err := matrix.Mul(dy, x, matrix.Of(m.weight.Data(), m.in, m.out)); err != nil {
		return train.Output[float32]{}, err
	}
	var loss float64
	for i := range residuals {
		residuals[i] += m.bias.Data()[i%m.out] - batch.y[i]
		loss += float64(residuals[i]*residuals[i]) / 2
	}
	grads := []grad.Grad[float32]{m.weight.Product(x.T(), dy).Summed(), m.bias.ColumnSums(dy).Summed()}
	return train.Output[float32]{Grads: grads, Loss: loss / float64(batch.rows), Weight: float64(batch.rows)}, nil
}

func TestABackwardPassByHand(t *testing.T) {
	m, cfg := newLine(t), oneWindow()
	cfg.Devices = []train.Model[float32, samples]{m}
	assert.InDeltaSlice(t, []float32{1 + (1+4+18)/3.0, (1 + 2 + 6) / 3.0}, m.fit(t, cfg), 1e-5)
}

func TestASecondLoss(t *testing.T) {
	m, cfg := newLine(t), oneWindow()
	cfg.Forward = func(t *nn.Tape[float32], batch samples) nn.Loss[float32] {
		got := m.predict(t, batch)
		first := nn.SquaredError(got, t.Input(batch.y, batch.rows, 1))
		second := nn.SquaredError(got, t.Input(make([]float32, batch.rows), batch.rows, 1))
		t.Metric("second", second.Mean(), second.Weight)
		return first.Plus(nn.Scale(second.Terms, 0.1*first.Weight/max(second.Weight, 1)))
	}
	// The second loss has the residuals 1, 2 and 3.
	assert.InDeltaSlice(t, []float32{1 + 2*(23-0.1*14)/3, 2 * (9 - 0.1*6) / 3}, m.fit(t, cfg), 1e-5)
}

func TestALossWithADenominatorOfItsOwn(t *testing.T) {
	m, cfg := newLine(t), oneWindow()
	cfg.Forward = func(t *nn.Tape[float32], batch samples) nn.Loss[float32] {
		var total float64
		for _, weight := range batch.weights {
			total += float64(weight)
		}
		terms := nn.Mul(m.loss(t, batch).Terms, t.Input(batch.weights, batch.rows, 1))
		return nn.Loss[float32]{Terms: terms, Weight: total}
	}
	assert.InDeltaSlice(t, []float32{1 + 2*(1+4+6*18)/8.0, 2 * (1 + 2 + 6*6) / 8.0}, m.fit(t, cfg), 1e-5)
}

func TestAUCByScore(t *testing.T) {
	m, cfg := newLine(t), oneWindow()
	heldOut, positive := samples{rows: 4, x: []float32{4, 1, 3, 2}}, []bool{true, false, false, true}
	cfg.Monitor = train.Monitor{Metric: "auc", Maximize: true}
	cfg.Score = func(context.Context) (map[string]float64, error) {
		t := nn.NewTape[float32](nil)
		var scores []float64
		for _, score := range m.predict(t, heldOut).Data() {
			scores = append(scores, float64(score))
		}
		if err := t.Err(); err != nil {
			return nil, err
		}
		classes := slices.Clone(positive)
		stat.SortWeightedLabeled(scores, classes, nil)
		truePositives, falsePositives, _ := stat.ROC(nil, scores, classes, nil)
		return map[string]float64{"auc": integrate.Trapezoidal(falsePositives, truePositives)}, nil
	}
	var got float64
	cfg.Forward, cfg.Observers = m.loss, []train.Observer{func(e train.Event) error {
		if e.Kind == train.EpochDone {
			got = e.Summary.ValidMetrics["auc"]
		}
		return nil
	}}
	m.fit(t, cfg)
	assert.Equal(t, 0.75, got, "three of the four pairs are in order")
}

// fakeQueue has a message for every offset, until it is acknowledged.
type fakeQueue struct{ acknowledged int }

func (q *fakeQueue) Read(_ context.Context, offset int) (samples, error) {
	if offset < q.acknowledged {
		return samples{}, errors.New("that message is gone")
	}
	return samples{rows: 1, x: []float32{0.125}, y: []float32{float32(offset)}}, nil
}

func (q *fakeQueue) AcknowledgeBefore(offset int) error {
	q.acknowledged = max(q.acknowledged, offset)
	return nil
}

func fromQueue(cfg train.Config[float32, samples], queue *fakeQueue, dir string) train.Config[float32, samples] {
	cfg.Train = train.Stream(func(ctx context.Context, _, skip int) iter.Seq2[samples, error] {
		return func(yield func(samples, error) bool) {
			for offset := skip; ; offset++ {
				batch, err := queue.Read(ctx, offset)
				if !yield(batch, err) || err != nil {
					return
				}
			}
		}
	})
	previous := 0
	cfg.Checkpoints = train.Checkpoints{Dir: dir, Every: 100, Keep: 2}
	cfg.Observers = append(cfg.Observers, func(e train.Event) error {
		if e.Kind != train.Saved {
			return nil
		}
		safe := previous
		previous = e.Position.Batch
		return queue.AcknowledgeBefore(safe)
	})
	return cfg
}

func TestAQueueKeepsWhatAnyCheckpointNeeds(t *testing.T) {
	// run stops at step 10, or after the save at stopAt.
	run := func(queue *fakeQueue, dir string, stopAt int) (weights []float32, newest string) {
		m := newLine(t)
		cfg := fromQueue(train.Config[float32, samples]{Forward: m.loss, MaxSteps: 10, Accumulation: grad.Config{Steps: 2, Scale: 0.25}}, queue, dir)
		cfg.Checkpoints.Every = 2
		cfg.Observers = append(cfg.Observers, func(e train.Event) error {
			if e.Kind == train.Saved {
				newest = e.Path
			}
			if e.Kind == train.StepDone && e.Position.Step == stopAt {
				return train.ErrStop
			}
			return nil
		})
		return m.fit(t, cfg), newest
	}
	want, _ := run(new(fakeQueue), t.TempDir(), 0)

	queue, dir := new(fakeQueue), t.TempDir()
	_, newest := run(queue, dir, 5)
	assert.Equal(t, 8, queue.acknowledged, "the save before the last was at step 4")
	require.NoError(t, os.Truncate(newest, 20))
	got, _ := run(queue, dir, 0)
	assert.Equal(t, want, got)
}
