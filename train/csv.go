package train

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/internal/check"
)

// CSV returns an Observer that writes a row for each optimizer step, each epoch
// and each validation under Config.ValidEvery, as it happens. The columns are
//
//	event, epoch, step, lr, grad_norm, skipped, loss, valid_loss, train/NAME…, valid/NAME…, other
//
// where event is "step", "epoch" or "valid", epoch counts from 0, and step is
// the number of steps taken. The metrics of the first row get columns. Any that appear
// later go in the last one, as valid/NAME=VALUE. No cell begins with a metric's
// name, so a spreadsheet cannot take one for a formula or a date.
//
// If w is a file that holds a log already, the rows go at its end, under its
// header. When Fit resumes, the rows that a crashed run wrote after its last
// checkpoint are removed first, so the file ends up as that of an unbroken run. A row
// that w fails to take is written with the next.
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

var fixedColumns = []string{"event", "epoch", "step", "lr", "grad_norm", "skipped", "loss", "valid_loss"}

// The values of the first column.
const (
	stepRow  = "step"
	epochRow = "epoch"
	validRow = "valid"
)

type csvLog struct {
	w         io.Writer
	rows      *csv.Writer
	unwritten bytes.Buffer

	opened   bool           // what the file held before has been read
	columns  map[string]int // of the metrics, counted from the first; nil until there is a header
	width    int            // their number
	fileEnds []string       // the last row of the earlier run, until this one writes a row
}

func (l *csvLog) observe(e Event) error {
	var err error
	s, step := &e.Summary, strconv.Itoa(e.Position.Step)
	validLoss := ""
	if e.Validated {
		validLoss = exact(s.ValidLoss)
	}
	switch e.Kind {
	case Resumed:
		err = l.open(&Position{Epoch: e.Position.Epoch, Step: e.Position.Step})
	case StepDone:
		err = l.write(e.Metrics, nil, stepRow, strconv.Itoa(e.Position.Epoch), step, exact(e.LR), exact(e.GradNorm), "", exact(e.Loss), "")
	case EpochDone:
		err = l.write(s.Metrics, s.ValidMetrics, epochRow, strconv.Itoa(s.Epoch), step, "", "", strconv.Itoa(s.Skipped), exact(s.Loss), validLoss)
	case ValidDone:
		err = l.write(nil, s.ValidMetrics, validRow, strconv.Itoa(s.Epoch), step, "", "", "", "", validLoss)
	}
	if err != nil {
		return fmt.Errorf("train: CSV: %w", err)
	}
	return nil
}

// open takes over the columns of an earlier run's log.
func (l *csvLog) open(resumed *Position) error {
	earlier, err := continueLog(l.w, resumed)
	l.opened, l.fileEnds = true, earlier.lastRow
	if earlier.header != nil {
		l.setColumns(earlier.header[len(fixedColumns) : len(earlier.header)-1])
	}
	if earlier.midLine {
		l.unwritten.WriteByte('\n')
	}
	return err
}

func (l *csvLog) setColumns(names []string) {
	l.columns, l.width = map[string]int{}, len(names)
	for i, name := range names {
		l.columns[name] = i
	}
}

// write adds a row of the fixed cells and the metrics. The first row fixes the columns.
func (l *csvLog) write(train, valid map[string]float64, fixed ...string) error {
	var opening error
	if !l.opened {
		opening = l.open(nil)
	}
	var rows [][]string
	if l.columns == nil {
		var names []string
		for _, prefix := range []string{"train/", "valid/"} {
			for _, name := range slices.Sorted(maps.Keys(train)) {
				names = append(names, prefix+name)
			}
		}
		l.setColumns(names)
		rows = append(rows, slices.Concat(fixedColumns, names, []string{"other"}))
	}
	// A checkpoint from just before a validation makes a resumed run repeat that one row.
	row := slices.Concat(fixed, l.metricCells(train, valid))
	if row[0] != validRow || !slices.Equal(row, l.fileEnds) {
		rows = append(rows, row)
	}
	l.fileEnds = nil
	if err := l.rows.WriteAll(rows); err != nil {
		return err
	}
	_, err := l.unwritten.WriteTo(l.w)
	return errors.Join(opening, err)
}

func (l *csvLog) metricCells(train, valid map[string]float64) []string {
	cells := make([]string, l.width)
	var other []string
	place := func(prefix string, metrics map[string]float64) {
		for _, name := range slices.Sorted(maps.Keys(metrics)) {
			if i, ok := l.columns[prefix+name]; ok {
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
