package train_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/train"
)

// A naive loop adds up the same gradients, written out in full.
func TestThreeHundredTensorsInMixedFormsTrainAsInANaiveLoop(t *testing.T) {
	const tensors, rows, cols, batchCount, window, rate = 300, 4, 3, 8, 4, 0.25
	const size = rows * cols
	for _, devices := range []int{1, 3} {
		var ps grad.Params[float64]
		var params []grad.Param[float64, grad.Dyn]
		weights := make([]float64, tensors*size)
		for i := range tensors {
			shape := []int{rows, cols}
			if i%5 == 3 {
				shape = []int{size}
			}
			params = append(params, must(ps.Add(fmt.Sprint("p", i), weights[i*size:][:size], shape...)))
		}
		// gradients gives a batch's gradients at w, and also adds them to full.
		gradients := func(b int, w, full []float64) (grads []grad.Grad[float64]) {
			random := rand.New(rand.NewPCG(uint64(b), 1))
			for _, i := range random.Perm(tensors)[:tensors-b] {
				p, sum := params[i], full[i*size:][:size]
				draw := func(n int) []float64 {
					values := make([]float64, n)
					for j := range values {
						values[j] = random.Float64() + w[i*size+j%size]/4
					}
					return values
				}
				if form := i % 5; form == 0 || form == 4 { // The last form is a tied table.
					values := draw(size)
					grads = append(grads, p.Dense(values))
					for j, v := range values {
						sum[j] += v
					}
				}
				switch i % 5 {
				case 1, 4:
					index, values := []int{random.IntN(rows), random.IntN(rows)}, draw(2*cols)
					grads = append(grads, p.Rows(index, values))
					for j, v := range values {
						sum[index[j/cols]*cols+j%cols] += v
					}
				case 2:
					left, right := draw(2*rows), draw(2*cols)
					grads = append(grads, p.Product(matrix.Of(left, 2, rows).T(), matrix.Of(right, 2, cols)))
					for j := range sum {
						sum[j] += left[j/cols]*right[j%cols] + left[rows+j/cols]*right[cols+j%cols]
					}
				case 3:
					values := draw(2 * size)
					grads = append(grads, p.ColumnSums(matrix.Of(values, 2, size)))
					for j, v := range values {
						sum[j%size] += v
					}
				}
			}
			return grads
		}

		want := make([]float64, len(weights))
		for first := 0; first < 2*batchCount; first += window {
			sum := make([]float64, len(want))
			for b := range window {
				gradients((first+b)%batchCount, want, sum)
			}
			for j := range want {
				want[j] -= rate * sum[j] / window
			}
		}

		cfg := train.Config[float64, batch]{
			Optimizer: must(opt.NewSGD(&ps, opt.SGDConfig{})), Schedule: opt.Constant(rate), Epochs: 2,
			Accumulation: grad.Config{Steps: window}, Train: slice(0, 1, 2, 3, 4, 5, 6, 7),
		}
		for range devices {
			cfg.Devices = append(cfg.Devices, train.Func(func(_ context.Context, b batch) (output, error) {
				return output{Weight: 1, Grads: gradients(int(b.g), weights, make([]float64, len(weights)))}, nil
			}))
		}
		ps.SetWorkers(1) // so that no helper goroutine outlives the test
		must(must(train.New(cfg)).Fit(t.Context()))
		assert.InDeltaSlice(t, want, weights, 1e-12)
	}
}
