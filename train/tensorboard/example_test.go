package tensorboard_test

import (
	"context"
	"errors"
	"log"

	"github.com/gradfold/gradfold/train"
	"github.com/gradfold/gradfold/train/tensorboard"
)

func fitWithCurves(ctx context.Context, cfg train.Config[float32, []byte]) error {
	board, err := tensorboard.Open("runs/first")
	if err != nil {
		return err
	}
	cfg.Observers = append(cfg.Observers, board.Observe)
	trainer, err := train.New(cfg)
	if err == nil {
		_, err = trainer.Fit(ctx)
	}
	return errors.Join(err, board.Close())
}

func Example() {
	var cfg train.Config[float32, []byte] // describes your run
	if err := fitWithCurves(context.Background(), cfg); err != nil {
		log.Fatal(err)
	}
}
