package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
)

// testSizes keeps every row, but makes it quick.
var testSizes = sizes{
	large: workload.Uniform(workload.Large.Name, 2, 20_000), table: workload.TableSet(5000), layers: workload.LayerSet(2, 1024),
	shortRun: training{1, 0.8}, shrink: 8,
}

// The sides of OpenBLAS and Optax are tested if there is a Python for them.
func TestEverySideComputesWhatGradfoldDoes(t *testing.T) {
	o := options{python: os.Getenv(mainPython), openBLASPython: os.Getenv(openBLASPython), data: fashionData, rounds: 1}
	if o.python == "" && os.Getenv("GRADFOLD_REQUIRE_ALL") != "1" {
		t.Skip("needs " + mainPython)
	}
	l, err := newLab(o)
	require.NoError(t, err)
	defer func() { assert.NoError(t, l.close()) }()

	for _, r := range allRows(testSizes) {
		if r.threads > 1 && r.work != "product" || r.subject == workload.Small.Name || r.subject == "fashion" {
			continue
		}
		t.Run(r.id(), func(t *testing.T) {
			if r.work == "epoch" {
				checkEpoch(t, r, l)
			} else {
				checkSides(t, r, l)
			}
			if r.footprints != nil && runtime.GOOS == "linux" {
				checkFootprints(t, r, l)
			}
		})
	}
}

func checkSides(t *testing.T, r row, l *lab) {
	entrants, err := r.entrants(r, l)
	require.NoError(t, err)
	ours := entrants[0]

	// Each side is really compared: it disagrees while it is a call behind.
	_, err = ours.side.Turn(0)
	require.NoError(t, err)
	for _, e := range entrants[1:] {
		if r.work != "product" { // which is the same after any number of calls but 0
			_, err = e.side.Turn(0)
			require.NoError(t, err)
		}
	}
	_, err = ours.side.Turn(0)
	require.NoError(t, err)
	for _, e := range entrants[1:] {
		if e.outcome != nil {
			assert.ErrorContains(t, checkAgreement([]entrant{ours, e}, 0), "differ", e.name)
		}
		_, err = e.side.Turn(0)
		require.NoError(t, err)
	}
	assert.NoError(t, checkAgreement(entrants, max(1, r.checkCalls-2)))
}

func checkEpoch(t *testing.T, r row, l *lab) {
	if _, err := os.Stat(l.data); err != nil && os.Getenv("GRADFOLD_REQUIRE_ALL") != "1" {
		t.Skip("needs Fashion-MNIST")
	}
	res, err := measure(r, l)
	require.NoError(t, err)
	for _, side := range slices.Concat(res.ours, res.peers) {
		assert.Regexp(t, `^accuracy 0\.8`, side.note, side.name)
		assert.Len(t, side.series, 1)
	}
}

// Weights, gradients and two moments take 16 bytes, or 12 with narrow moments.
func checkFootprints(t *testing.T, r row, l *lab) {
	footprints, err := r.footprints(l)
	require.NoError(t, err)
	require.Len(t, footprints, 3)
	for i, want := range []float64{16, 12, 16} {
		f := footprints[i]
		assert.InEpsilon(t, want, float64(f.bytes)/float64(f.parameters), 0.5, f.name)
	}
}

func TestARunThatMissesTheAccuracyFails(t *testing.T) {
	for note, passes := range map[string]bool{"accuracy 0.8800": true, "accuracy 0.8799": false, "accuracy NaN": false, "stopped": false} {
		_, err := reaching(0.88, func() (string, error) { return note, nil })()
		assert.Equal(t, passes, err == nil, note)
	}
}

func TestRatiosAreAgainstTheFastestOfATeam(t *testing.T) {
	taking := func(name string, t team, nanoseconds ...float64) timing {
		series := make(rounds.Series, len(nanoseconds))
		for i, ns := range nanoseconds {
			series[i].Nanoseconds = ns
		}
		return timing{name: name, team: t, series: series}
	}
	text := markdown([]result{{
		row:    row{title: "add, mlp", threads: 1},
		memory: []footprint{{"lean", 3 << 20, 1 << 18}},
		ours:   []timing{taking("wide", gradfoldTeam, 1000, 2000, 1000), taking("narrow", gradfoldTeam, 2000, 2000, 2000)},
		peers: []timing{
			taking("slow", libraryTeam, 5000, 5000, 5000),
			taking("fast", libraryTeam, 900, 1600, 1000),
			taking("plain", plainTeam, 2e6, 2e6, 3e6),
		},
	}}, []string{"a CPU"})
	assert.Contains(t, text, "| add, mlp | 1 | fast | 0.900 (0.800–1.00) | 0.500 (0.450–0.800) |\n")
	assert.Contains(t, text, "| add, mlp | 1 | plain | 2000 (1000–3000) | 1000 (1000–1500) |\n")
	assert.Contains(t, text, "| add, mlp | 1 | 3 | slow | 5.00 µs (5.00–5.00) |\n")
	assert.Contains(t, text, "| add, mlp | 1 | 3 | plain | 2.00 ms (2.00–3.00) |\n")
	assert.Contains(t, text, "| lean | 3 | 12.00 |\n")
	assert.Equal(t, 1, strings.Count(text, "slow"))
}

func TestEachVariantMeetsAllThePeers(t *testing.T) {
	ours := []timing{{name: "wide"}, {name: "narrow"}, {name: "wide", variant: ", b"}, {name: "narrow", variant: ", b"}}
	peers := []timing{{name: "peer"}}
	assert.Equal(t, []result{
		{row: row{title: "a"}, ours: ours[:2], peers: peers},
		{row: row{title: "a, b"}, ours: ours[2:], peers: peers},
	}, result{row: row{title: "a"}, ours: ours, peers: peers}.variants())
}

func TestARunWritesTheTableAndTheChart(t *testing.T) {
	dir := t.TempDir()
	o := options{rows: "^add/mlp", rounds: 2, table: filepath.Join(dir, "t.md"), chart: filepath.Join(dir, "c.svg")}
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
		"matches none of epoch/":   {rounds: 1, rows: "conv"},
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
