package state_test

import (
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/state"
)

// Average is a moving average of weights: state of a fixed size.
type Average struct {
	weights []float32
	updates int
}

func (a *Average) State(r *state.Registry) {
	state.Tensor(r, "average.weights", a.weights)
	state.Scalar(r, "average.updates", &a.updates)
}

// Queue has state whose size varies, and which a load must check.
type Queue struct {
	items    []float64
	capacity int
}

func (q *Queue) State(r *state.Registry) {
	items := state.Slice(r, "queue.items", q.items)
	if len(items) > q.capacity {
		r.Fail(fmt.Errorf("%d items do not fit in %d", len(items), q.capacity))
	}
	r.OnLoad(func() { q.items = items })
}

// scratchFile names a file in a new folder, which remove deletes.
func scratchFile() (path string, remove func()) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	return filepath.Join(dir, "run.safetensors"), func() { _ = os.RemoveAll(dir) }
}

func ExamplePart() {
	path, remove := scratchFile()
	defer remove()

	if err := checkpoint.Save(path, &Average{weights: []float32{0.5, 2}, updates: 40}); err != nil {
		log.Fatal(err)
	}
	resumed := &Average{weights: make([]float32, 2)}
	if err := checkpoint.Load(path, resumed); err != nil {
		log.Fatal(err)
	}
	fmt.Println(resumed.weights, resumed.updates)
	// Output: [0.5 2] 40
}

func ExampleSlice() {
	path, remove := scratchFile()
	defer remove()

	if err := checkpoint.Save(path, &Queue{items: []float64{1, 2, 3}, capacity: 4}); err != nil {
		log.Fatal(err)
	}
	for _, q := range []*Queue{{capacity: 8}, {capacity: 2}} {
		err := checkpoint.Load(path, q)
		fmt.Println(q.items, errors.Unwrap(err))
	}
	// Output:
	// [1 2 3] <nil>
	// [] checkpoint does not fit: 3 items do not fit in 2
}

func ExampleBinary() {
	path, remove := scratchFile()
	defer remove()

	rng := rand.NewPCG(1, 2)
	if err := checkpoint.Save(path, state.Binary("rng", rng)); err != nil {
		log.Fatal(err)
	}
	next := rng.Uint64()
	if err := checkpoint.Load(path, state.Binary("rng", rng)); err != nil {
		log.Fatal(err)
	}
	fmt.Println(rng.Uint64() == next)
	// Output: true
}

// Export shows what a storage format is given.
func ExamplePrefix() {
	fast, slow := &Average{weights: make([]float32, 3)}, &Average{weights: make([]float32, 3)}
	list := func(items []state.Item, _ map[string]string) error {
		for _, item := range items {
			fmt.Println(item.Name, item.Shape)
		}
		return nil
	}
	if err := state.Export(list, state.Prefix("fast", fast), state.Prefix("slow", slow)); err != nil {
		log.Fatal(err)
	}
	// Output:
	// fast.average.weights [3]
	// fast.average.updates []
	// slow.average.weights [3]
	// slow.average.updates []
}
