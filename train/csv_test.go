package train_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/train"
)

const twoSteps = `event,epoch,step,lr,grad_norm,skipped,loss,valid_loss,other
step,0,1,1,2,,2,,
step,0,2,0.5,8,,8,,
epoch,0,2,,,0,4,,
`

func logging(o train.Observer) *rig {
	r := scalar(2, slice(1, 3, 8))
	r.cfg.Schedule, r.on = halving, o
	return r
}

func TestCSVHasARowPerStepAndPerEpoch(t *testing.T) {
	var log strings.Builder
	logging(train.CSV(&log)).mustFit(t)
	assert.Equal(t, twoSteps, log.String())
}

func TestCSVOfAResumedRunContinuesItsFile(t *testing.T) {
	for _, flags := range []int{os.O_APPEND | os.O_WRONLY, os.O_WRONLY, os.O_RDWR} {
		dir := t.TempDir()
		path := filepath.Join(dir, "log.csv")
		for _, stopAt := range []int{1, 0} {
			f := must(os.OpenFile(path, os.O_CREATE|flags, 0o600))
			r := logging(train.CSV(f))
			r.cfg.Checkpoints.Dir = dir
			r.cfg.Observers = append(r.cfg.Observers, at(train.StepDone, stopAt, returning(train.ErrStop)))
			r.mustFit(t)
			require.NoError(t, f.Close())
		}
		assert.Equal(t, twoSteps, string(must(os.ReadFile(path))), "flags %#x", flags)
	}
}

func TestCSVContinuesALogThatASpreadsheetHasSaved(t *testing.T) {
	for _, on := range []train.Observer{stopAt(train.StepDone, 1), at(train.ValidDone, 2, returning(errBoom))} {
		for _, end := range []string{"", "\r\n", "\r\n\r\n"} {
			dir := t.TempDir()
			resaved := "\ufeff" + strings.ReplaceAll(strings.TrimSpace(loggedRun(t, dir, on)), "\n", "\r\n") + end
			require.NoError(t, os.WriteFile(filepath.Join(dir, "log.csv"), []byte(resaved), 0o600))
			assert.Equal(t, "\ufeff"+changingMetrics, strings.ReplaceAll(loggedRun(t, dir, nil), "\r", ""), "it ends in %q", end)
		}
	}
}

// choking takes only half of a write when fail says so.
type choking struct {
	strings.Builder
	fail func() error
}

func (c *choking) Write(p []byte) (int, error) {
	err := c.fail()
	if err != nil {
		p = p[:len(p)/2]
	}
	c.Builder.Write(p)
	return len(p), err
}

func TestCSVMakesUpAFailedWrite(t *testing.T) {
	log := &choking{fail: once(2, returning(errBoom))}
	r := logging(train.CSV(log))
	_, err := r.fit()
	assert.ErrorIs(t, err, errBoom)
	r.mustFit(t)
	assert.Equal(t, twoSteps, log.String())
}

func TestCSVKeepsMetricNamesAsText(t *testing.T) {
	var log bytes.Buffer
	observe := train.CSV(&log)
	metrics := map[string]float64{`=SUM(A1,"x")`: 1, "1/2": -2}
	require.NoError(t, observe(train.Event{Kind: train.StepDone, Metrics: metrics}))
	require.NoError(t, observe(train.Event{Kind: train.EpochDone, Validated: true, Summary: train.Summary{
		Metrics: metrics, ValidMetrics: map[string]float64{"1/2": 3, "@late": 4, "+\nlater": 5},
	}}))
	var cells [][]string
	for _, row := range must(csv.NewReader(&log).ReadAll()) {
		cells = append(cells, row[7:])
	}
	assert.Equal(t, [][]string{
		{"valid_loss", "train/1/2", `train/=SUM(A1,"x")`, "valid/1/2", `valid/=SUM(A1,"x")`, "other"},
		{"", "-2", "1", "", "", ""},
		{"0", "-2", "1", "3", "", "valid/+\nlater=5 valid/@late=4"},
	}, cells)
}

// loggedRun reports the metric "kl" in its first step, "acc" in its second and
// both in its third, and appends to a log in dir.
func loggedRun(t *testing.T, dir string, on train.Observer) string {
	path := filepath.Join(dir, "log.csv")
	f := must(os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
	r := scalar(1, slice(0, 1, 2))
	step := func(_ context.Context, b batch) (output, error) {
		return output{Weight: 1, Metrics: []map[string]float64{{"kl": 1}, {"acc": 2}, {"kl": 3, "acc": 4}}[int(b.g)]}, nil
	}
	r.cfg.Devices[0], r.cfg.Valid, r.cfg.ValidEvery, r.on = model{step, step}, slice(0), 2, on
	r.cfg.Checkpoints, r.cfg.Observers = train.Checkpoints{Dir: dir, Every: 2}, append(r.cfg.Observers, train.CSV(f))
	if err := second(r.fit()); !errors.Is(err, errBoom) {
		require.NoError(t, err)
	}
	require.NoError(t, f.Close())
	return string(must(os.ReadFile(path)))
}

const changingMetrics = `event,epoch,step,lr,grad_norm,skipped,loss,valid_loss,train/kl,valid/kl,other
step,0,1,1,0,,0,,1,,
step,0,2,1,0,,0,,,,train/acc=2
valid,0,2,,,,,0,,1,
step,0,3,1,0,,0,,3,,train/acc=4
valid,0,3,,,,,0,,1,
epoch,0,3,,,0,0,,2,,train/acc=3
`

func TestCSVEndsAsTheFileOfAnUnbrokenRun(t *testing.T) {
	assert.Equal(t, changingMetrics, loggedRun(t, t.TempDir(), nil))
	crash := func(kind train.EventKind, n int) train.Observer { return at(kind, n, returning(errBoom)) }
	for name, on := range map[string]train.Observer{
		"a stop":                     stopAt(train.StepDone, 1),
		"a stop before a validation": stopAt(train.StepDone, 2),
		"a stop after one":           stopAt(train.ValidDone, 1),
		"a crash after one":          crash(train.ValidDone, 1),
		"a crash at the end":         crash(train.ValidDone, 2),
	} {
		for _, torn := range []string{"", "st", `step,0,9,"a`} {
			dir := t.TempDir()
			require.NoError(t, os.WriteFile(filepath.Join(dir, "log.csv"), []byte(loggedRun(t, dir, on)+torn), 0o600))
			assert.Equal(t, changingMetrics, loggedRun(t, dir, nil), "%s, then %q", name, torn)
		}
	}
}

func TestCSVLeavesOtherTextAndOtherRunsInItsFile(t *testing.T) {
	header, rows, _ := strings.Cut(changingMetrics, "\n")
	for before, want := range map[string]string{
		"# notes":       "# notes\n" + changingMetrics,
		changingMetrics: changingMetrics + rows,
		header[:20]:     changingMetrics,
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, "log.csv"), []byte(before), 0o600))
		assert.Equal(t, want, loggedRun(t, dir, nil))
	}
}
