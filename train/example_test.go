package train_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/signal"
	"path/filepath"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

type point struct{ x, y float64 }

// line is a replica of the model y = w[0]·x + w[1].
type line struct {
	w grad.Param[float64, grad.Dyn] // shared by all replicas
	g [2]float64                    // this replica's own
}

func (m *line) TrainStep(_ context.Context, batch []point) (train.Output[float64], error) {
	w, n, loss := m.w.Data(), float64(len(batch)), 0.0
	m.g = [2]float64{}
	for _, p := range batch {
		residual := w[0]*p.x + w[1] - p.y
		loss += residual * residual / n
		m.g[0] += 2 * residual * p.x / n
		m.g[1] += 2 * residual / n
	}
	return train.Output[float64]{Grads: []grad.Grad[float64]{m.w.Dense(m.g[:])}, Weight: n, Loss: loss}, nil
}

func (m *line) ValidStep(ctx context.Context, batch []point) (train.Output[float64], error) {
	return m.TrainStep(ctx, batch)
}

// points samples y = 3x + 1.
func points(n int) []point {
	ps := make([]point, n)
	for i := range ps {
		x := 2*float64(i)/float64(n) - 1
		ps[i] = point{x, 3*x + 1}
	}
	return ps
}

func Example() {
	var params grad.Params[float64]
	w, err := params.Add("w", make([]float64, 2))
	if err != nil {
		log.Fatal(err)
	}
	sgd, err := opt.NewSGD(&params, opt.SGDConfig{Momentum: 0.5})
	if err != nil {
		log.Fatal(err)
	}
	trainer, err := train.New(train.Config[float64, []point]{
		Devices:      []train.Model[float64, []point]{&line{w: w}, &line{w: w}},
		Optimizer:    sgd,
		Schedule:     opt.Cosine(0.3, 0.01, 40),
		Accumulation: grad.Config{Steps: 4, MaxNorm: 10},
		Train:        train.Shuffled(points(250), 8, 1),
		Valid:        train.Slice([][]point{points(20)}),
		Epochs:       5,
		Observers:    []train.Observer{train.Progress(os.Stderr)},
	})
	if err != nil {
		log.Fatal(err)
	}
	summaries, err := trainer.Fit(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d epochs of %d steps: y = %.2fx + %.2f\n", len(summaries), summaries[0].Steps, w.Data()[0], w.Data()[1])
	// Output: 5 epochs of 8 steps: y = 3.00x + 1.00
}

// lineConfig is two epochs of two steps each.
func lineConfig() train.Config[float64, []point] {
	var params grad.Params[float64]
	w := must(params.Add("w", make([]float64, 2)))
	return train.Config[float64, []point]{
		Devices:      []train.Model[float64, []point]{&line{w: w}},
		Optimizer:    must(opt.NewSGD(&params, opt.SGDConfig{})),
		Schedule:     opt.Constant(0.25),
		Accumulation: grad.Config{Steps: 2},
		Train:        train.Shuffled(points(32), 8, 1),
		Epochs:       2,
	}
}

// The same program, started again, goes on from where it was stopped.
func ExampleCheckpoints() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()

	program := func(observer train.Observer) error {
		cfg := lineConfig()
		cfg.Observers = []train.Observer{observer}

		cfg.Checkpoints = train.Checkpoints{Dir: dir, Every: 1000, Keep: 3}
		trainer, err := train.New(cfg)
		if err != nil {
			return err
		}
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		defer stop()
		if _, err = trainer.Fit(ctx); errors.Is(err, context.Canceled) {
			fmt.Println("saved; run the same command to go on")
			return nil
		}
		return err
	}

	observer := func(e train.Event) error {
		if e.Kind == train.Saved || e.Kind == train.Resumed {
			fmt.Printf("%v %s: epoch %d, batch %d\n", e.Kind, filepath.Base(e.Path), e.Position.Epoch, e.Position.Batch)
		}
		if e.Kind == train.BatchDone && e.Position.Epoch == 0 && e.Position.Batch == 3 {
			return train.ErrStop // as good as Ctrl-C
		}
		return nil
	}
	for range 2 {
		if err := program(observer); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// Saved checkpoint-00000001.safetensors: epoch 0, batch 3
	// Resumed checkpoint-00000001.safetensors: epoch 0, batch 3
	// Saved checkpoint-00000002.safetensors: epoch 1, batch 0
	// Saved checkpoint-00000003.safetensors: epoch 2, batch 0
}

// A table grows as new items appear, and is given its stored size again before
// a checkpoint is loaded.
func ExampleConfig_growingTable() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()

	const width = 4
	for _, epochs := range []int{2, 3} { // two starts of the program
		var params grad.Params[float32]
		items := must(params.Add("items", nil, 0, width))
		model := train.Func(func(_ context.Context, item int) (train.Output[float32], error) {
			g := items.Rows([]int{item}, []float32{1, 1, 1, 1})
			return train.Output[float32]{Grads: []grad.Grad[float32]{g}, Weight: 1}, nil
		})
		cfg := train.Config[float32, int]{
			Devices:   []train.Model[float32, int]{model},
			Optimizer: must(opt.NewAdagrad(&params, opt.DefaultAdagrad())),
			Schedule:  opt.Constant(0.1),
			Train:     train.Slice([]int{3, 7, 5}),
			Epochs:    epochs,
		}

		growTo := func(rows int) error {
			data := items.Data()
			for i := len(data); i < rows*width; i++ {
				data = append(data, float32(i%7)/10) // from the index, so that a resumed run is the same
			}
			return params.Rebind("items", data)
		}
		cfg.Prepare = func(item int) func() error {
			if item < len(items.Data())/width {
				return nil
			}
			return func() error { return growTo(item + 1) }
		}
		cfg.Checkpoints = train.Checkpoints{
			Dir:    dir,
			Resize: func(shapes map[string][]int) error { return growTo(shapes["items"][0]) },
		}

		summaries := must(must(train.New(cfg)).Fit(context.Background()))
		fmt.Println("epochs run:", len(summaries), "shape:", items.Shape())
	}
	// Output:
	// epochs run: 2 shape: [8 4]
	// epochs run: 1 shape: [8 4]
}

