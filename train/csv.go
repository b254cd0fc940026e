package train

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/internal/check"
)

// CSV returns an Observer that writes a row for each optimizer step and each
// epoch, as it happens. The columns are
//
//	event, epoch, step, lr, grad_norm, skipped, loss, valid_loss, train/NAME…, valid/NAME…, other
//
// where event is "step" or "epoch", epoch counts from 0, and step is the number
// of steps taken. The metrics of the first row get columns. Any that appear
// later go in the last one, as valid/NAME=VALUE. No cell begins with a metric's
// name, so a spreadsheet cannot take one for a formula or a date.
//
// If w is a file that is not empty, as when a resumed run appends to its log,
// there is no second header. A row that w fails to take is written with the next.
func CSV(w io.Writer) Observer {
	if check.Nil(w) {
		return noWriter("CSV")
	}
	l := &csvLog{w: w}
	l.rows = csv.NewWriter(&l.unwritten)
	return l.observe
}

func noWriter(observer string) Observer {
	return func(Event) error { return configError("%s needs a writer, got nil", observer) }
}

type csvLog struct {
	w         io.Writer
	rows      *csv.Writer
	unwritten bytes.Buffer
	started   bool
	columns   []string // of metrics
}

func (l *csvLog) observe(e Event) error {
	var row []string
	var train, valid map[string]float64
	switch s := &e.Summary; e.Kind {
	case StepDone:
		train = e.Metrics
		row = []string{"step", strconv.Itoa(e.Position.Epoch), strconv.Itoa(e.Position.Step), exact(e.LR), exact(e.GradNorm), "", exact(e.Loss), ""}
	case EpochDone:
		train, valid = s.Metrics, s.ValidMetrics
		validLoss := ""
		if e.Validated {
			validLoss = exact(s.ValidLoss)
		}
		row = []string{"epoch", strconv.Itoa(s.Epoch), strconv.Itoa(e.Position.Step), "", "", strconv.Itoa(s.Skipped), exact(s.Loss), validLoss}
	default:
		return nil
	}
	rows := l.header(train)
	if err := l.rows.WriteAll(append(rows, append(row, l.metricCells(train, valid)...))); err != nil {
		return fmt.Errorf("train: CSV: %w", err)
	}
	if _, err := l.unwritten.WriteTo(l.w); err != nil {
		return fmt.Errorf("train: CSV: %w", err)
	}
	return nil
}

// header fixes the columns at the first row, and returns the rows that go before it.
func (l *csvLog) header(metrics map[string]float64) [][]string {
	if l.started {
		return nil
	}
	l.started = true
	for _, prefix := range []string{"train/", "valid/"} {
		for _, name := range slices.Sorted(maps.Keys(metrics)) {
			l.columns = append(l.columns, prefix+name)
		}
	}
	if f, ok := l.w.(interface{ Stat() (fs.FileInfo, error) }); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
			return nil
		}
	}
	fixed := []string{"event", "epoch", "step", "lr", "grad_norm", "skipped", "loss", "valid_loss"}
	return [][]string{slices.Concat(fixed, l.columns, []string{"other"})}
}

func (l *csvLog) metricCells(train, valid map[string]float64) []string {
	cells := make([]string, len(l.columns))
	var other []string
	place := func(prefix string, metrics map[string]float64) {
		for _, name := range slices.Sorted(maps.Keys(metrics)) {
			if i, ok := slices.BinarySearch(l.columns, prefix+name); ok {
				cells[i] = exact(metrics[name])
			} else {
				other = append(other, prefix+name+"="+exact(metrics[name]))
			}
		}
	}
	place("train/", train)
	place("valid/", valid)
	return append(cells, strings.Join(other, " "))
}

// exact is the shortest text that reads back as x.
func exact(x float64) string { return strconv.FormatFloat(x, 'g', -1, 64) }
