package train

import (
	"bufio"
	"encoding/csv"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
)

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
