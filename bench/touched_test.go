package bench_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
)

// A step of Bayesian personalized ranking takes triples of a user, an item that
// the user chose and another item, and updates one row for each.
const (
	bprWidth = 16
	bprRows  = 10_000 // in each table
	bprSteps = 256    // different steps, which come round in turn
	bprRate  = 0.01
)

// bpr is a matrix factorization and the steps that it takes.
type bpr struct {
	users, items         []float32
	userGrads, itemGrads []float32
	userRows, itemRows   [bprSteps][]int // a step has two items for each user
	steps                uint
}

func newBPR(triples int) *bpr {
	tables := workload.Weights[float32](workload.Uniform("bpr", 2, bprRows*bprWidth))
	grads := workload.Weights[float32](workload.Uniform("bpr", 2, 2*triples*bprWidth))
	m := &bpr{users: tables[0], items: tables[1], userGrads: grads[0][:triples*bprWidth], itemGrads: grads[1]}
	random := rand.New(rand.NewPCG(1, 1))
	for step := range bprSteps {
		for range triples {
			m.userRows[step] = append(m.userRows[step], random.IntN(bprRows))
			m.itemRows[step] = append(m.itemRows[step], random.IntN(bprRows), random.IntN(bprRows))
		}
	}
	return m
}

func (m *bpr) nextRows() (users, items []int) {
	m.steps++
	return m.userRows[m.steps%bprSteps], m.itemRows[m.steps%bprSteps]
}

// byHand is the update as a scalar loop, with no checks.
func (m *bpr) byHand() error {
	users, items := m.nextRows()
	descend(m.users, users, m.userGrads)
	descend(m.items, items, m.itemGrads)
	return nil
}

func descend(table []float32, rows []int, grads []float32) {
	for i, row := range rows {
		weights := table[row*bprWidth:][:bprWidth]
		for j, g := range grads[i*bprWidth:][:bprWidth] {
			weights[j] -= bprRate * g
		}
	}
}

// bySGD returns the same update through Gradients.Set and SGD.
func (m *bpr) bySGD(b *testing.B) func() error {
	var ps grad.Params[float32]
	users, err := ps.Add("users", m.users, bprRows, bprWidth)
	require.NoError(b, err)
	items, err := ps.Add("items", m.items, bprRows, bprWidth)
	require.NoError(b, err)
	sgd, err := opt.NewSGD(&ps, opt.SGDConfig{})
	require.NoError(b, err)
	g := grad.NewGradients(&ps)
	return func() error {
		userRows, itemRows := m.nextRows()
		if err := g.Set(users.Rows(userRows, m.userGrads), items.Rows(itemRows, m.itemGrads)); err != nil {
			return err
		}
		return sgd.Step(g, bprRate)
	}
}

// Both sides are given the gradients, so only the update is timed.
func BenchmarkBPR(b *testing.B) {
	targets := map[int]float64{1: 4, 32: 1.2}
	for _, triples := range []int{1, 8, 32, 128, 1024} {
		b.Run(fmt.Sprint(triples), func(b *testing.B) {
			elements := 3 * triples * bprWidth
			duel{
				subject:  contestant{"gradfold", rounds.Work{Call: newBPR(triples).bySGD(b)}, elements},
				baseline: contestant{"by-hand", rounds.Work{Call: newBPR(triples).byHand}, elements},
				bytes:    addBytes,
				target:   targets[triples],
			}.run(b)
		})
	}
}

// Each side steps on 3 parameters of 16 elements, through an Accumulator or through Gradients.Set.
func BenchmarkFewOfMany(b *testing.B) {
	for _, through := range []string{"Add", "Set"} {
		b.Run(through, func(b *testing.B) {
			side := func(n int) contestant {
				ps, grads := tinyTensors(b, n)
				few := []grad.Grad[float32]{grads[n/2], grads[0], grads[n-1]}
				acc, err := grad.NewAccumulator(ps, grad.Config{Steps: 1, MaxNorm: workload.MaxNorm})
				require.NoError(b, err)
				adam, err := opt.NewAdamW(ps, workload.AdamW())
				require.NoError(b, err)
				g := grad.NewGradients(ps)
				return contestant{fmt.Sprint("of-", n), rounds.Work{Call: func() (err error) {
					if through == "Set" {
						err = g.Set(few...)
					} else if err = acc.Add(1, few...); err == nil {
						g, err = acc.Take()
					}
					if err != nil {
						return err
					}
					return adam.Step(g, workload.LearningRate)
				}}, 3 * 16}
			}
			duel{subject: side(100_000), baseline: side(100), bytes: stepBytes, target: 1.5}.run(b)
		})
	}
}
