package folder

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/state"
)

func prepared(t *testing.T, dir string, keep int) *Folder {
	f := New(dir, keep)
	require.NoError(t, f.Open())
	return f
}

func TestPruningKeepsTheNewestFilesAndNothingElseIsLeft(t *testing.T) {
	dir := t.TempDir()
	f := prepared(t, dir, 2)
	for range 4 {
		_, err := f.Save()
		require.NoError(t, err)
		require.NoError(t, f.Prune())
	}
	f.Close()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, entries, 2)
	assert.Equal(t, "checkpoint-00000003.safetensors", entries[0].Name())
}

func TestTheBestFilesScoresOutliveTheRun(t *testing.T) {
	dir, scores := t.TempDir(), Scores{"": 0.1, "acc": math.Inf(-1)}
	var compared []Scores
	for range 2 {
		f := prepared(t, dir, 0)
		_, err := f.OfferBest(Candidate{
			Scores:    scores,
			Beats:     func(than Scores) bool { compared = append(compared, than); return false },
			WithParts: func(save func(...state.Part) error) error { return save() },
		})
		require.NoError(t, err)
		_, err = f.Save()
		require.NoError(t, err)
		f.Close()
	}
	assert.Equal(t, []Scores{scores}, compared)
}

// A listing allocates for each entry, so the allocations show whether a save makes one.
func TestASaveCostsNoMoreInAFolderOfManyFiles(t *testing.T) {
	allocations := func(files, keep int) float64 {
		dir := t.TempDir()
		for n := range files {
			require.NoError(t, os.WriteFile(New(dir, 0).path(int64(n)), nil, 0o600))
		}
		f := prepared(t, dir, keep)
		defer f.Close()
		return testing.AllocsPerRun(4, func() {
			_, err := f.Save()
			require.NoError(t, errors.Join(err, f.Prune()))
		})
	}
	for _, keep := range []int{0, 1000} {
		assert.Less(t, allocations(400, keep), allocations(0, keep)+100)
	}
}

func TestAKilledRunLeavesNoLock(t *testing.T) {
	const variable = "GRADFOLD_TEST_LOCK"
	if dir := os.Getenv(variable); dir != "" {
		defer prepared(t, dir, 0).Close()
		fmt.Println("locked")
		_, _ = io.ReadAll(os.Stdin) // until it is killed
		return
	}
	if testing.Short() || runtime.GOOS == "js" {
		t.Skip("starts a process")
	}
	dir := filepath.Join(t.TempDir(), "run")
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+dir)
	_, err := child.StdinPipe()
	require.NoError(t, err)
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)

	assert.ErrorIs(t, New(dir, 0).Open(), ErrBusy)
	info, err := os.Stat(filepath.Join(dir, lockName))
	require.NoError(t, err)
	assert.True(t, info.Mode().IsRegular(), "only the lock on a regular file reaches a file server")
	require.NoError(t, child.Process.Kill())
	require.Error(t, child.Wait())
	prepared(t, dir, 0).Close()
}

func FuzzScoresAreRefusedOrSurviveARoundTrip(f *testing.F) {
	f.Add(`{"":"NaN","acc":"0.5"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if scores := ParseScores(text); scores != nil {
			again := ParseScores(scores.Text())
			assert.Equal(t, fmt.Sprint(scores), fmt.Sprint(again))
		}
	})
}
