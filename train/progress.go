package train

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/train/internal/tally"
)

// Progress returns an Observer that shows the run to a person. On a terminal
// it draws a bar with the recent loss, the micro-batches per second and the
// time left. Elsewhere it writes those as a plain line every 30 seconds. The bar
// and the time are those of the epoch, or of Config.MaxSteps if that comes first.
// Each epoch's summary, each validation, each skip and each checkpoint gets a
// line in both cases.
//
// It counts epochs from 1, so "epoch 3/10" is the Summary with Epoch 2. In a
// job, give it to rank 0 only.
func Progress(w io.Writer) Observer {
	if check.Nil(w) {
		return noWriter("Progress")
	}
	d := &display{w: w, now: time.Now}
	if f, ok := w.(interface{ Fd() uintptr }); ok && term.IsTerminal(int(f.Fd())) && os.Getenv("TERM") != "dumb" {
		d.columns = func() int {
			if columns, _, err := term.GetSize(int(f.Fd())); err == nil && columns > 0 {
				return columns
			}
			return 80
		}
	}
	return d.observe
}

const (
	barInterval  = 100 * time.Millisecond
	lineInterval = 30 * time.Second
	maxSeconds   = 1e9 // of time left; far more overflows a Duration
	eraseRest    = "\x1b[K"
)

type display struct {
	w       io.Writer
	columns func() int // nil unless w is a terminal
	now     func() time.Time

	// These cover the part of the epoch that the display has seen.
	since, shown time.Time
	from         Position
	recent       tally.Mean // the loss since it was last shown
	stepped      Position   // at the latest step
	drawn        bool       // the bar is on the screen
}

func (d *display) observe(e Event) error {
	switch at := e.Position; e.Kind {
	case EpochStarted:
		d.restart(at)
	case BatchDone:
		return d.advance(&e)
	case StepDone:
		d.stepped = at
		if at.Step == e.MaxSteps && d.drawn {
			return d.show(&e, d.now())
		}
	case ValidDone:
		return d.line("%s  step %d  valid %s", epochOf(at.Epoch, e.Epochs), at.Step, meansOf(e.Summary.ValidLoss, e.Summary.ValidMetrics))
	case Skipped:
		return d.line("skipped: %v", e.Err)
	case EpochDone:
		took := ""
		if !d.since.IsZero() {
			took = fmt.Sprintf("  (%v)", duration(d.now().Sub(d.since)))
		}
		d.since = time.Time{}
		return d.line("%s  step %d  %s%s", epochOf(e.Summary.Epoch, e.Epochs), at.Step, summaryOf(&e), took)
	case Saved:
		return d.line("saved %s at step %d", e.Path, at.Step)
	case Resumed:
		d.restart(at)
		return d.line("resumed from %s at step %d", e.Path, at.Step)
	case Damaged:
		return d.line("passed over: %v", e.Err)
	}
	return nil
}

func (d *display) restart(at Position) {
	d.since, d.from, d.recent = d.now(), at, tally.Mean{}
	d.shown, d.stepped = d.since, at
}

func (d *display) advance(e *Event) error {
	if d.since.IsZero() { // the program has loaded the Trainer itself
		d.restart(e.Position)
	}
	if e.Weight > 0 {
		d.recent.Add(tally.Weighted(e.Loss, e.Weight))
	}
	now := d.now()
	waited := now.Sub(d.shown)
	if waited < lineInterval && (d.columns == nil || d.drawn && waited < barInterval) {
		return nil
	}
	return d.show(e, now)
}

// endsOnMaxSteps estimates whether MaxSteps comes before the end of the epoch.
// An epoch of unknown length may be the whole run.
func (d *display) endsOnMaxSteps(e *Event) bool {
	if e.MaxSteps == 0 || e.Batches < 0 {
		return e.MaxSteps > 0
	}
	// Until the first step, a window is at least as long as what has been seen of it.
	batches, steps := e.Position.Batch-d.from.Batch, e.Position.Step-d.from.Step
	if d.stepped.Step > d.from.Step {
		batches, steps = d.stepped.Batch-d.from.Batch, d.stepped.Step-d.from.Step
	}
	perStep := float64(max(batches, 1)) / float64(max(steps, 1))
	return float64(e.MaxSteps-d.from.Step)*perStep < float64(e.Batches-d.from.Batch)
}

