package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestThePlotPlacesPointsAndKeepsBarsInThePanel(t *testing.T) {
	path := filepath.Join(t.TempDir(), "plot.svg")
	require.NoError(t, writePlot(path, "a < b", [][]cell{{{mean: 1}, {mean: 0.75, deviation: 0.5}, {mean: 0.5}, {mean: 0}}}))
	svg, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(svg), "a &lt; b")
	assert.Contains(t, string(svg), `points="18.0,0.0 54.0,30.0 90.0,60.0 126.0,120.0 "`)
	assert.Contains(t, string(svg), "M54.0 90.0m-3 0h6m-3 0V0.0")
}
