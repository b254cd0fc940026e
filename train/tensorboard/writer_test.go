package tensorboard

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

var errCrash = errors.New("crash")

// counter has the gradient −1, so at rate 1 its weight counts the steps. It reports
// that weight as its loss, and twice that as a metric.
type counter struct{ w grad.Param[float64, grad.Dyn] }

func (c counter) TrainStep(context.Context, int) (train.Output[float64], error) {
	w := c.w.Data()[0]
	return train.Output[float64]{Grads: []grad.Grad[float64]{c.w.Dense([]float64{-1})}, Weight: 8, Loss: w, Metrics: map[string]float64{"loss": 2 * w}}, nil
}

func (c counter) ValidStep(ctx context.Context, batch int) (train.Output[float64], error) {
	return c.TrainStep(ctx, batch)
}

// fit runs to step 6 in dir, with a checkpoint and a validation every two steps.
// It crashes after the event of that kind at that step.
func fit(t *testing.T, dir string, kind train.EventKind, step int) {
	board, err := Open(filepath.Join(dir, "board"))
	require.NoError(t, err)
	clock := time.Unix(1e9, 0)
	board.now = func() time.Time { return clock }
	own := func(e train.Event) error {
		if e.Kind == train.BatchDone || e.Kind == train.ValidDone {
			clock = clock.Add(time.Second / 2)
		}
		if e.Kind != train.ValidDone {
			return nil
		}
		return board.Scalar("own\xff", e.Position.Step, 0.25)
	}
	crash := func(e train.Event) error {
		if e.Kind == kind && e.Position.Step == step {
			return errCrash
		}
		return nil
	}
	var params grad.Params[float64]
	w, err := params.Add("w", []float64{0})
	require.NoError(t, err)
	sgd, err := opt.NewSGD(&params, opt.SGDConfig{})
	require.NoError(t, err)
	trainer, err := train.New(train.Config[float64, int]{
		Devices: []train.Model[float64, int]{counter{w}}, Optimizer: sgd, Schedule: opt.Constant(1),
		Train: train.Slice(make([]int, 9)), Valid: train.Slice([]int{0}), ValidEvery: 2, MaxSteps: 6, ParamNorms: true,
		Checkpoints: train.Checkpoints{Dir: dir, Every: 2}, Observers: []train.Observer{own, board.Observe, crash},
	})
	require.NoError(t, err)
	_, err = trainer.Fit(t.Context())
	if step >= 0 {
		require.ErrorIs(t, err, errCrash)
	} else {
		require.NoError(t, err)
	}
	require.NoError(t, board.Close())
}