func (d *display) show(e *Event, now time.Time) error {
	head := epochOf(e.Position.Epoch, e.Epochs)
	unit, from, at, total := "batch", d.from.Batch, e.Position.Batch, e.Batches
	if d.endsOnMaxSteps(e) {
		unit, from, at, total = "step", d.from.Step, e.Position.Step, e.MaxSteps
	}
	loss := d.recent.Value()
	if e.Kind == StepDone {
		loss = e.Loss
	}
	tail := fmt.Sprintf("%s %s  loss %.4g", unit, outOf(at, total), loss)
	// The rate leaves out the batches from before a resume.
	if seconds := now.Sub(d.since).Seconds(); seconds > 0 && at > from {
		tail += "  " + rateOf(float64(e.Position.Batch-d.from.Batch)/seconds)
		if at <= total {
			left := min(seconds*float64(total-at)/float64(at-from), maxSeconds)
			tail += fmt.Sprintf("  %v left", time.Duration(math.Ceil(left))*time.Second)
		}
	}
	d.shown, d.recent = now, tally.Mean{}
	if d.columns == nil {
		return d.line("%s  %s", head, tail)
	}
	return d.draw(head, tail, at, total)
}

// draw keeps within one row of the terminal, as a longer text could not be erased.
func (d *display) draw(head, tail string, at, total int) error {
	const frame, widest = len(" 100% ||  "), 40
	room := max(d.columns()-len("^C "), 0)
	if width := min(room-len(head)-frame-len(tail), widest); total > 0 && width > 0 {
		done := float64(min(max(at, 0), total))
		percent, filled := int(100*done/float64(total)), int(float64(width)*done/float64(total))
		head += fmt.Sprintf(" %3d%% |%s%s|", percent, strings.Repeat("█", filled), strings.Repeat(" ", width-filled))
	}
	text := []rune(head + "  " + tail)
	d.drawn = true
	return d.write("\r" + string(text[:min(len(text), room)]) + eraseRest)
}

// line writes a line of its own, in place of the bar if one is shown.
func (d *display) line(format string, args ...any) error {
	text := fmt.Sprintf(format+"\n", args...)
	if d.drawn {
		text, d.drawn = "\r"+eraseRest+text, false
	}
	return d.write(text)
}

func (d *display) write(text string) error {
	_, err := io.WriteString(d.w, text)
	return wrap("Progress", err)
}

func rateOf(perSecond float64) string {
	if perSecond >= 100 {
		return fmt.Sprintf("%.0f/s", perSecond)
	}
	return fmt.Sprintf("%.3g/s", perSecond)
}

func epochOf(epoch, epochs int) string { return "epoch " + outOf(epoch+1, epochs) }

func outOf(n, total int) string {
	if total <= 0 {
		return fmt.Sprint(n)
	}
	return fmt.Sprintf("%d/%d", n, total)
}

func summaryOf(e *Event) string {
	s := &e.Summary
	text := meansOf(s.Loss, s.Metrics)
	if e.Validated {
		text += "  | valid " + meansOf(s.ValidLoss, s.ValidMetrics)
	}
	if s.Skipped > 0 {
		text += fmt.Sprintf("  | %d skipped", s.Skipped)
	}
	return text
}

func meansOf(loss float64, metrics map[string]float64) string {
	text := fmt.Sprintf("loss %.4g", loss)
	for _, name := range slices.Sorted(maps.Keys(metrics)) {
		text += fmt.Sprintf("  %s %.4g", name, metrics[name])
	}
	return text
}

func duration(d time.Duration) time.Duration {
	if d < 10*time.Second {
		return d.Round(time.Millisecond)
	}
	return d.Round(time.Second)
}
