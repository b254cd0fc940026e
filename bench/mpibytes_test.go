package bench_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
)

// joinSet is 64 MiB of float32.
var joinSet = workload.Uniform("64MiB", 8, 1<<21)

// denseWindow returns a set's parameters, and one micro-batch for them.
func denseWindow(set workload.Set, gradients [][]float32) (*grad.Params[float32], []grad.Grad[float32], error) {
	ps, grads := new(grad.Params[float32]), make([]grad.Grad[float32], len(gradients))
	for i, data := range workload.Zeros[float32](set) {
		p, err := ps.Add(workload.TensorName(i), data, set.Shapes[i]...)
		if err != nil {
			return nil, nil, err
		}
		grads[i] = p.Dense(gradients[i])
	}
	return ps, grads, nil
}

// BenchmarkJoinBytes counts what a process sends in one AllReduce. It needs no
// MPI, and reports no time.
func BenchmarkJoinBytes(b *testing.B) {
	for _, c := range []struct {
		set  workload.Set
		jobs []int
	}{{workload.MLP, []int{2, 8, 64}}, {joinSet, []int{2, 8}}} {
		for _, n := range c.jobs {
			b.Run(fmt.Sprintf("%s/%d", c.set.Name, n), func(b *testing.B) {
				ps, grads, err := denseWindow(c.set, workload.Weights[float32](c.set))
				require.NoError(b, err)
				countJoin(b, n, c.set, ps, func(_ int, acc *grad.Accumulator[float32]) error { return acc.Add(1, grads...) })
			})
		}
	}
	for _, n := range []int{2, 8} {
		b.Run(fmt.Sprintf("table/%d", n), func(b *testing.B) {
			table, ps := workload.NewTable(workload.TableRows), new(grad.Params[float32])
			p, err := ps.Add("table", workload.Zeros[float32](table.Set())[0], table.Set().Shapes[0]...)
			require.NoError(b, err)
			countJoin(b, n, table.Set(), ps, func(rank int, acc *grad.Accumulator[float32]) (err error) {
				for k, index := range table.Index[rank] {
					err = errors.Join(err, acc.Add(1, p.Rows(index, table.Values[k])))
				}
				return err
			})
		})
	}
}

func countJoin(b *testing.B, n int, set workload.Set, ps *grad.Params[float32], fill func(rank int, acc *grad.Accumulator[float32]) error) {
	group, accs := collectivetest.Group(n), make([]*grad.Accumulator[float32], n)
	for rank := range accs {
		var err error
		accs[rank], err = grad.NewAccumulator(ps, grad.Config{Steps: workload.MicroBatches})
		require.NoError(b, err)
	}
	for b.Loop() {
		for rank, acc := range accs {
			acc.Reset()
			require.NoError(b, fill(rank, acc))
		}
		errs := collectivetest.Run(group, func(m *collectivetest.Member) error { return accs[m.Rank()].AllReduce(b.Context(), m) })
		require.NoError(b, errors.Join(errs...))
	}
	var sent int64
	for _, m := range group {
		sent += m.BytesSent()
	}
	each, dense := float64(sent)/float64(n*b.N), float64(4*set.Elements())
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(each, "sent-B/process")
	b.ReportMetric(dense, "dense-B")
	b.ReportMetric(each/dense, "sent/dense")
	b.ReportMetric(float64(group[0].Exchanges())/float64(b.N), "exchanges")
}
