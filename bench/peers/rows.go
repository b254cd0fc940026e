package main

import (
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/internal/kernels"
)

// team is a group of entrants. A ratio against a team is against its fastest.
type team int

const (
	gradfoldTeam team = iota
	pytorchTeam
	directTeam
	optaxTeam
	openBLASTeam
	libraryTeam
	gorgoniaTeam
	plainTeam
	streamTeam
	ownTeam // gradfold doing the work in another way, or doing other work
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

	// entrants returns gradfold first, widest kernels first.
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
	shrink               int // divides each side of a product
}

var fullSizes = sizes{
	large: workload.Large, table: workload.TableSet(workload.TableRows), layers: workload.LayerSet(8, 2048),
	fullRun: training{5, 0.88}, shortRun: training{2, 0.85}, shrink: 1,
}

func allRows(s sizes) []row {
	return slices.Concat(epochRows(s), gptRows(s), layerRows(s), productRows(s), windowRows(s), stepRows(s), ruleRows(s), addRows(s))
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

// always is the outcome of a side that computes in place.
func always(o workload.Outcome) func() (workload.Outcome, error) {
	return func() (workload.Outcome, error) { return o, nil }
}
