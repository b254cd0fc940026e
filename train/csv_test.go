package train_test

import (
	"bytes"
	"encoding/csv"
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
	dir := t.TempDir()
	path := filepath.Join(dir, "log.csv")
	for _, stopAt := range []int{1, 0} {
		f := must(os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600))
		r := logging(train.CSV(f))
		r.cfg.Checkpoints.Dir = dir
		r.cfg.Observers = append(r.cfg.Observers, at(train.StepDone, stopAt, returning(train.ErrStop)))
		r.mustFit(t)
		require.NoError(t, f.Close())
	}
	assert.Equal(t, twoSteps, string(must(os.ReadFile(path))))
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
