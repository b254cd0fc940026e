package train_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// newLayer returns a line, and plain SGD for it.
func newLayer() (*nn.Linear[float64], opt.Optimizer[float64]) {
	var params grad.Params[float64]
	layer := nn.NewBuilder(&params, 1).Linear("line", 1, 1)
	sgd, err := opt.NewSGD(&params, opt.SGDConfig{})
	if err != nil {
		log.Fatal(err)
	}
	return layer, sgd
}

func Example_forward() {
	layer, sgd := newLayer()
	trainer, err := train.New(train.Config[float64, []point]{
		Forward: func(t *nn.Tape[float64], batch []point) nn.Loss[float64] {
			x, xs := t.NewInput(len(batch), 1)
			y, ys := t.NewInput(len(batch), 1)
			for i, p := range batch {
				xs[i], ys[i] = p.x, p.y
			}
			return nn.SquaredError(layer.Forward(x), y)
		},
		Optimizer:    sgd,
		Schedule:     opt.Cosine(0.3, 0.01, 40),
		Accumulation: grad.Config{Steps: 4, MaxNorm: 10},
		Train:        train.Shuffled(points(250), 8, 1),
		Valid:        train.Slice([][]point{points(20)}),
		Epochs:       5,
	})
	if err != nil {
		log.Fatal(err)
	}
	summaries, err := trainer.Fit(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("y = %.1f·x + %.1f after %d epochs\n", layer.Weight.Data()[0], layer.Bias.Data()[0], len(summaries))
	// Output: y = 3.0·x + 1.0 after 5 epochs
}

func worstError(layer *nn.Linear[float64], data []point) (worst float64) {
	for _, p := range data {
		worst = max(worst, math.Abs(layer.Weight.Data()[0]*p.x+layer.Bias.Data()[0]-p.y))
	}
	return worst
}

func ExampleConfig_score() {
	layer, sgd := newLayer()
	heldOut := points(20)
	cfg := train.Config[float64, point]{
		Forward: func(t *nn.Tape[float64], p point) nn.Loss[float64] {
			return nn.SquaredError(layer.Forward(t.Input([]float64{p.x}, 1, 1)), t.Input([]float64{p.y}, 1, 1))
		},
		Optimizer: sgd, Schedule: opt.Constant(0.1), Train: train.Slice(points(250)), Epochs: 3,
	}
	cfg.Score = func(context.Context) (map[string]float64, error) {
		return map[string]float64{"worst error": worstError(layer, heldOut)}, nil
	}
	cfg.Monitor = train.Monitor{Metric: "worst error"}
	trainer, err := train.New(cfg)
	if err != nil {
		log.Fatal(err)
	}
	summaries, err := trainer.Fit(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f\n", summaries[2].ValidMetrics["worst error"])
	// Output: 0.00
}
