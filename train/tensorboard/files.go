package tensorboard

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const namePrefix = "events.out.tfevents."

// eventFiles returns the names in the order in which TensorBoard reads them.
func eventFiles(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), namePrefix) && entry.Type().IsRegular() {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// createFile makes an event file that sorts after the earlier ones, even if they
// are from the same second or the clock has been put back.
func createFile(dir string, earlier []string) (*os.File, error) {
	seconds := time.Now().Unix()
	for _, name := range earlier {
		var theirs int64
		if _, err := fmt.Sscanf(name, namePrefix+"%d", &theirs); err == nil {
			seconds = max(seconds, theirs+1)
		}
	}
	for ; ; seconds++ {
		path := filepath.Join(dir, fmt.Sprintf("%s%010d.gradfold", namePrefix, seconds))
		if file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); !errors.Is(err, fs.ErrExist) {
			return file, err
		}
	}
}

// history is what the event files show around the step that a run goes on from.
type history struct {
	step      int
	values    map[string][]byte // the points at step, by tag
	later     bool              // there are points after it
	restarted bool              // there is a restart
}

func readHistory(dir string, step int) (history, error) {
	h := history{step: step, values: map[string][]byte{}}
	names, err := eventFiles(dir)
	for _, name := range names {
		file, err := os.Open(filepath.Join(dir, name))
		if err != nil {
			return h, err
		}
		err = readRecords(bufio.NewReader(file), func(data []byte) { h.add(decodeEvent(data)) })
		if err := errors.Join(err, file.Close()); err != nil {
			return h, err
		}
	}
	return h, err
}

func (h *history) add(e storedEvent) {
	switch step := int64(h.step); {
	case e.restart:
		h.restarted = true
		h.later = h.later && e.step > step+1
		if e.step <= step {
			clear(h.values)
		}
	case e.step == step:
		for tag, value := range e.values {
			h.values[tag] = bytes.Clone(value)
		}
	case e.step > step && len(e.values) > 0:
		h.later = true
	}
}
