package main

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/internal/kernels"
	"github.com/gradfold/gradfold/internal/mem"
	"github.com/gradfold/gradfold/opt"
)

const pureGoName = "gradfold, `-tags purego`"

func productRows(s sizes) (rows []row) {
	// The first layer of the Fashion-MNIST network: its forward pass, and its weight gradient.
	for _, p := range []workload.Product{{M: 32, K: 784, N: 256}, {M: 784, K: 32, N: 256}} {
		withA, withB := p, p
		withA.TransposeA, withB.TransposeB = true, true
		rows = append(rows, productRow[float32](p, true), productRow[float32](withA, false), productRow[float32](withB, false))
	}
	for _, p := range []workload.Product{{M: 256, K: 768, N: 768}, {M: 1536, K: 1536, N: 1536}} {
		p.M, p.K, p.N = p.M/s.shrink, p.K/s.shrink, p.N/s.shrink
		rows = slices.Concat(rows, productRow[float32](p, false).on(1, 2), productRow[float64](p, false).on(1, 2))
	}
	return rows
}

// productRow compares matrix.Mul with OpenBLAS, and if withGo is set, with gonum and our Go kernel.
func productRow[A float32 | float64](p workload.Product, withGo bool) row {
	form := map[bool]string{true: "-ta"}[p.TransposeA] + map[bool]string{true: "-tb"}[p.TransposeB]
	r := row{work: "product", subject: fmt.Sprintf("%dx%dx%d%s-%T", p.M, p.K, p.N, form, A(0)), threads: 1, checkCalls: 1}
	r.title = "product " + p.String() + map[int]string{8: ", float64"}[kernels.Size[A]()]
	r.entrants = func(r row, l *lab) (entrants []entrant, err error) {
		a, b := workload.Factor[A](p.M*p.K, 1), workload.Factor[A](p.K*p.N, 2)
		add := func(name string, t team, isa kernels.ISA, multiply func(c []A) func() error) {
			c := mem.Aligned[A](p.M * p.N)
			side := onCores(isa, r.threads, multiply(c))
			entrants = append(entrants, entrant{name: name, team: t, side: side, outcome: func() (workload.Outcome, error) {
				return workload.Outcome{Sum: [][]float32{convert[float32](c)}}, nil
			}})
		}
		ours := func(c []A) func() error { return workload.Mul(p, c, a, b) }
		for _, isa := range vectorSets() {
			add(gradfoldName(isa), gradfoldTeam, isa, ours)
		}
		if withGo {
			add(pureGoName, ownTeam, kernels.Go, ours)
			add("gonum Sgemm", libraryTeam, kernels.Go, func(c []A) func() error {
				return gonumProduct(p, any(c).([]float32), convert[float32](a), convert[float32](b))
			})
		}
		if l.openBLASPython == "" {
			return entrants, nil
		}
		stored := func(rows, cols int, transposed bool) [][]int {
			if transposed {
				return [][]int{{cols, rows}}
			}
			return [][]int{{rows, cols}}
		}
		groups := []group{groupOf("a", stored(p.M, p.K, p.TransposeA), a), groupOf("b", stored(p.K, p.N, p.TransposeB), b)}
		c, err := l.loaded(inputs{r.threads, settings{Product: p}, groups}, openBLASPython, "torch")
		if err != nil {
			return nil, err
		}
		return append(entrants, c.entrant("OpenBLAS", openBLASTeam, "openblas.Product")), nil
	}
	return r
}

// gonumProduct is for a product with no transposes.
func gonumProduct(p workload.Product, c, a, b []float32) func() error {
	return func() error {
		gonum.Implementation{}.Sgemm(blas.NoTrans, blas.NoTrans, p.M, p.N, p.K, 1, a, p.K, b, p.N, 0, c, p.N)
		return nil
	}
}

func layerRows(s sizes) []row {
	r := setRow("layers", s.layers, "", "", layerEntrants)
	r.title = fmt.Sprintf("window with weight gradients, %d layers of %d²", len(s.layers.Shapes), s.layers.Shapes[0][0])
	r.checkCalls, r.footprints = 2, func(l *lab) ([]footprint, error) { return layerFootprints(l, s.layers) }

	// This one takes seconds for each call.
	pure := setRow("layers-purego", s.layers, "", "", pureLayerEntrants)
	pure.title, pure.checkCalls, pure.rounds = r.title, 1, 2
	return []row{r, pure}
}

func layerInputs(layers *workload.Layers) inputs {
	shapes := slices.Repeat([][]int{{workload.LayerSamples, layers.Set.Shapes[0][0]}}, len(layers.Set.Shapes))
	groups := slices.Concat(groupsOf("x", shapes, layers.X[:]...), groupsOf("dy", shapes, layers.DY[:]...), []group{weightsOf(layers.Set)})
	return inputs{1, adamSettings(workload.AdamW()), groups}
}

func layerWindow(layers *workload.Layers, moments opt.Precision) newJob {
	return func() (*workload.Job[float32], error) { return layers.NewWindow(adamWWith(moments)) }
}

func layerEntrants(r row, l *lab, set workload.Set) (peers []entrant, err error) {
	layers := workload.NewLayers(set)
	torches, err := l.torches(layerInputs(layers))
	if err != nil {
		return nil, err
	}
	for _, c := range torches {
		peers = append(peers,
			c.entrant(l.torchName(c)+", `addmm_`", pytorchTeam, "torch_adam.LayersWindow"),
			c.entrant(l.torchName(c)+", `addmm_`, `_fused_adamw_` directly", directTeam, "torch_adam.DirectLayersWindow"))
	}
	return withGradfold(r, peers, layerWindow(layers, opt.FullPrecision))
}

func pureLayerEntrants(r row, _ *lab, set workload.Set) ([]entrant, error) {
	window := layerWindow(workload.NewLayers(set), opt.FullPrecision)
	pure, err := jobEntrant(pureGoName, ownTeam, kernels.Go, r.threads, window)
	if err != nil {
		return nil, err
	}
	return withGradfold(r, []entrant{pure}, window)
}
