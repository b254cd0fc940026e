package train

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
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
		validLoss = formatFloat(s.ValidLoss)
	}
	switch e.Kind {
	case Resumed:
		err = l.open(&Position{Epoch: e.Position.Epoch, Step: e.Position.Step})
	case StepDone:
		err = l.write(e.Metrics, nil, stepRow, strconv.Itoa(e.Position.Epoch), step, formatFloat(e.LR), formatFloat(e.GradNorm), "", formatFloat(e.Loss), "")
	case EpochDone:
		err = l.write(s.Metrics, s.ValidMetrics, epochRow, strconv.Itoa(s.Epoch), step, "", "", strconv.Itoa(s.Skipped), formatFloat(s.Loss), validLoss)
	case ValidDone:
		err = l.write(nil, s.ValidMetrics, validRow, strconv.Itoa(s.Epoch), step, "", "", "", "", validLoss)
	}
	return wrap("CSV", err)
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
				cells[i] = formatFloat(metrics[name])
			} else {
				other = append(other, prefix+name+"="+formatFloat(metrics[name]))
			}
		}
	}
	place("train/", train)
	place("valid/", valid)
	return append(cells, strings.Join(other, " "))
}

// formatFloat is the shortest text that reads back as x.
func formatFloat(x float64) string { return strconv.FormatFloat(x, 'g', -1, 64) }

const byteOrderMark = "\ufeff"

// logFile is a writer that is a file, as an *os.File is.
type logFile interface {
	io.Seeker
	Name() string
	Stat() (fs.FileInfo, error)
}

// earlierLog is what an earlier run has left in a CSV file.
type earlierLog struct {
	header  []string // the last one, or nil if there is none
	lastRow []string
	size    int64 // of the part to keep
	midLine bool  // that part ends without a newline
}

// continueLog reads the file that w writes to, if it is one, moves to its end, and cuts
// off a torn last row. With resumed set, it also cuts off the rows from after that
// position, which the run is about to write again.
func continueLog(w io.Writer, resumed *Position) (earlierLog, error) {
	f, ok := w.(logFile)
	if !ok {
		return earlierLog{}, nil
	}
	info, err := f.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return earlierLog{}, nil
	}
	if _, err := f.Seek(0, io.SeekEnd); err != nil {
		return earlierLog{}, err
	}
	// A log is usually open for writing only. If it cannot be read under its name,
	// a new header keeps the new rows from being taken for the old columns.
	reading, err := os.Open(f.Name())
	if err != nil {
		return earlierLog{}, nil
	}
	defer func() { _ = reading.Close() }() // it was only read
	if same, err := reading.Stat(); err != nil || !os.SameFile(info, same) {
		return earlierLog{}, nil
	}
	log, err := scanLog(reading, info.Size(), resumed)
	if err != nil || log.size == info.Size() {
		return log, err
	}
	if err := os.Truncate(f.Name(), log.size); err != nil {
		return log, err
	}
	_, err = f.Seek(0, io.SeekEnd)
	return log, err
}

// scanLog finds how much of a file to keep. Text that CSV did not write always stays.
func scanLog(file io.ReaderAt, size int64, resumed *Position) (log earlierLog, err error) {
	var last [1]byte
	if _, err := file.ReadAt(last[:], size-1); err != nil {
		return log, err
	}
	// The offsets must stay those of the file, so a byte order mark is skipped and not decoded.
	text := bufio.NewReaderSize(io.NewSectionReader(file, 0, size), 64<<10)
	var start int64
	if head, _ := text.Peek(len(byteOrderMark)); string(head) == byteOrderMark {
		skipped, _ := text.Discard(len(head))
		start = int64(skipped)
	}
	log.size = start
	rows := csv.NewReader(text)
	rows.FieldsPerRecord = -1
	for {
		row, err := rows.Read()
		switch {
		case errors.Is(err, io.EOF):
			return log, nil
		case err != nil && !errors.As(err, new(*csv.ParseError)):
			return log, err
		}
		end := start + rows.InputOffset()
		unfinished := end == size && (last[0] != '\n' || err != nil)
		// An editor may drop the last newline. A row that a crash has cut short is from after the checkpoint.
		whole := err == nil && len(row) == len(log.header) && resumed != nil
		switch {
		case unfinished && !whole && isStartOfRow(row):
			return log, nil
		case len(row) > len(fixedColumns) && slices.Equal(row[:len(fixedColumns)], fixedColumns):
			log.header = row
		case len(row) == len(log.header) && resumed != nil && comesAfter(row, *resumed):
			continue // it stays only if something after it does
		}
		log.lastRow, log.size, log.midLine = row, end, unfinished && last[0] != '\n'
	}
}

// isStartOfRow reports whether row could be what a crash has left of one of ours.
func isStartOfRow(row []string) bool {
	return len(row) > 0 && slices.ContainsFunc([]string{fixedColumns[0], stepRow, epochRow, validRow}, func(kind string) bool {
		return kind == row[0] || len(row) == 1 && strings.HasPrefix(kind, row[0])
	})
}

// comesAfter reports whether a run writes row after it has been at p. It is false
// at step 0, where the rows must be those of another run.
func comesAfter(row []string, p Position) bool {
	if len(row) < len(fixedColumns) || p.Step == 0 {
		return false
	}
	epoch, badEpoch := strconv.Atoi(row[1])
	step, badStep := strconv.Atoi(row[2])
	return badEpoch == nil && badStep == nil && (step > p.Step || row[0] == epochRow && epoch >= p.Epoch)
}
