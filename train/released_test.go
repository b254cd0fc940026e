package train_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

// released copies a folder that the first release wrote.
func released(t *testing.T, name string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata/release1", name))))
	return dir
}

func TestAReleasedCheckpointResumesToTheBitsOfThatRelease(t *testing.T) {
	for _, processes := range []int{1, 2} {
		name := fmt.Sprint("processes", processes)
		j := withSkips(released(t, name), processes).mustFit(t)
		require.Len(t, j.summaries[0], 1)
		weights, summary, _ := strings.Cut(string(must(os.ReadFile("testdata/release1/"+name+".txt"))), "\n")
		if runtime.GOARCH == "amd64" || runtime.GOARCH == "386" { // elsewhere the test's own model is compiled with fused operations
			assert.Equal(t, weights, fmt.Sprintf("%x", j.rigs[0].w))
			assert.Equal(t, strings.TrimSpace(summary), text(j.summaries[0]...))
		}
		for i, want := range strings.Fields(strings.Trim(weights, "[]")) {
			assert.InDelta(t, must(strconv.ParseFloat(want, 64)), j.rigs[0].w[i], 1e-12)
		}
	}
}

func TestAReleasedCheckpointOfADivergedRunIsPassedOver(t *testing.T) {
	dir := released(t, "diverged")
	r := overflowing(dir, 0.5, 4)
	r.cfg.Checkpoints.Keep = 2
	r.mustFit(t)
	assert.Equal(t, []string{"Damaged 0/0/0", "Resumed 3/0/3"}, trace(r.events[:2]))
	assert.ErrorIs(t, r.events[0].Err, grad.ErrNonFinite)
	assert.ErrorContains(t, r.events[0].Err, `"w"`)
	assert.InEpsilon(t, -32e306, r.w[0], 1e-12)
	assertFiles(t, dir, 3, 5)
}

func TestAReleasedBestFileIsOnlyReplacedByABetterOne(t *testing.T) {
	dir := released(t, "best")
	// The rolled-back run prunes every file that knew of the loss 1.
	back := validating(saving(dir, 0), 5, 4, 3, 3.5)
	back.cfg.Checkpoints.Keep = 1
	require.NoError(t, checkpoint.Load(numbered(dir, 2), back.trainer()))
	back.mustFit(t)
	validating(saving(dir, 0), 0, 0, 0, 0, 2).mustFit(t)
	assert.Equal(t, -9.0, bestWeight(t, dir))

	validating(saving(dir, 0), 0, 0, 0, 0, 0, 0.5).mustFit(t)
	assert.Equal(t, -18.0, bestWeight(t, dir))
}

func TestAReleasedCheckpointResumesWithMoreParameters(t *testing.T) {
	r := fineTuning(released(t, "head"), 2, "head", "body.0")
	r.mustFit(t)
	assert.Equal(t, unfrozen, r.w)
	assert.Len(t, r.of(train.Resumed), 1)
}
