package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
)

func TestEverySideComputesWhatGradfoldDoes(t *testing.T) {
	python := os.Getenv("GRADFOLD_PYTHON")
	if python == "" && os.Getenv("GRADFOLD_REQUIRE_ALL") != "1" {
		t.Skip("needs GRADFOLD_PYTHON")
	}
	py, err := startPyTorch(python)
	require.NoError(t, err)
	defer func() { assert.NoError(t, py.close()) }()

	rows, err := selectRows("mlp|sparse")
	require.NoError(t, err)
	for _, r := range rows {
		if r.work == "sparse" {
			r.set = workload.TableSet(5000)
		}
		entrants, err := r.entrants(r, func() (*pytorch, error) { return py, nil })
		require.NoError(t, err, r.id())
		require.NoError(t, checkAgreement(entrants, r.checkCalls), r.id())

		// Each side is really compared: it disagrees once gradfold is a call ahead.
		_, err = entrants[0].side.Turn(0)
		require.NoError(t, err)
		for _, e := range entrants[1:] {
			assert.ErrorContains(t, checkAgreement([]entrant{entrants[0], e}, 0), "differ", "%s: %s", r.id(), e.name)
		}
	}
}

func TestRatiosAreAgainstTheFastestOfATeam(t *testing.T) {
	taking := func(name string, t team, nanoseconds ...float64) timing {
		series := make(rounds.Series, len(nanoseconds))
		for i, ns := range nanoseconds {
			series[i].Nanoseconds = ns
		}
		return timing{name, t, series}
	}
	text := markdown([]result{{
		row:  row{work: "add", set: workload.MLP, threads: 1, targets: map[team]float64{libraryTeam: 0.95, plainTeam: 3}},
		ours: []timing{taking("wide", gradfoldTeam, 1000, 2000, 1000), taking("narrow", gradfoldTeam, 2000, 2000, 2000)},
		peers: []timing{
			taking("slow", libraryTeam, 5000, 5000, 5000),
			taking("fast", libraryTeam, 900, 1600, 1000),
			taking("plain", plainTeam, 2e6, 2e6, 3e6),
		},
	}}, []string{"a CPU"})
	assert.Contains(t, text, "| add, mlp | 1 | fast | 0.900 (0.800–1.00) | 0.500 (0.450–0.800) | 0.95, **missed** |\n")
	assert.Contains(t, text, "| add, mlp | 1 | plain | 2000 (1000–3000) | 1000 (1000–1500) | 3, met |\n")
	assert.Contains(t, text, "| add, mlp | 1 | slow | 5.00 µs (5.00–5.00) |\n")
	assert.Contains(t, text, "| add, mlp | 1 | plain | 2.00 ms (2.00–3.00) |\n")
	assert.Equal(t, 1, strings.Count(text, "slow"))
}

func TestARunWritesTheTableAndTheChart(t *testing.T) {
	dir := t.TempDir()
	o := options{rows: "add/mlp", rounds: 2, table: filepath.Join(dir, "t.md"), chart: filepath.Join(dir, "c.svg")}
	var out strings.Builder
	require.NoError(t, run(o, &out, io.Discard))

	table, err := os.ReadFile(o.table)
	require.NoError(t, err)
	assert.Equal(t, out.String(), string(table))
	assert.Contains(t, out.String(), "vek Add_Inplace")

	svg, err := os.ReadFile(o.chart)
	require.NoError(t, err)
	var root struct{ XMLName xml.Name }
	require.NoError(t, xml.Unmarshal(svg, &root))
	assert.Equal(t, "svg", root.XMLName.Local)
	assert.Contains(t, string(svg), "add, mlp")
}

func TestBadOptionsSayWhatIsWrong(t *testing.T) {
	for want, o := range map[string]options{
		"-rounds must be":          {rounds: 0},
		"-rows: error parsing":     {rounds: 1, rows: "("},
		"matches none of window/":  {rounds: 1, rows: "conv"},
		"set GRADFOLD_PYTHON":      {rounds: 1, rows: "step"},
		"starting GRADFOLD_PYTHON": {rounds: 1, rows: "step", python: filepath.Join(t.TempDir(), "python")},
	} {
		assert.ErrorContains(t, run(o, io.Discard, io.Discard), want)
	}
}

func TestOnlyTheMarkedPartOfAPageIsReplaced(t *testing.T) {
	path := filepath.Join(t.TempDir(), "page.md")
	for page, want := range map[string]string{
		"a\n<!-- peers -->\nold\n<!-- /peers -->\nz\n": "a\n<!-- peers -->\nnew\n<!-- /peers -->\nz\n",
		"a\n<!-- peers -->\nz\n":                       "a\n<!-- peers -->\nz\n",
	} {
		require.NoError(t, os.WriteFile(path, []byte(page), 0o644))
		assert.Equal(t, page == want, writeTables(path, "new\n") != nil)
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
	}
}
