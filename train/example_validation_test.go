package train_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// This run is counted in steps, is judged by its averaged weights, and stops early.
func ExampleMonitor() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()

	program := func(ctx context.Context, testSet train.Loader[[]point]) error {
		cfg := lineConfig()
		cfg.Epochs, cfg.Train, cfg.Valid = 0, train.Shuffled(points(4096), 8, 1), train.Slice([][]point{points(20)})
		ema := must(opt.NewEMA(cfg.Optimizer, opt.EMAConfig{Decay: 0.5}))

		cfg.MaxSteps, cfg.ValidEvery = 1000, 10
		cfg.Monitor, cfg.Patience = train.Monitor{MinDelta: 1e-4}, 3
		cfg.Optimizer, cfg.Average = ema, ema
		cfg.Checkpoints = train.Checkpoints{Dir: dir, Every: 10, Keep: 2}

		plateau, err := opt.NewPlateau(opt.PlateauConfig{Factor: 0.5, Patience: 1, Threshold: 1e-4})
		if err != nil {
			return err
		}
		cfg.Plateau = plateau

		trainer := must(train.New(cfg))
		if _, err := trainer.Fit(ctx); err != nil {
			return err
		}
		fmt.Println("stopped early:", trainer.Position().Step < cfg.MaxSteps)

		result, err := trainer.Evaluate(ctx, testSet)
		if err != nil {
			return err
		}
		fmt.Printf("test loss: %.3f\n", result.ValidLoss)
		return nil
	}
	if err := program(context.Background(), train.Slice([][]point{points(7)})); err != nil {
		log.Fatal(err)
	}
	// Output:
	// stopped early: true
	// test loss: 0.000
}
