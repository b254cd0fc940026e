package nn_test

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/opt"
)

// A network learns XOR, in a loop of one's own.
func Example() {
	var ps grad.Params[float32]
	b := nn.NewBuilder(&ps, 1)
	hidden, out := b.Linear("hidden", 2, 16), b.Linear("out", 16, 2)
	check(b.Err())
	logits := func(t *nn.Tape[float32], points []float32) nn.Value[float32] {
		return out.Forward(nn.ReLU(hidden.Forward(t.Input(points, len(points)/2, 2))))
	}

	points, labels := []float32{0, 0, 0, 1, 1, 0, 1, 1}, []int{0, 1, 1, 0}
	adam := must(opt.NewAdam(&ps, opt.DefaultAdam()))
	acc := must(grad.NewAccumulator(&ps, grad.Config{Steps: 1}))
	tape := nn.NewTape(&ps)
	for step := range uint64(200) {
		tape.Reset(step)
		loss := nn.CrossEntropy(logits(tape, points), labels)
		grads, err := tape.Backward(loss)
		check(err)
		check(acc.Add(loss.Weight, grads...))
		check(adam.Step(must(acc.Take()), 0.02))
	}

	tape.SetTrained(nil)
	scores := logits(tape, points)
	fmt.Println(nn.Argmax(scores, 0), nn.Argmax(scores, 1), nn.Argmax(scores, 2), nn.Argmax(scores, 3))
	// Output: 0 1 1 0
}

type cube struct{}

func (cube) Forward(out []float64, in []nn.Value[float64]) {
	for i, x := range in[0].Data() {
		out[i] = x * x * x
	}
}

func (cube) Backward(dIn [][]float64, dOut, _ []float64, in []nn.Value[float64]) {
	for i, x := range in[0].Data() {
		dIn[0][i] = dOut[i] * 3 * x * x
	}
}

func ExampleApply() {
	var ps grad.Params[float64]
	w := nn.NewBuilder(&ps, 1).Param("w", nn.Normal(0, 1), 2, 3)
	err := nn.CheckGradient(&ps, func(t *nn.Tape[float64]) nn.Loss[float64] {
		return nn.Loss[float64]{Terms: nn.Apply(cube{}, 2, 3, t.Param(w)), Weight: 1}
	})
	fmt.Println(err)
	// Output: <nil>
}
