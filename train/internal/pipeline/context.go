package pipeline

import "context"

// BatchOf returns the batch that a step was given ctx for, or 0, 0 for any other context.
func BatchOf(ctx context.Context) (epoch, batch int) {
	if ctx != nil {
		if c, ok := ctx.Value(batchKey{}).(*batchContext); ok {
			return c.epoch, c.batch
		}
	}
	return 0, 0
}

// SideBySide returns how many batches were allowed to run at once when the step of
// ctx began. Any other context gives 1.
func SideBySide(ctx context.Context) int {
	if c, ok := ctx.Value(batchKey{}).(*batchContext); ok {
		return c.sideBySide
	}
	return 1
}

type batchKey struct{}

// batchContext is context.WithValue without an allocation for each batch.
type batchContext struct {
	context.Context
	epoch, batch, sideBySide int
}

func (c *batchContext) Value(key any) any {
	if key == (batchKey{}) {
		return c
	}
	return c.Context.Value(key)
}
