package main

import (
	"fmt"
	"slices"
	"strings"

	simd "github.com/tphakala/simd/f32"
	"github.com/viterin/vek/vek32"
	"gonum.org/v1/gonum/blas/gonum"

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
	libraryTeam
	gorgoniaTeam
	plainTeam
	streamTeam
)

// entrant is one way of doing a row's work.
type entrant struct {
	name    string
	team    team
	side    rounds.Side
	outcome func() (workload.Outcome, error) // nil if its work is not the row's
}

// row is one piece of work at one number of threads.
type row struct {
	work    string
	set     workload.Set
	threads int
	targets map[team]float64 // the least that a team's time over gradfold's should be

	checkCalls int // made before the outcomes are compared

	// entrants returns gradfold first, widest kernels first. It calls child
	// only if it needs PyTorch.
	entrants func(r row, child func() (*pytorch, error)) ([]entrant, error)
}

func (r row) id() string { return fmt.Sprintf("%s/%s/%d", r.work, r.set.Name, r.threads) }

// denseCalls is enough for the bias correction and both betas to show.
const denseCalls = 3

func allRows() []row {
	var rows []row
	for _, c := range []struct {
		set     workload.Set
		targets map[team]float64
	}{
		{workload.Small, map[team]float64{pytorchTeam: 30}},
		{workload.MLP, map[team]float64{pytorchTeam: 2.5, plainTeam: 6}},
		{workload.Large, map[team]float64{pytorchTeam: 1.1, plainTeam: 3, streamTeam: 0.9}},
	} {
		for _, threads := range []int{1, 2} {
			rows = append(rows, row{"window", c.set, threads, c.targets, denseCalls, windowEntrants})
		}
	}
	rows = append(rows, row{"step", workload.MLP, 1, map[team]float64{pytorchTeam: 2.5, plainTeam: 14}, denseCalls, stepEntrants})
	for _, threads := range []int{1, 2} {
		rows = append(rows, row{"sparse", workload.TableSet(workload.TableRows), threads, map[team]float64{pytorchTeam: 12}, workload.TableWindows, sparseEntrants})
	}
	for _, set := range []workload.Set{workload.MLP, workload.Large} {
		rows = append(rows, row{"add", set, 1, map[team]float64{libraryTeam: 0.95}, workload.MicroBatches, addEntrants})
	}
	return rows
}

func windowEntrants(r row, child func() (*pytorch, error)) ([]entrant, error) {
	batches := workload.Gradients[float32](r.set)
	py, err := child()
	if err != nil {
		return nil, err
	}
	if err := py.loadDense(r.set, batches, r.threads, 1.0/workload.MicroBatches); err != nil {
		return nil, err
	}
	peers := []entrant{
		py.entrant("PyTorch", pytorchTeam, "Window", r.set),
		py.entrant(directName, directTeam, "DirectWindow", r.set),
	}
	if r.threads == 1 {
		plain := workload.NewPlain(r.set, batches)
		peers = append(peers, entrant{plainName, plainTeam, rounds.Func(plain.Window), always(plain.Outcome)})
		if r.targets[streamTeam] != 0 {
			stream := workload.NewStream(r.set, batches)
			peers = append(peers, entrant{"streaming add of as many bytes", streamTeam, rounds.Func(stream.MoveWindow), nil})
		}
	}
	return withGradfold(r, peers, func() (*workload.Job[float32], error) { return workload.NewWindow(r.set, batches) })
}

func stepEntrants(r row, child func() (*pytorch, error)) ([]entrant, error) {
	batches := workload.Gradients[float32](r.set)
	py, err := child()
	if err != nil {
		return nil, err
	}
	if err := py.loadDense(r.set, batches, r.threads, 1); err != nil {
		return nil, err
	}
	plain := workload.NewPlain(r.set, batches)
	peers := []entrant{
		py.entrant("PyTorch", pytorchTeam, "Step", r.set),
		py.entrant(directName, directTeam, "DirectStep", r.set),
		gorgoniaStep(r.set, batches[0]),
		{plainName, plainTeam, rounds.Func(plain.Step), always(plain.Outcome)},
	}
	return withGradfold(r, peers, func() (*workload.Job[float32], error) {
		return workload.NewStep(r.set, batches[0], workload.AdamW())
	})
}

func sparseEntrants(r row, child func() (*pytorch, error)) ([]entrant, error) {
	table := workload.NewTable(r.set.Shapes[0][0])
	py, err := child()
	if err != nil {
		return nil, err
	}
	if err := py.loadTable(table, r.threads); err != nil {
		return nil, err
	}
	peers := []entrant{
		py.entrant("PyTorch SparseAdam, sparse adds", pytorchTeam, "SparseWindow", r.set),
		py.entrant("PyTorch SparseAdam, one cat", pytorchTeam, "JoinedSparseWindow", r.set),
	}
	return withGradfold(r, peers, func() (*workload.Job[float32], error) { return workload.NewRowWindow(table, table.Rows) })
}

func addEntrants(r row, _ func() (*pytorch, error)) ([]entrant, error) {
	batches := workload.Gradients[float32](r.set)
	adding := func(name string, t team, adder *workload.Adder) entrant {
		return entrant{name, t, rounds.Func(adder.Add), always(workload.Outcome{Sum: adder.Sum})}
	}
	library := func(name string, add func(dst, src []float32)) entrant {
		return adding(name, libraryTeam, workload.NewAdder(r.set, batches, add))
	}
	peers := []entrant{
		library("gonum Saxpy", func(dst, src []float32) { gonum.Implementation{}.Saxpy(len(dst), 1, src, 1, dst, 1) }),
		library("tphakala/simd Add", func(dst, src []float32) { simd.Add(dst, dst, src) }),
		library("tphakala/simd AddScaled", func(dst, src []float32) { simd.AddScaled(dst, 1, src) }),
		library("vek Add_Inplace", vek32.Add_Inplace),
		adding(plainName, plainTeam, workload.NewPlainAdder(r.set, batches)),
		adding("streaming add", streamTeam, workload.NewStream(r.set, batches)),
	}
	return withGradfold(r, peers, func() (*workload.Job[float32], error) { return workload.NewAdd(r.set, batches) })
}

const (
	directName = "PyTorch, `_fused_adamw_` directly"
	plainName  = "plain Go loops"
)

// withGradfold puts before the peers one job for each of the vector kernels.
func withGradfold(r row, peers []entrant, newJob func() (*workload.Job[float32], error)) ([]entrant, error) {
	var ours []entrant
	for _, isa := range slices.Backward(kernels.Supported()) {
		if isa == kernels.Go && len(ours) > 0 {
			continue
		}
		job, err := newJob()
		if err != nil {
			return nil, err
		}
		name := "gradfold " + strings.NewReplacer("avx512", "AVX-512", "avx2", "AVX2", "neon", "NEON", "go", "pure Go").Replace(isa.String())
		outcome := func() (workload.Outcome, error) { return workload.OutcomeOf(job) }
		ours = append(ours, entrant{name, gradfoldTeam, job.On(isa, r.threads), outcome})
	}
	return append(ours, peers...), nil
}

// always is the outcome of a side that computes in place.
func always(o workload.Outcome) func() (workload.Outcome, error) {
	return func() (workload.Outcome, error) { return o, nil }
}
