package allreduce_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
)

// covered returns the values of the elements that an optimizer would step, by offset.
func covered(entries []grad.Entry[float32]) map[int]float32 {
	elements := map[int]float32{}
	for offset, run := range entries[0].Runs() {
		for i, x := range run {
			elements[offset+i] = x
		}
	}
	return elements
}

func TestPaddingFromBeforeGrowthGetsNoGradient(t *testing.T) {
	type handle = grad.Param[float32, grad.Dyn]
	for name, c := range map[string]struct {
		before, after func(handle) grad.Grad[float32] // rank 1's gradients
		want          map[int]float32
	}{
		"alone": {want: map[int]float32{2: 1}},
		"with an old dense sum": {
			before: func(p handle) grad.Grad[float32] { return p.Dense([]float32{10, 20, 30}) },
			want:   map[int]float32{0: 10, 1: 20, 2: 31},
		},
		"with an old block wider than the parameter": {
			before: func(p handle) grad.Grad[float32] { return p.Blocks(4, []int{0}, []float32{10, 20, 30, 40}) },
			want:   map[int]float32{0: 10, 1: 20, 2: 31},
		},
		"with a new block": {
			after: func(p handle) grad.Grad[float32] { return p.Blocks(2, []int{2}, []float32{50, 60}) },
			want:  map[int]float32{2: 1, 4: 50, 5: 60},
		},
		"with a new dense sum": {
			after: func(p handle) grad.Grad[float32] { return p.Dense([]float32{10, 20, 30, 40, 50, 60}) },
			want:  map[int]float32{0: 10, 1: 20, 2: 31, 3: 40, 4: 50, 5: 60},
		},
	} {
		j, r := newJob[float32](t, 2, sum, []int{3})
		r[0].add(1, r[0].p[0].Blocks(2, []int{1}, []float32{1, 99}))
		if c.before != nil {
			r[1].add(1, c.before(r[1].p[0]))
		}
		for _, pr := range r {
			require.NoError(t, pr.ps.Rebind("p0", make([]float32, 6)))
		}
		if c.after != nil {
			r[1].add(1, c.after(r[1].p[0]))
		}
		assert.Equal(t, c.want, covered(j.entries(j.step())), name)
	}
}

// panicking is a transport that panics after some exchanges.
type panicking struct {
	grad.Collective
	left int
}

func (p *panicking) Exchange(ctx context.Context, send, recv [][]byte) error {
	p.left--
	if p.left < 0 {
		panic("the transport")
	}
	return p.Collective.Exchange(ctx, send, recv)
}

func TestATransportThatPanicsLeavesNoHalfJoinedWindow(t *testing.T) {
	j, r := newJob[float32](t, 2, sum, []int{2})
	collectivetest.Run(j.group, func(m *collectivetest.Member) error {
		pr := r[m.Rank()]
		assert.NoError(t, pr.Add(1, pr.p[0].Dense([]float32{1, 2})))
		// After the headers, the manifests and one exchange, each rank has summed only its own slice.
		assert.Panics(t, func() { _ = pr.AllReduce(t.Context(), &panicking{m, 3}) })
		assert.Zero(t, pr.Pending())
		assert.Empty(t, pr.peek("p0"))
		return nil
	})
}
