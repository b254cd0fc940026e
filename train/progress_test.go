package train

import (
	"errors"
	"io"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// show plays events to a display, one every tick. It is a terminal unless columns is 0.
func show(t *testing.T, columns int, tick time.Duration, events ...Event) string {
	var screen strings.Builder
	now := time.Unix(1, 0)
	d := &display{w: &screen, now: func() time.Time { return now }}
	if columns > 0 {
		d.columns = func() int { return columns }
	}
	for _, e := range events {
		require.NoError(t, d.observe(e))
		now = now.Add(tick)
	}
	return screen.String()
}

func batchDone(batch int, loss, weight float64) Event {
	return Event{Kind: BatchDone, Position: Position{Epoch: 2, Batch: batch, Step: batch / 2}, Batches: 100, Epochs: 10, Loss: loss, Weight: weight}
}

var (
	resumed   = Event{Kind: Resumed, Path: "a", Position: Position{Epoch: 2, Batch: 48, Step: 24}}
	epochDone = Event{Kind: EpochDone, Position: Position{Epoch: 3, Step: 50}, Epochs: 10, Validated: true, Summary: Summary{
		Epoch: 2, Skipped: 1, Loss: 0.123456, ValidLoss: 2, ValidMetrics: map[string]float64{"top5": 1, "accuracy": 0.5},
	}}
)

func TestProgressWritesPlainLinesWhenNotOnATerminal(t *testing.T) {
	cause := errors.New("cause")
	// The rate is of the 2 batches in the 40 s since the resume.
	assert.Equal(t, `passed over: cause
resumed from a at step 24
epoch 3/10  batch 50/100  loss 5  0.05/s  16m40s left
skipped: cause
epoch 3/10  step 50  loss 0.1235  | valid loss 2  accuracy 0.5  top5 1  | 1 skipped  (1m20s)
saved b at step 0
`, show(t, 0, 20*time.Second, Event{Kind: Damaged, Err: cause}, resumed, batchDone(49, 8, 1), batchDone(50, 4, 3),
		Event{Kind: Skipped, Err: cause}, epochDone, Event{Kind: Saved, Path: "b"}))
}

func TestProgressDrawsABarOnATerminalAndErasesItForALine(t *testing.T) {
	screen := strings.Split(show(t, 68, time.Second, resumed, batchDone(50, 4, 1), epochDone), "\r")
	require.Len(t, screen, 3)
	assert.Equal(t, "epoch 3/10  50% |█████     |  batch 50/100  loss 4  2/s  25s left"+eraseRest, screen[1])
	assert.True(t, strings.HasPrefix(screen[2], eraseRest+"epoch 3/10  step 50"), screen[2])
}

func TestProgressRedrawsAtMostTenTimesASecond(t *testing.T) {
	events := []Event{{Kind: EpochStarted}}
	for i := range 100 {
		events = append(events, batchDone(i+1, 1, 1))
	}
	assert.Equal(t, 10, strings.Count(show(t, 80, 10*time.Millisecond, events...), "\r"))
}

func TestProgressMeasuresAStreamByMaxSteps(t *testing.T) {
	e := batchDone(50, 4, 1)
	e.Batches = -1
	assert.Contains(t, show(t, 80, time.Second, resumed, e), "\repoch 3/10  batch 50  loss 4  2/s"+eraseRest)
	e.MaxSteps = 100
	assert.Contains(t, show(t, 80, time.Second, resumed, e), "|  step 25/100  loss 4  2/s  1m15s left")
}

func TestTheBarNeverWraps(t *testing.T) {
	for columns := 1; columns < 130; columns++ {
		for _, batch := range []int{1, 100, 101} { // Len may be wrong
			row := strings.TrimSuffix(show(t, columns, time.Second, Event{Kind: EpochStarted}, batchDone(batch, 1, 1)), eraseRest)
			assert.Less(t, utf8.RuneCountInString(row[1:]), columns)
		}
	}
}

func TestProgressReturnsItsWritersError(t *testing.T) {
	r, w := io.Pipe()
	require.NoError(t, r.Close())
	assert.ErrorIs(t, Progress(w)(epochDone), io.ErrClosedPipe)
}

func TestProgressFollowsWhicheverLimitComesFirst(t *testing.T) {
	// Windows of four batches, and a second for each event.
	lastRow := func(batches, maxSteps, until int) string {
		events := []Event{{Kind: EpochStarted}}
		for batch := 1; batch <= until; batch++ {
			e := Event{Kind: BatchDone, Position: Position{Batch: batch, Step: (batch - 1) / 4}, Batches: batches, MaxSteps: maxSteps, Loss: 2, Weight: 1}
			if events = append(events, e); batch%4 == 0 {
				e.Kind, e.Position.Step = StepDone, batch/4
				events = append(events, e)
			}
		}
		screen := show(t, 100, time.Second, events...)
		return screen[strings.LastIndex(screen, "\r"):]
	}
	assert.Regexp(t, ` 50% .* step 6/12 .* 31s left`, lastRow(20000, 12, 25))
	assert.Regexp(t, `100% .* step 12/12  loss 2 .* 0s left`, lastRow(20000, 12, 48))
	assert.Regexp(t, ` 62% .* batch 25/40 `, lastRow(40, 12, 25))
}

func TestProgressGivesAValidationALine(t *testing.T) {
	e := epochDone
	e.Kind, e.Position = ValidDone, Position{Epoch: 2, Step: 40}
	assert.Equal(t, "epoch 3/10  step 40  valid loss 2  accuracy 0.5  top5 1\n", show(t, 0, time.Second, e))
}

func FuzzAnEarlierLogIsKeptUpToSomePoint(f *testing.F) {
	f.Add(strings.Join(fixedColumns, ",") + ",other\nstep,0,1,1,2,,2,,\nstep,0,2,1,2,,2,,\nep")
	f.Fuzz(func(t *testing.T, text string) {
		text += "x"
		log, err := scanLog(strings.NewReader(text), int64(len(text)), &Position{Step: 1})
		require.NoError(t, err)
		assert.LessOrEqual(t, log.size, int64(len(text)))
		assert.True(t, log.header == nil || len(log.header) > len(fixedColumns))
	})
}
