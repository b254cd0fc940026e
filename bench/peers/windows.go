package main

import (
	"slices"

	simd "github.com/tphakala/simd/f32"
	"github.com/viterin/vek/vek32"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/opt"
)

const (
	directName = "PyTorch, `_fused_adamw_` directly"
	plainName  = "plain Go loops"
	bfloat16   = ", bfloat16 moments"

	// denseCalls is enough for the bias correction and both betas to show.
	denseCalls = 3
)

// setRow returns a row of work on a set. Its title is the work, the set, and then more.
func setRow(work string, set workload.Set, title, more string, entrants func(row, *lab, workload.Set) ([]entrant, error)) row {
	return row{
		work: work, subject: set.Name, title: title + ", " + set.Name + more, threads: 1, checkCalls: denseCalls,
		entrants: func(r row, l *lab) ([]entrant, error) { return entrants(r, l, set) },
	}
}

func windowRows(s sizes) (rows []row) {
	for _, set := range []workload.Set{workload.Small, workload.MLP, s.large} {
		rows = append(rows, setRow("window", set, "window", "", windowEntrants).on(1, 2)...)
	}
	sparse := setRow("sparse", s.table, "sparse window", "", sparseEntrants)
	sparse.checkCalls = workload.TableWindows
	return slices.Concat(rows, []row{setRow("addall", s.large, "window by `AddAll`", "", addAllEntrants)}, sparse.on(1, 2))
}

func stepRows(s sizes) []row {
	return []row{
		setRow("step", workload.MLP, "step", "", stepEntrants),
		setRow("step-bfloat16", s.large, "step", bfloat16, narrowStepEntrants),
	}
}

func addRows(s sizes) (rows []row) {
	for _, set := range []workload.Set{workload.MLP, s.large} {
		r := setRow("add", set, "add", "", addEntrants)
		r.checkCalls = workload.MicroBatches
		rows = append(rows, r)
	}
	return rows
}

func denseInputs(r row, set workload.Set, batches ...[][]float32) inputs {
	return inputs{r.threads, adamSettings(workload.AdamW()), append(groupsOf("grads", set.Shapes, batches...), weightsOf(set))}
}

// adamWPair returns a side of python/torch_adam.py in its public and its direct form.
func adamWPair(c *child, class, more string) []entrant {
	return []entrant{
		c.entrant("PyTorch"+more, pytorchTeam, "torch_adam."+class),
		c.entrant(directName+more, directTeam, "torch_adam.Direct"+class),
	}
}

func adamWWith(moments opt.Precision) opt.AdamWConfig {
	cfg := workload.AdamW()
	cfg.Moments = moments
	return cfg
}

func windowEntrants(r row, l *lab, set workload.Set) ([]entrant, error) {
	batches := workload.Gradients[float32](set)
	in := denseInputs(r, set, batches[:]...)
	torch, err := l.torch(in)
	if err != nil {
		return nil, err
	}
	peers, err := l.withOptax(adamWPair(torch, "Window", ""), in, "Window")
	if err != nil {
		return nil, err
	}
	if r.threads == 1 {
		plain := workload.NewPlain(set, batches)
		peers = append(peers, entrant{name: plainName, team: plainTeam, side: rounds.Func(plain.Window), outcome: always(plain.Outcome)})
		if set.Name == workload.Large.Name {
			stream := workload.NewStream(set, batches)
			peers = append(peers, entrant{name: "streaming add of as many bytes", team: streamTeam, side: rounds.Func(stream.MoveWindow)})
		}
	}
	return withGradfold(r, peers, func() (*workload.Job[float32], error) { return workload.NewWindow(set, batches) })
}

// addAllEntrants gives every side all micro-batches at once. Only gradfold narrows its moments.
func addAllEntrants(r row, l *lab, set workload.Set) ([]entrant, error) {
	batches := workload.Gradients[float32](set)
	in := denseInputs(r, set, batches[:]...)
	torch, err := l.torch(in)
	if err != nil {
		return nil, err
	}
	peers := slices.Concat(adamWPair(torch, "Window", ", adds"), adamWPair(torch, "StackedWindow", ", one sum"))
	if peers, err = l.withOptax(peers, in, "WindowAtOnce"); err != nil {
		return nil, err
	}
	atOnce := func(moments opt.Precision) newJob {
		return func() (*workload.Job[float32], error) {
			return workload.NewWindowAtOnce(set, batches, adamWWith(moments))
		}
	}
	narrow, err := withGradfold(r, nil, atOnce(opt.BFloat16))
	if err != nil {
		return nil, err
	}
	for i := range narrow {
		narrow[i].variant = bfloat16
	}
	return withGradfold(r, append(narrow, peers...), atOnce(opt.FullPrecision))
}

