package tensorboard

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/train"
)

// Writer appends to one event file. Each call writes straight to it, so a crash
// loses nothing, and what a call fails to write goes out with the next. It is safe
// for several goroutines.
type Writer struct {
	_   [0]func()
	dir string
	now func() time.Time

	mu        sync.Mutex
	file      io.WriteCloser // nil once closed
	unwritten bytes.Buffer

	step    int       // of the latest event, or -1 before the first
	resumed history   // as of the step that the run went on from
	since   time.Time // when the work on the next step began
}

// Open creates dir if need be, and starts a new event file in it. Give each run a
// folder of its own, and a resumed run the same one again. In a job, open it on
// rank 0 only.
func Open(dir string) (*Writer, error) {
	w := &Writer{now: time.Now, step: -1}
	if err := w.open(dir); err != nil {
		return nil, fmt.Errorf("tensorboard: %w", err)
	}
	return w, nil
}

func (w *Writer) open(dir string) (err error) {
	if dir == "" {
		return fmt.Errorf("%w: Open needs a folder, got an empty path", check.ErrConfig)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// Joining a name to "link/../run" would lead to another folder.
	if w.dir, err = filepath.EvalSymlinks(dir); err != nil {
		return err
	}
	earlier, err := eventFiles(w.dir)
	if err != nil {
		return err
	}
	if w.file, err = createFile(w.dir, earlier); err != nil {
		return err
	}
	w.addEvent(0, eventFileVersion, []byte(fileVersion))
	if len(earlier) == 0 {
		w.addStart(0)
	}
	if _, err := w.unwritten.WriteTo(w.file); err != nil {
		return errors.Join(err, w.file.Close())
	}
	return nil
}

// Observe is a [train.Observer] that writes the curves of the package's list.
//
// When a run goes on from an earlier step than the folder's files have reached,
// Observe tells TensorBoard to discard the points after it. So each curve shows
// each step once, after a crash or a rollback too.
func (w *Writer) Observe(e train.Event) error {
	return w.locked(func() error {
		if e.Kind == train.Damaged { // it comes before the run has found its position
			return nil
		}
		err := w.follow(&e)
		if e.Kind != train.BatchDone && e.Kind != train.Skipped {
			w.addPoints(e.Position.Step, w.pointsOf(&e))
		}
		return err
	})
}

// Scalar adds a point to a curve of your own. TensorBoard groups curves by the
// part of the name before a slash, and stores values as float32. A value at the
// step that a run goes on from, such as a finished run's last, replaces the old one.
func (w *Writer) Scalar(name string, step int, value float64) error {
	return w.locked(func() error {
		if name == "" || step < 0 {
			return fmt.Errorf("%w: Scalar needs a name and a step that is not negative, got %q and %d", check.ErrConfig, name, step)
		}
		var err error
		if w.resumed.values == nil { // Observe has not said where the run goes on from
			w.resumed, err = readHistory(w.dir, step)
		}
		w.addPoints(step, map[string]float64{name: value})
		return err
	})
}

// Close closes the file. After it, Observe and Scalar fail with [fs.ErrClosed],
// and Close does nothing.
func (w *Writer) Close() error {
	err := w.locked(func() error {
		_, err := w.unwritten.WriteTo(w.file)
		err = errors.Join(err, w.file.Close())
		w.file = nil
		w.unwritten.Reset()
		return err
	})
	if errors.Is(err, fs.ErrClosed) {
		return nil
	}
	return err
}

// locked runs f on an open Writer, and then writes the events that it has added.
func (w *Writer) locked(f func() error) (err error) {
	if w == nil || w.now == nil {
		return fmt.Errorf("tensorboard: %w", check.Uninitialized("Writer"))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	err = fs.ErrClosed
	if w.file != nil {
		err = f()
	}
	if w.unwritten.Len() > 0 {
		_, failure := w.unwritten.WriteTo(w.file)
		err = errors.Join(err, failure)
	}
	if err != nil {
		return fmt.Errorf("tensorboard: %w", err)
	}
	return nil
}

// follow notices that the run starts, or has gone back to an earlier step.
func (w *Writer) follow(e *train.Event) (err error) {
	from := e.Position.Step
	if e.Kind == train.StepDone {
		from = max(from-1, 0)
	}
	if w.step < 0 || from < w.step || e.Kind == train.Resumed {
		w.resumed, err = readHistory(w.dir, from)
		if w.resumed.later {
			w.addRestart(from + 1)
		}
		w.since = time.Time{}
	}
	w.step = e.Position.Step
	return err
}

// pointsOf returns the points for an event between two windows, and restarts the
// clock for the throughput.
func (w *Writer) pointsOf(e *train.Event) map[string]float64 {
	points := map[string]float64{}
	addMeans := func(group string, loss float64, metrics map[string]float64) {
		for name, value := range metrics {
			if name == "loss" {
				name = "metrics/loss"
			}
			points[group+name] = value
		}
		points[group+"loss"] = loss
	}
	began := w.since
	w.since = w.now()
	switch e.Kind {
	case train.StepDone:
		addMeans("train/", e.Loss, e.Metrics)
		points["optimizer/lr"], points["optimizer/grad_norm"] = e.LR, e.GradNorm
		if e.NoiseScale > 0 {
			points["optimizer/noise_scale"] = e.NoiseScale
		}
		for param, norm := range e.GradNorms {
			points["grad_norm/"+param] = norm
		}
		if seconds := w.since.Sub(began).Seconds(); !began.IsZero() && seconds > 0 {
			points["throughput/steps_per_second"], points["throughput/weight_per_second"] = 1/seconds, e.Weight/seconds
		}
	case train.EpochDone:
		addMeans("epoch/", e.Summary.Loss, e.Summary.Metrics)
	}
	if e.Validated || e.Kind == train.ValidDone {
		addMeans("valid/", e.Summary.ValidLoss, e.Summary.ValidMetrics)
	}
	return points
}

// addPoints adds the points of one step. A run may repeat those of the step that it
// went on from: a checkpoint from just before a validation makes it validate again.
// An equal point is then left out, and another value replaces the old one.
func (w *Writer) addPoints(step int, points map[string]float64) {
	h, values, replaces := &w.resumed, map[string][]byte{}, false
	for name, point := range points {
		tag := strings.ToValidUTF8(name, "\uFFFD") // TensorBoard stops reading a file at any other
		value := encodeScalar(tag, point)
		if step == h.step {
			old, exists := h.values[tag]
			if bytes.Equal(old, value) {
				continue
			}
			h.values[tag], replaces = value, replaces || exists
		}
		values[tag] = value
	}
	// A restart discards the step's points in every curve, so all are written again.
	if replaces && !h.later {
		w.addRestart(step)
		values = h.values
	}
	if len(values) > 0 {
		w.addEvent(step, eventSummary, encodeSummary(values))
		h.later = h.later || step > h.step
	}
}

// addRestart discards the points from step on. TensorBoard takes a run's first
// restart for its start and discards nothing, so that one is written twice.
func (w *Writer) addRestart(step int) {
	if !w.resumed.restarted {
		w.addStart(step)
	}
	w.addStart(step)
	w.resumed.restarted, w.resumed.later = true, false
}

func (w *Writer) addStart(step int) {
	w.addEvent(step, eventSessionLog, appendVarint(nil, sessionStatus, statusStart))
}

func (w *Writer) addEvent(step int, field protowire.Number, content []byte) {
	w.unwritten.Write(appendRecord(w.unwritten.AvailableBuffer(), encodeEvent(w.now(), step, field, content)))
}