func ExampleTrainer_RunEpoch() {
	trainer := must(train.New(lineConfig()))
	for {
		summary, err := trainer.RunEpoch(context.Background())
		if errors.Is(err, train.ErrDone) {
			break
		}
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println("epoch", summary.Epoch, "took", summary.Steps, "steps")
	}
	// Output:
	// epoch 0 took 2 steps
	// epoch 1 took 2 steps
}

func ExampleObserver() {
	goodEnough := func(e train.Event) error {
		if e.Kind == train.StepDone && e.Loss < 0.01 {
			return train.ErrStop
		}
		return nil
	}
	cfg := lineConfig()
	cfg.Epochs, cfg.Observers = 1000, []train.Observer{goodEnough}
	summaries, err := must(train.New(cfg)).Fit(context.Background())
	fmt.Println(len(summaries) < 20, err)
	// Output: true <nil>
}

func ExampleCSV() {
	var params grad.Params[float64]
	w := must(params.Add("w", []float64{4}))
	square := train.Func(func(context.Context, struct{}) (train.Output[float64], error) {
		x := w.Data()[0]
		return train.Output[float64]{
			Grads:  []grad.Grad[float64]{w.Dense([]float64{2 * x})},
			Weight: 1, Loss: x * x, Metrics: map[string]float64{"x": x},
		}, nil
	})
	trainer := must(train.New(train.Config[float64, struct{}]{
		Devices:   []train.Model[float64, struct{}]{square},
		Optimizer: must(opt.NewSGD(&params, opt.SGDConfig{})),
		Schedule:  opt.Constant(0.25),
		Train:     train.Slice(make([]struct{}, 2)),
		Epochs:    1,
		Observers: []train.Observer{train.CSV(os.Stdout)},
	}))
	must(trainer.Fit(context.Background()))
	// Output:
	// event,epoch,step,lr,grad_norm,skipped,loss,valid_loss,train/x,valid/x,other
	// step,0,1,0.25,8,,16,,4,,
	// step,0,2,0.25,4,,4,,2,,
	// epoch,0,2,,,0,10,,3,,
}

func ExampleShard() {
	all := train.Slice([]string{"a", "b", "c", "d", "e"})
	for batch, err := range train.Shard(all, 1, 2).Batches(context.Background(), 0, 0) {
		fmt.Println(batch, err)
	}
	// Output:
	// b <nil>
	// d <nil>
}

// place is what a hand-written loop must save besides the library's own parts.
type place struct{ epoch, batch, step int }

func (p *place) State(r *state.Registry) {
	state.Scalar(r, "loop.epoch", &p.epoch)
	state.Scalar(r, "loop.batch", &p.batch)
	state.Scalar(r, "loop.step", &p.step)
}

// fitByHand trains without a Trainer. It goes on from path if that exists, and
// saves there when it is done or ctx ends.
func fitByHand(ctx context.Context, path string, params *grad.Params[float64], model train.Model[float64, []point]) error {
	acc, err := grad.NewAccumulator(params, grad.Config{Steps: 3})
	if err != nil {
		return err
	}
	adam, err := opt.NewAdam(params, opt.DefaultAdam())
	if err != nil {
		return err
	}
	data, schedule := train.Shuffled(points(64), 8, 1), opt.Cosine(0.5, 0, 12)

	var at place
	parts := []state.Part{params, acc, adam, &at}
	if err := checkpoint.Load(path, parts...); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for ; at.epoch < 4; at.epoch, at.batch = at.epoch+1, 0 {
		for batch, err := range data.Batches(ctx, at.epoch, at.batch) {
			if err != nil {
				return err
			}
			if ctx.Err() != nil {
				return checkpoint.Save(path, parts...) // with the open window
			}
			out, err := model.TrainStep(ctx, batch)
			if err != nil {
				return err
			}
			if err := acc.Add(out.Weight, out.Grads...); err != nil {
				return err
			}
			if at.batch++; acc.Ready() || at.batch == data.Len() {
				g, err := acc.Take()
				if err != nil {
					return err
				}
				if err := adam.Step(g, schedule(at.step)); err != nil {
					return err
				}
				at.step++
			}
		}
	}
	return checkpoint.Save(path, parts...)
}

// A loop of your own resumes to the same bits too, even in mid-window.
func Example_handWrittenLoop() {
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()

	// start is one start of the program, interrupted after some batches.
	start := func(file string, batches int) [2]float64 {
		var params grad.Params[float64]
		replica := &line{w: must(params.Add("w", make([]float64, 2)))}
		ctx, interrupt := context.WithCancel(context.Background())
		defer interrupt()
		model := train.Func(func(ctx context.Context, batch []point) (train.Output[float64], error) {
			if batches--; batches == 0 {
				interrupt()
			}
			return replica.TrainStep(ctx, batch)
		})
		if err := fitByHand(ctx, filepath.Join(dir, file), &params, model); err != nil {
			log.Fatal(err)
		}
		return [2]float64(replica.w.Data())
	}
	unbroken := start("unbroken.safetensors", 1000)
	fmt.Println("after 13 batches:", start("run.safetensors", 13) == unbroken)
	fmt.Println("after the rest:", start("run.safetensors", 1000) == unbroken)
	// Output:
	// after 13 batches: false
	// after the rest: true
}