// troubled is a run that crashes before any checkpoint, after one, and right after
// a validation, and that loses its newest checkpoint and half a record.
func troubled(t *testing.T) (board string) {
	dir := t.TempDir()
	board = filepath.Join(dir, "board")
	fit(t, dir, train.StepDone, 1)
	fit(t, dir, train.StepDone, 3)
	fit(t, dir, train.ValidDone, 4)
	fit(t, dir, train.StepDone, 5)
	require.NoError(t, os.Truncate(filepath.Join(dir, "checkpoint-00000002.safetensors"), 9))
	names, err := eventFiles(board)
	require.NoError(t, err)
	torn, err := os.OpenFile(filepath.Join(board, names[len(names)-1]), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(t, err)
	_, err = torn.Write(appendRecord(nil, make([]byte, 40))[:30])
	require.NoError(t, errors.Join(err, torn.Close()))
	fit(t, dir, train.StepDone, -1)
	return board
}

type curve = [][2]float64

func everyStep(values ...float64) (c curve) {
	for step := range 6 {
		c = append(c, [2]float64{float64(step + 1), values[step%len(values)]})
	}
	return c
}

var wantCurves = map[string]curve{
	"train/loss":                   everyStep(0, 1, 2, 3, 4, 5),
	"train/metrics/loss":           everyStep(0, 2, 4, 6, 8, 10),
	"optimizer/lr":                 everyStep(1),
	"optimizer/grad_norm":          everyStep(1),
	"grad_norm/w":                  everyStep(1),
	"throughput/steps_per_second":  everyStep(2),
	"throughput/weight_per_second": everyStep(16),
	"valid/loss":                   {{2, 2}, {4, 4}, {6, 6}},
	"valid/metrics/loss":           {{2, 4}, {4, 8}, {6, 12}},
	"epoch/loss":                   {{6, 2.5}},
	"epoch/metrics/loss":           {{6, 5}},
	"own\uFFFD":                    {{2, 0.25}, {4, 0.25}, {6, 0.25}},
}

func TestTensorBoardReadsEachStepOnceAfterCrashes(t *testing.T) {
	if testing.Short() {
		t.Skip("starts Python")
	}
	python := os.Getenv("GRADFOLD_PYTHON")
	if python == "" || exec.Command(python, "-c", "import tensorboard").Run() != nil {
		require.NotEqual(t, "1", os.Getenv("GRADFOLD_REQUIRE_ALL"), "GRADFOLD_PYTHON must have tensorboard")
		t.Skip("set GRADFOLD_PYTHON to a Python that has tensorboard")
	}
	var messages bytes.Buffer
	read := exec.Command(python, "testdata/read.py", troubled(t), continuedFromAnotherProgram(t), scoredAgain(t))
	read.Stderr = &messages
	output, err := read.Output()
	require.NoError(t, err, messages.String())
	var got []map[string]curve
	require.NoError(t, json.Unmarshal(output, &got))
	assert.Equal(t, []map[string]curve{
		wantCurves,
		{"x": {{1, 1}, {2, 20}, {3, 30}}},
		{"test": {{6, 3}}, "other": {{5, 7}, {6, 8}}},
	}, got)
}

// continuedFromAnotherProgram has the steps 1 to 3 in a file without a restart, as
// PyTorch writes it, and then a run that goes on from step 1.
func continuedFromAnotherProgram(t *testing.T) (board string) {
	board = t.TempDir()
	data := appendRecord(nil, encodeEvent(time.Now(), 0, eventFileVersion, []byte(fileVersion)))
	for step := 1; step <= 3; step++ {
		summary := encodeSummary(map[string][]byte{"x": encodeScalar("x", float64(step))})
		data = appendRecord(data, encodeEvent(time.Now(), step, eventSummary, summary))
	}
	require.NoError(t, os.WriteFile(filepath.Join(board, namePrefix+"1000000000.host"), data, 0o600))
	w, err := Open(board)
	require.NoError(t, err)
	require.NoError(t, errors.Join(w.Observe(resumedAt(1)), w.Scalar("x", 2, 20), w.Scalar("x", 3, 30), w.Close()))
	return board
}

func resumedAt(step int) train.Event {
	return train.Event{Kind: train.Resumed, Position: train.Position{Step: step}}
}

// scoredAgain is a finished run that logs a new score at its last step each time
// it is started: once through a Trainer's events, and once without.
func scoredAgain(t *testing.T) (board string) {
	board = t.TempDir()
	for _, log := range []func(*Writer) error{
		func(w *Writer) error {
			return errors.Join(w.Scalar("other", 5, 7), w.Scalar("other", 6, 8), w.Scalar("test", 6, 1))
		},
		func(w *Writer) error { return errors.Join(w.Observe(resumedAt(6)), w.Scalar("test", 6, 2)) },
		func(w *Writer) error { return w.Scalar("test", 6, 3) },
	} {
		w, err := Open(board)
		require.NoError(t, err)
		require.NoError(t, errors.Join(log(w), w.Close()))
	}
	return board
}

// stepsIn reads event data as TensorBoard does, and adds each tag's steps to all.
func stepsIn(t *testing.T, data []byte, all map[string][]int64) {
	require.NoError(t, readRecords(bytes.NewReader(data), func(record []byte) {
		at, restart, values := decodeEvent(record)
		for tag, steps := range all {
			all[tag] = slices.DeleteFunc(steps, func(step int64) bool { return restart && step >= at })
		}
		for tag := range values {
			all[tag] = append(all[tag], at)
		}
	}))
}

func TestTheFilesHoldEachStepOnceAfterCrashes(t *testing.T) {
	board, got, want := troubled(t), map[string][]int64{}, map[string][]int64{}
	names, err := eventFiles(board)
	require.NoError(t, err)
	for _, name := range names {
		data, err := os.ReadFile(filepath.Join(board, name))
		require.NoError(t, err)
		stepsIn(t, data, got)
	}
	for tag, points := range wantCurves {
		for _, point := range points {
			want[tag] = append(want[tag], int64(point[0]))
		}
	}
	assert.Equal(t, want, got)
}

// fullDisk takes only half of its first write.
type fullDisk struct {
	bytes.Buffer
	io.Closer
}

func (d *fullDisk) Write(p []byte) (int, error) {
	if d.Len() > 0 {
		return d.Buffer.Write(p)
	}
	n, _ := d.Buffer.Write(p[:len(p)/2])
	return n, errCrash
}

func TestAFailedWriteIsMadeUpByTheNext(t *testing.T) {
	w, err := Open(t.TempDir())
	require.NoError(t, err)
	disk, got := &fullDisk{Closer: w.file}, map[string][]int64{}
	w.file = disk
	assert.ErrorIs(t, w.Scalar("x", 1, 1), errCrash)
	require.NoError(t, errors.Join(w.Scalar("x", 2, math.NaN()), w.Close()))
	stepsIn(t, disk.Bytes(), got)
	assert.Equal(t, map[string][]int64{"x": {1, 2}}, got)
}

func TestTheNoiseScaleHasAPointOnceThereIsAnEstimate(t *testing.T) {
	w := Writer{now: time.Now}
	assert.NotContains(t, w.pointsOf(&train.Event{Kind: train.StepDone}), "optimizer/noise_scale")
	assert.Equal(t, 7.0, w.pointsOf(&train.Event{Kind: train.StepDone, NoiseScale: 7})["optimizer/noise_scale"])
}

func TestMisuseIsAnError(t *testing.T) {
	for _, w := range []*Writer{nil, {}} {
		for _, err := range []error{w.Observe(train.Event{}), w.Scalar("x", 0, 0), w.Close()} {
			assert.ErrorIs(t, err, grad.ErrConfig)
		}
	}
	_, err := Open("")
	assert.ErrorIs(t, err, grad.ErrConfig)
	_, err = Open("doc.go")
	assert.ErrorContains(t, err, "doc.go")

	w, err := Open(t.TempDir())
	require.NoError(t, err)
	assert.ErrorIs(t, w.Scalar("", 0, 0), grad.ErrConfig)
	assert.ErrorIs(t, w.Scalar("x", -1, 0), grad.ErrConfig)
	require.NoError(t, errors.Join(w.Close(), w.Close()))
	assert.ErrorIs(t, w.Scalar("x", 0, 0), fs.ErrClosed)
}

func FuzzAnyEventDataIsReadWithinItsBounds(f *testing.F) {
	f.Add(encodeEvent(time.Unix(1, 0), 3, eventSummary, encodeSummary(map[string][]byte{"x": encodeScalar("x", 1)})))
	f.Fuzz(func(t *testing.T, data []byte) {
		var records [][]byte
		require.NoError(t, readRecords(bytes.NewReader(append(appendRecord(nil, data), data...)), func(record []byte) {
			records = append(records, bytes.Clone(record))
			_, _, values := decodeEvent(record)
			for tag := range values {
				assert.True(t, bytes.Contains(record, []byte(tag)))
			}
		}))
		assert.True(t, bytes.Equal(data, records[0]))
	})
}
