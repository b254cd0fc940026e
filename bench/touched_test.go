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
	bprRate  = 0.01
)

// bpr is a matrix factorization and the steps that it takes.
type bpr struct {
	users, items         []float32
	userGrads, itemGrads []float32
	userRows, itemRows   []int // for all steps, with two items for each user
	triples, next        int
}

// newBPR draws about as many triples as a table has rows. They come round in turn.
func newBPR(rows, triples int) *bpr {
	tables := workload.Weights[float32](workload.Uniform("bpr", 2, rows*bprWidth))
	grads := workload.Weights[float32](workload.Uniform("bpr", 2, 2*triples*bprWidth))
	m := &bpr{users: tables[0], items: tables[1], userGrads: grads[0][:triples*bprWidth], itemGrads: grads[1], triples: triples}
	random := rand.New(rand.NewPCG(1, 1))
	for range rows / triples * triples {
		m.userRows = append(m.userRows, random.IntN(rows))
		m.itemRows = append(m.itemRows, random.IntN(rows), random.IntN(rows))
	}
	return m
}

func (m *bpr) nextRows() (users, items []int) {
	m.next += m.triples
	if m.next == len(m.userRows) {
		m.next = 0
	}
	return m.userRows[m.next:][:m.triples], m.itemRows[2*m.next:][:2*m.triples]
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
	users, err := ps.Add("users", m.users, len(m.users)/bprWidth, bprWidth)
	require.NoError(b, err)
	items, err := ps.Add("items", m.items, len(m.items)/bprWidth, bprWidth)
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

// Both sides are given the gradients, so only the update is timed. Tables of
// 10,000 rows stay in the cache, and those of 1,000,000 do not.
func BenchmarkBPR(b *testing.B) {
	for _, rows := range []int{10_000, 1_000_000} {
		for _, triples := range []int{1, 8, 32, 128, 1024} {
			b.Run(fmt.Sprintf("rows=%d/triples=%d", rows, triples), func(b *testing.B) {
				m, elements := newBPR(rows, triples), 3*triples*bprWidth
				duel{
					subject:  contestant{"gradfold", rounds.Work{Call: m.bySGD(b)}, elements},
					baseline: contestant{"by-hand", rounds.Work{Call: m.byHand}, elements},
					bytes:    addBytes,
				}.run(b)
			})
		}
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
			duel{subject: side(100_000), baseline: side(100), bytes: stepBytes}.run(b)
		})
	}
}