func stepEntrants(r row, l *lab, set workload.Set) ([]entrant, error) {
	batches := workload.Gradients[float32](set)
	torch, err := l.torch(denseInputs(r, set, batches[0]))
	if err != nil {
		return nil, err
	}
	plain := workload.NewPlain(set, batches)
	peers := append(adamWPair(torch, "Step", ""),
		gorgoniaStep(set, batches[0]),
		entrant{name: plainName, team: plainTeam, side: rounds.Func(plain.Step), outcome: always(plain.Outcome)})
	return withGradfold(r, peers, adamWStep(set, batches[0], opt.FullPrecision))
}

func adamWStep(set workload.Set, gradient [][]float32, moments opt.Precision) newJob {
	return func() (*workload.Job[float32], error) { return workload.NewStep(set, gradient, adamWWith(moments)) }
}

func narrowStepEntrants(r row, _ *lab, set workload.Set) ([]entrant, error) {
	gradient := workload.Repeated[float32](set)[0]
	full, err := jobEntrant("gradfold, float32 moments", ownTeam, vectorSets()[0], r.threads, adamWStep(set, gradient, opt.FullPrecision))
	if err != nil {
		return nil, err
	}
	return withGradfold(r, []entrant{full}, adamWStep(set, gradient, opt.BFloat16))
}

func sparseEntrants(r row, l *lab, set workload.Set) ([]entrant, error) {
	table := workload.NewTable(set.Shapes[0][0])
	var indexes [][]int64
	for _, window := range table.Index {
		for _, index := range window {
			indexes = append(indexes, convert[int64](index))
		}
	}
	groups := []group{weightsOf(set), groupOf("index", slices.Repeat([][]int{{1, workload.BatchRows}}, len(indexes)), indexes...)}
	batches := slices.Collect(slices.Chunk(table.Values[:], 1))
	groups = append(groups, groupsOf("grads", [][]int{{workload.BatchRows, workload.TableWidth}}, batches...)...)
	torch, err := l.torch(inputs{r.threads, adamSettings(workload.Adam()), groups})
	if err != nil {
		return nil, err
	}
	peers := []entrant{
		torch.entrant("PyTorch SparseAdam, sparse adds", pytorchTeam, "torch_adam.SparseWindow"),
		torch.entrant("PyTorch SparseAdam, one cat", pytorchTeam, "torch_adam.JoinedSparseWindow"),
	}
	return withGradfold(r, peers, func() (*workload.Job[float32], error) { return workload.NewRowWindow(table, table.Rows) })
}

func convert[To element, From element | int](values []From) []To {
	converted := make([]To, len(values))
	for i, v := range values {
		converted[i] = To(v)
	}
	return converted
}

func addEntrants(r row, _ *lab, set workload.Set) ([]entrant, error) {
	batches := workload.Gradients[float32](set)
	adding := func(name string, t team, adder *workload.Adder) entrant {
		return entrant{name: name, team: t, side: rounds.Func(adder.Add), outcome: always(workload.Outcome{Sum: adder.Sum})}
	}
	library := func(name string, add func(dst, src []float32)) entrant {
		return adding(name, libraryTeam, workload.NewAdder(set, batches, add))
	}
	peers := []entrant{
		library("gonum Saxpy", func(dst, src []float32) { gonum.Implementation{}.Saxpy(len(dst), 1, src, 1, dst, 1) }),
		library("tphakala/simd Add", func(dst, src []float32) { simd.Add(dst, dst, src) }),
		library("tphakala/simd AddScaled", func(dst, src []float32) { simd.AddScaled(dst, 1, src) }),
		library("vek Add_Inplace", vek32.Add_Inplace),
		adding(plainName, plainTeam, workload.NewPlainAdder(set, batches)),
		adding("streaming add", streamTeam, workload.NewStream(set, batches)),
	}
	return withGradfold(r, peers, func() (*workload.Job[float32], error) { return workload.NewAdd(set, batches) })
}
