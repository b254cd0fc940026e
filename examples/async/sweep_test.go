package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARotationHasExactlyItsDelayAndRepeats(t *testing.T) {
	task := smallTask(t, 2)
	first, err := task.rotation(t.Context(), 1, compensations[0], 4)
	require.NoError(t, err)
	again, err := task.rotation(t.Context(), 1, compensations[0], 4)
	require.NoError(t, err)

	// The five workers all start from the first weights.
	assert.Equal(t, []int{1, 1, 1, 1, 16}, first.delays.Delays[:5])
	assert.Equal(t, 20, first.delays.Applied)
	assert.Equal(t, first, again)
}

func TestADivergedRunIsCountedAndScoresAsGuessing(t *testing.T) {
	task := smallTask(t, 1)
	task.rate = 1e30
	c, err := task.sweepCell(t.Context(), compensations[0], 0, 2)
	require.NoError(t, err)
	assert.Equal(t, "10.0 ± 0.0 (2 diverged)", c.String())
}

func TestTheSweepTabulatesAndDrawsEveryCompensation(t *testing.T) {
	if testing.Short() {
		t.Skip("trains 32 times")
	}
	path := filepath.Join(t.TempDir(), "sweep.svg")
	var out strings.Builder
	o := defaults()
	o.sweep, o.plot, o.epochs, o.seeds = true, path, 1, 1
	require.NoError(t, run(t.Context(), o, &out))
	svg, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, xml.Unmarshal(svg, new(struct{})))

	require.Len(t, compensations, 8)
	for _, c := range compensations {
		assert.Regexp(t, `\| `+c.String()+` +(\| +\d+\.\d ± 0\.0 ){4}\|\n`, out.String())
		assert.Contains(t, string(svg), ">"+c.String()+"<")
	}
}
