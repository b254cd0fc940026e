package train_test

import (
	"fmt"
	"math/rand/v2"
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

func copyOf(t *testing.T, source string) string {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(source)))
	return dir
}

// released copies a folder that the first release wrote.
func released(t *testing.T, name string) string {
	return copyOf(t, filepath.Join("testdata/release1", name))
}

// assertWeights compares texts of hexadecimal numbers in brackets.
func assertWeights(t *testing.T, want, got string) {
	t.Helper()
	if runtime.GOARCH == "amd64" || runtime.GOARCH == "386" { // elsewhere the test's own model is compiled with fused operations
		assert.Equal(t, want, got)
	}
	parse := func(text string) (values []float64) {
		for _, field := range strings.Fields(text) {
			values = append(values, must(strconv.ParseFloat(strings.Trim(field, "[]"), 64)))
		}
		return values
	}
	assert.InDeltaSlice(t, parse(want), parse(got), 1e-12)
}

func TestAFolderOfTheSecondReleaseResumesToTheBitsOfThatRelease(t *testing.T) {
	for _, processes := range []int{1, 2} {
		want := string(must(os.ReadFile(fmt.Sprintf("testdata/release2/processes%d.txt", processes))))
		for _, name := range []string{"stopped", "cut"} {
			j, randoms := withEverything(copyOf(t, fmt.Sprint("testdata/release2/", name, processes)), processes)
			j.mustFit(t)
			assert.Len(t, j.rigs[0].of(train.Resumed), 1)
			assertWeights(t, want, outcome(j.rigs[0]))
			for rank, random := range randoms {
				saved := rand.NewPCG(uint64(rank), 5)
				if name == "stopped" {
					saved.Seed(saved.Uint64(), 7)
				}
				assert.Equal(t, saved, random)
			}
		}
	}
}

func TestAReleasedCheckpointResumesToTheBitsOfThatRelease(t *testing.T) {
	for _, processes := range []int{1, 2} {
		name := fmt.Sprint("processes", processes)
		j := withSkips(released(t, name), processes).mustFit(t)
		require.Len(t, j.summaries[0], 1)
		weights, summary, _ := strings.Cut(string(must(os.ReadFile("testdata/release1/"+name+".txt"))), "\n")
		assertWeights(t, weights, fmt.Sprintf("%x", j.rigs[0].w))
		if runtime.GOARCH == "amd64" || runtime.GOARCH == "386" {
			assert.Equal(t, strings.TrimSpace(summary), text(j.summaries[0]...))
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
