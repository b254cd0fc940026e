package main

import (
	"fmt"
	"runtime"
	"slices"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/internal/kernels"
)

// team is a group of entrants. A ratio against a team is against its fastest.
// Its name is how a page asks for that ratio.
type team string

const (
	gradfoldTeam    team = "gradfold"
	pytorchTeam     team = "PyTorch"
	directTeam      team = "PyTorch's private `_fused_adamw_`"
	autocastTeam    team = "PyTorch under bfloat16 autocast"
	optaxTeam       team = "Optax"
	openBLASTeam    team = "OpenBLAS"
	libraryTeam     team = "the fastest Go library"
	gorgoniaTeam    team = "Gorgonia"
	goMLXTeam       team = "GoMLX in pure Go"
	handwrittenTeam team = "layers written by hand"
	plainTeam       team = "plain Go loops"
	streamTeam      team = "a streaming add"
	ownTeam         team = "gradfold with other settings"
)

// entrant is one way of doing a row's work.
type entrant struct {
	name    string
	team    team
	side    rounds.Side
	outcome func() (workload.Outcome, error) // nil if its work is not the row's
	note    func() (string, error)           // asked after the last round; may be nil

	// variant follows the row's title, if gradfold meets the same peers in more than one way.
	variant string
}

// row is one piece of work at one number of threads.
type row struct {
	work, subject string // for -rows
	title         string // for a reader
	threads       int

	checkCalls int // made before the outcomes are compared
	rounds     int // if the work allows only this many

	// entrants returns gradfold first, widest kernels first. It is nil if the row is not timed.
	entrants func(r row, l *lab) ([]entrant, error)

	// footprints, if set, measures the memory that the work takes.
	footprints func(l *lab) ([]footprint, error)
}

func (r row) id() string { return fmt.Sprintf("%s/%s/%d", r.work, r.subject, r.threads) }

// on returns the row at each number of threads.
func (r row) on(threads ...int) (rows []row) {
	for _, r.threads = range threads {
		rows = append(rows, r)
	}
	return rows
}

// sizes is the work that a full run does, or a smaller one for tests.
type sizes struct {
	large, table, layers workload.Set
	fullRun, shortRun    training
	encoder, decoder     modelShape
	shrink               int // divides each side of a product
}

var fullSizes = sizes{
	large: workload.Large, table: workload.TableSet(workload.TableRows), layers: workload.LayerSet(8, 2048),
	fullRun: training{5, 0.88}, shortRun: training{3, 0.86}, encoder: miniLM, decoder: smolLM2, shrink: 1,
}

func allRows(s sizes) []row {
	return slices.Concat(modelRows(s), modelMemoryRows(s), epochRows(s), gptRows(s), operationRows(s),
		layerRows(s), productRows(s), windowRows(s), stepRows(s), ruleRows(s), addRows(s))
}

// vectorSets returns the instruction sets to time, widest first. Go is one only if there is no other.
func vectorSets() []kernels.ISA {
	sets := kernels.Supported()
	slices.Reverse(sets)
	return sets[:max(1, len(sets)-1)]
}

func gradfoldName(isa kernels.ISA) string {
	return "gradfold " + map[kernels.ISA]string{kernels.AVX512: "AVX-512", kernels.AVX2: "AVX2", kernels.NEON: "NEON", kernels.Go: "pure Go"}[isa]
}

type newJob func() (*workload.Job[float32], error)

func jobEntrant(name string, t team, isa kernels.ISA, threads int, build newJob) (entrant, error) {
	job, err := build()
	if err != nil {
		return entrant{}, err
	}
	outcome := func() (workload.Outcome, error) { return workload.OutcomeOf(job) }
	return entrant{name: name, team: t, side: job.On(isa, threads), outcome: outcome}, nil
}

// withGradfold puts before the peers one job for each of the vector kernels.
func withGradfold(r row, peers []entrant, build newJob) ([]entrant, error) {
	var ours []entrant
	for _, isa := range vectorSets() {
		e, err := jobEntrant(gradfoldName(isa), gradfoldTeam, isa, r.threads, build)
		if err != nil {
			return nil, err
		}
		ours = append(ours, e)
	}
	return append(ours, peers...), nil
}

// onCores returns a side that calls f with those kernels, and with as many cores as threads.
func onCores(isa kernels.ISA, threads int, f func() error) rounds.Work {
	return rounds.Work{Call: f, Enter: func() func() {
		before, restore := runtime.GOMAXPROCS(threads), kernels.Use(isa)
		return func() { restore(); runtime.GOMAXPROCS(before) }
	}}
}

// always is the outcome of a side that computes in place.
func always(o workload.Outcome) func() (workload.Outcome, error) {
	return func() (workload.Outcome, error) { return o, nil }
}
