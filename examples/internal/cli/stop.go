package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

// StatusStopped is the exit status after a signal: a shell's for Ctrl-C.
const StatusStopped = 130

var errStopped = errors.New("stopped")

// UntilSignal returns a context that ends at Ctrl-C, SIGTERM or one of more.
// The signals stay caught afterwards: launchers often send one twice, and the
// second must not cut the save short.
func UntilSignal(more ...os.Signal) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(context.Background(), append(more, os.Interrupt, syscall.SIGTERM)...)
}

// Fit runs a trainer that saves to the folder checkpoints, if that is not
// empty. When it is interrupted, the error tells the user how to go on.
func Fit[A grad.Float, B any](ctx context.Context, trainer *train.Trainer[A, B], checkpoints string) error {
	_, err := trainer.Fit(ctx)
	if !errors.Is(err, context.Canceled) {
		return err
	}
	step := trainer.Position().Step
	if checkpoints == "" {
		return fmt.Errorf("%w at step %d; with -checkpoints DIR it would have been saved", errStopped, step)
	}
	return fmt.Errorf("%w at step %d; the same command goes on from there", errStopped, step)
}

// Stopped reports whether err is an interruption of Fit, and not a failure.
func Stopped(err error) bool { return errors.Is(err, errStopped) }

// Exit ends the program, with a message and a status that fit err.
func Exit(err error) {
	if err == nil {
		os.Exit(0)
	}
	fmt.Fprintln(os.Stderr, err)
	if Stopped(err) {
		os.Exit(StatusStopped)
	}
	os.Exit(1)
}
