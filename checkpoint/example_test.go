package checkpoint_test

import (
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// One program runs twice. It stops two micro-batches into a window of three,
// and the second run completes that window.
func Example() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "run.safetensors")

	program := func(gradients ...float32) error {
		var params grad.Params[float32]
		w := must(params.Add("w", []float32{0}))
		acc := must(grad.NewAccumulator(&params, grad.Config{Steps: 3}))
		sgd := must(opt.NewSGD(&params, opt.SGDConfig{Momentum: 0.9}))

		err := checkpoint.Load(path, &params, acc, sgd)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err // only a missing file is a reason to start afresh
		}

		for _, g := range gradients {
			if err := acc.Add(1, w.Dense([]float32{g})); err != nil {
				return err
			}
			if acc.Ready() {
				if err := sgd.Step(must(acc.Take()), 1); err != nil {
					return err
				}
			}
		}
		fmt.Println("w:", w.Data(), "pending:", acc.Pending())

		return checkpoint.Save(path, &params, acc, sgd)
	}
	if err := errors.Join(program(1, 2), program(6)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// w: [0] pending: 2
	// w: [-3] pending: 0
}

// The file was written by Python, in several element types.
func ExampleLoad_weightsFromPython() {
	var params grad.Params[float32]
	w := must(params.Add("bf16", make([]float32, 6), 2, 3))
	if err := checkpoint.Load("testdata/foreign.safetensors", &params); err != nil {
		log.Fatal(err)
	}
	fmt.Println(w.Data()[:3])
	// Output: [1 -2.5 255]
}

func ExampleShapes() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "run.safetensors")

	var grown grad.Params[float32]
	must(grown.Add("table", []float32{1, 2, 3, 4, 5, 6}, 3, 2))
	if err := checkpoint.Save(path, &grown); err != nil {
		log.Fatal(err)
	}

	shape := []int{1, 2} // of a run that starts afresh
	shapes, err := checkpoint.Shapes(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		log.Fatal(err)
	}
	if stored, ok := shapes["table"]; ok {
		shape = stored
	}
	table := make([]float32, shape[0]*shape[1])

	var params grad.Params[float32]
	must(params.Add("table", table, shape...))
	if err := checkpoint.Load(path, &params); err != nil {
		log.Fatal(err)
	}
	fmt.Println(shape, table)
	// Output: [3 2] [1 2 3 4 5 6]
}
