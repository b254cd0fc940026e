package opt_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

// Averaged steps along the mean of all gradients so far.
type Averaged struct {
	params *grad.Params[float64]
	sums   map[string][]float64
	steps  int
}

func NewAveraged(ps *grad.Params[float64]) *Averaged {
	ps.Seal()
	o := &Averaged{params: ps, sums: map[string][]float64{}}
	for p := range ps.All() {
		o.sums[p.Name()] = make([]float64, len(p.Data()))
	}
	return o
}

func (o *Averaged) Params() *grad.Params[float64] { return o.params }

func (o *Averaged) Check(g *grad.Gradients[float64], lr float64) error {
	if !(lr >= 0) || math.IsInf(lr, 1) {
		return fmt.Errorf("%w: the learning rate is %v", grad.ErrConfig, lr)
	}
	_, err := g.For(o.params)
	return err
}

func (o *Averaged) Step(g *grad.Gradients[float64], lr float64) error {
	if err := o.Check(g, lr); err != nil {
		return err
	}
	o.steps++
	entries, _ := g.For(o.params) // Check has tried it
	for e := range entries {
		weights, sums := e.Param.Data(), o.sums[e.Param.Name()]
		for offset, values := range e.Runs() { // dense and sparse alike
			for i, x := range values {
				sums[offset+i] += x * g.Scale()
				weights[offset+i] -= lr * sums[offset+i] / float64(o.steps)
			}
		}
	}
	return nil
}

func (o *Averaged) State(r *state.Registry) {
	state.Scalar(r, "averaged.steps", &o.steps)
	for name, sums := range o.sums {
		state.Tensor(r, "state."+name+".sum", sums)
	}
}

// An optimizer of your own can be wrapped and checkpointed like any other.
func ExampleOptimizer() {
	build := func() (*grad.Params[float64], *opt.Sparse[float64]) {
		var ps grad.Params[float64]
		_, err := ps.Add("w", make([]float64, 2))
		check(err)
		sparse, err := opt.NewSparse(NewAveraged(&ps), opt.SparseConfig{BlockSize: 1, Threshold: 1})
		check(err)
		return &ps, sparse
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	path := filepath.Join(dir, "run.safetensors")

	ps, optimizer := build()
	check(optimizer.Submit(map[string][]float64{"w": {4, 1}}, 1))
	check(checkpoint.Save(path, ps, optimizer))

	ps, optimizer = build()
	check(checkpoint.Load(path, ps, optimizer))
	check(optimizer.Submit(map[string][]float64{"w": {2, 1}}, 1))
	w, _ := ps.Lookup("w")
	fmt.Println(w.Data())
	// Output: [-7 -1]
}
