package main

import (
	"encoding/xml"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/cpuid/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
)

// testSizes keeps every row, but makes it quick.
var testSizes = sizes{
	large: workload.Uniform(workload.Large.Name, 2, 20_000), table: workload.TableSet(5000), layers: workload.LayerSet(2, 1024),
	shortRun: training{1, 0.8}, shrink: 8,
	encoder: modelShape{Vocabulary: 100, Layers: 2, Width: 16, Hidden: 32, Heads: 2},
	decoder: modelShape{Vocabulary: 100, Layers: 2, Width: 24, Hidden: 32, Heads: 3, KeyHeads: 1},
}

func TestMain(m *testing.M) {
	serveFootprint()
	cpuid.CPU.Enable(cpuid.AMXBF16) // so that the side under autocast is tested too; PyTorch emulates it
	m.Run()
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
		if r.threads > 1 && r.work != "product" && r.work != "memory" || r.subject == workload.Small.Name || r.subject == "fashion" {
			continue
		}
		t.Run(r.id(), func(t *testing.T) {
			switch r.work {
			case "epoch":
				checkEpoch(t, r, l)
			case "model", "memory", "operation": // They compare their sides as they build them.
				checkMeasures(t, r, l)
			default:
				checkSides(t, r, l)
			}
			if r.work == "layers" && runtime.GOOS == "linux" {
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

func checkMeasures(t *testing.T, r row, l *lab) {
	res, err := measure(r, l)
	require.NoError(t, err)
	t.Log("\n", res)
	if r.work != "memory" || runtime.GOOS == "linux" {
		assert.NotEmpty(t, res.figures())
	}
	for _, f := range res.memory {
		assert.Greater(t, f.bytes, 1<<20, f.name)
	}
	if r.subject == "lora" && r.work == "model" { // It has no dropout, so its steps agree too.
		for _, peer := range res.peers {
			if peer.team == pytorchTeam {
				assert.InDeltaSlice(t, lossesIn(t, res.ours[0].note), lossesIn(t, peer.note), 1e-5, peer.name)
			}
		}
	}
}

func lossesIn(t *testing.T, note string) []float64 {
	losses := make([]float64, 2)
	_, err := fmt.Sscanf(note, "loss from %g to %g", &losses[0], &losses[1])
	require.NoError(t, err)
	require.Less(t, losses[1], losses[0]-3e-5)
	return losses
}

func TestValuesThatDifferAreNoticed(t *testing.T) {
	assert.NoError(t, checkEnd([]float32{9, 1, -10}, []float32{1.005, -10}))
	for _, theirs := range [][]float32{{1.02, -10}, {float32(math.NaN()), -10}, {}, {0, 9, 1, -10}} {
		assert.Error(t, checkEnd([]float32{9, 1, -10}, theirs), theirs)
	}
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
		assert.InEpsilon(t, want, float64(f.bytes)/float64(testSizes.layers.Elements()), 0.5, f.name)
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
	res := result{
		row:    row{title: "add, mlp", threads: 1},
		memory: []footprint{{"lean", 3e8}},
		ours:   []timing{taking("wide", gradfoldTeam, 1000, 2000, 1000), taking("narrow", gradfoldTeam, 2000, 2000, 2000)},
		peers: []timing{
			taking("slow", libraryTeam, 5000, 5000, 5000),
			taking("fast", libraryTeam, 900, 1600, 1000),
			taking("plain", plainTeam, 2e6, 2e6, 3e6),
		},
	}
	assert.Equal(t, []figure{
		{"add, mlp", "the fastest Go library", 0, "0.900 (0.800–1.00)"},
		{"add, mlp", "plain Go loops", 0, "2000 (1000–3000)"},
		{"add, mlp", "lean", 0, "0.30 GB"},
	}, res.figures())
	assert.Regexp(t, `slow +5.00 µs \(5.00–5.00\) +× 5.00 \(2.50–5.00\) in 3 rounds`, res.String())
	assert.Regexp(t, `plain +2.00 ms \(2.00–3.00\)`, res.String())
}

func TestEachVariantMeetsAllThePeers(t *testing.T) {
	ours := []timing{{name: "wide"}, {name: "narrow"}, {name: "wide", variant: ", b"}, {name: "narrow", variant: ", b"}}
	peers := []timing{{name: "peer"}}
	assert.Equal(t, []result{
		{row: row{title: "a"}, ours: ours[:2], peers: peers},
		{row: row{title: "a, b"}, ours: ours[2:], peers: peers},
	}, result{row: row{title: "a"}, ours: ours, peers: peers}.variants())
}

const testPage = `before
<!-- peers -->
| work | against | 1 thread | 2 threads |
|---|---|--:|--:|
| add, mlp | the fastest Go library | 7.00 (6.00–8.00) | 5.00 (4.00–6.00) |
| step, mlp | PyTorch | 3.00 (2.00–4.00) | – |

- Hardware: a CPU
- Software: old 1, same 1
<!-- /peers -->
after
`

func writeTestPage(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "page.md")
	require.NoError(t, os.WriteFile(path, []byte(testPage), 0o644))
	return path
}

func TestARunPrintsTheTimesAndWritesTheTableAndTheChart(t *testing.T) {
	o := options{rows: "^add/mlp", rounds: 2, table: writeTestPage(t), chart: filepath.Join(t.TempDir(), "c.svg")}
	var out strings.Builder
	require.NoError(t, run(o, &out))
	assert.Contains(t, out.String(), "vek Add_Inplace")

	table, err := os.ReadFile(o.table)
	require.NoError(t, err)
	assert.Regexp(t, `\| add, mlp \| the fastest Go library \| [\d.]+ \([\d.–]+\) \| – \|`, string(table))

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
		"matches none of model/":   {rounds: 1, rows: "conv"},
		"-chart needs -table":      {rounds: 1, chart: "c.svg"},
		"go.mod has no tables":     {rounds: 1, table: "go.mod"},
		"set GRADFOLD_PYTHON":      {rounds: 1, rows: "^step/"},
		"starting GRADFOLD_PYTHON": {rounds: 1, rows: "^step/", python: filepath.Join(t.TempDir(), "python")},
	} {
		assert.ErrorContains(t, run(o, io.Discard), want)
	}
}

func TestAPageKeepsOtherFiguresOnlyFromTheSameHardware(t *testing.T) {
	updated := func(hardware string, partial bool) string {
		p, err := readPage(writeTestPage(t))
		require.NoError(t, err)
		figures := []figure{{"add, mlp", "the fastest Go library", 1, "new"}, {"add, large", "the fastest Go library", 0, "unwanted"}}
		p.update(figures, machine{hardware, []string{"new 2", "same 1"}}, partial)
		return p.String()
	}
	assert.Equal(t, strings.NewReplacer("5.00 (4.00–6.00)", "new", "old 1", "new 2, old 1").Replace(testPage), updated("a CPU", true))

	cleared := strings.NewReplacer("5.00 (4.00–6.00)", "new", "old 1", "new 2", "7.00 (6.00–8.00)", "–", "3.00 (2.00–4.00)", "–").Replace(testPage)
	assert.Equal(t, cleared, updated("a CPU", false))
	assert.Equal(t, strings.ReplaceAll(cleared, "a CPU", "another"), updated("another", true))
}

func TestTheDocsAskOnlyForRowsThatExist(t *testing.T) {
	p, err := readPage("../../docs/performance.md")
	require.NoError(t, err)
	asked := slices.DeleteFunc(p.lines, func(line pageLine) bool { return line.cells == nil })
	require.NotEmpty(t, asked)
	for _, line := range asked {
		assert.True(t, slices.ContainsFunc(allRows(fullSizes), func(r row) bool { return r.title == line.work }), line.work)
	}
}
