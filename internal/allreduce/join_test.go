package allreduce_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
)

// process is one rank's parameters, named p0, p1…, and its accumulator.
type process[A grad.Float] struct {
	*grad.Accumulator[A]
	t  *testing.T
	ps *grad.Params[A]
	p  []grad.Param[A, grad.Dyn]
}

func newProcess[A grad.Float](t *testing.T, cfg grad.Config, shapes ...[]int) *process[A] {
	t.Helper()
	pr := &process[A]{t: t, ps: new(grad.Params[A])}
	for i, shape := range shapes {
		value, err := grad.Zeros[A](shape)
		require.NoError(t, err)
		p, err := grad.Define(pr.ps, fmt.Sprint("p", i), value)
		require.NoError(t, err)
		pr.p = append(pr.p, p)
	}
	cfg.Steps = 1
	var err error
	pr.Accumulator, err = grad.NewAccumulator(pr.ps, cfg)
	require.NoError(t, err)
	return pr
}

func (pr *process[A]) add(weight float64, gs ...grad.Grad[A]) {
	pr.t.Helper()
	require.NoError(pr.t, pr.Add(weight, gs...))
}

func (pr *process[A]) peek(name string) []A {
	values, _ := pr.Peek(name)
	return values
}

type job[A grad.Float] struct {
	t     *testing.T
	ranks []*process[A]
	group []*collectivetest.Member
}

func newJob[A grad.Float](t *testing.T, n int, cfg grad.Config, shapes ...[]int) (*job[A], []*process[A]) {
	j := &job[A]{t: t, group: collectivetest.Group(n)}
	for range n {
		j.ranks = append(j.ranks, newProcess[A](t, cfg, shapes...))
	}
	return j, j.ranks
}

func (j *job[A]) allReduce() []error {
	return collectivetest.Run(j.group, func(m *collectivetest.Member) error { return j.ranks[m.Rank()].AllReduce(j.t.Context(), m) })
}

func (j *job[A]) join() {
	j.t.Helper()
	require.Equal(j.t, make([]error, len(j.ranks)), j.allReduce())
}

// step joins and takes, and requires the same bits, row order and norm on every rank.
func (j *job[A]) step() *grad.Gradients[A] {
	j.t.Helper()
	j.join()
	var first *grad.Gradients[A]
	var want []byte
	for rank, pr := range j.ranks {
		g, err := pr.Take()
		require.NoError(j.t, err)
		got, err := g.MarshalBinary()
		require.NoError(j.t, err)
		if rank == 0 {
			first, want = g, got
		}
		require.True(j.t, slices.Equal(want, got), "rank %d differs from rank 0", rank)
		require.Equal(j.t, first.UnclippedNorm(), g.UnclippedNorm())
	}
	return first
}

func values[A grad.Float](g *grad.Gradients[A], name string) []A {
	v, _ := g.Values(name)
	return v
}

// entries returns what an optimizer would see of rank 0's gradient.
func (j *job[A]) entries(g *grad.Gradients[A]) []grad.Entry[A] {
	all, err := g.For(j.ranks[0].ps)
	require.NoError(j.t, err)
	return slices.Collect(all)
}

func noise[A grad.Float](random *rand.Rand, n int) []A {
	data := make([]A, n)
	for i := range data {
		data[i] = A(random.Float64()*2 - 1)
	}
	return data
}

var sum = grad.Config{Mode: grad.Sum}

func TestWeightsAreGlobalInEveryMode(t *testing.T) {
	for mode, want := range map[grad.Mode]float32{grad.Mean: 5, grad.MeanOfSums: 3, grad.Sum: 12} {
		j, r := newJob[float32](t, 2, grad.Config{Mode: mode}, []int{1})
		r[0].add(1, r[0].p[0].Dense([]float32{8}))
		r[1].add(3, r[1].p[0].Dense([]float32{4}))
		r[1].add(0)
		assert.Equal(t, []float32{want}, values(j.step(), "p0"), mode)
	}
}

func TestTheCountsAreThoseOfAllRanksAndAddingGoesOn(t *testing.T) {
	j, r := newJob[float64](t, 3, grad.Config{}, []int{1})
	r[0].add(1, r[0].p[0].Dense([]float64{8}))
	r[0].add(0)
	r[2].add(3, r[2].p[0].Dense([]float64{4}))
	j.join()
	for _, pr := range r {
		assert.Equal(t, 3, pr.Pending())
		assert.Equal(t, 4.0, pr.Weight())
		pr.add(4, pr.p[0].Dense([]float64{1}))
		assert.Equal(t, []float64{3}, pr.peek("p0"))
	}
}

func TestTheClipUsesTheNormOfTheJoinedWindow(t *testing.T) {
	j, r := newJob[float64](t, 2, grad.Config{Mode: grad.Sum, MaxNorm: 2.5}, []int{2})
	r[0].add(1, r[0].p[0].Dense([]float64{100, 0}))
	r[1].add(1, r[1].p[0].Dense([]float64{-97, 4}))
	assert.Equal(t, []float64{1.5, 2}, values(j.step(), "p0"))
}

func TestWeightsFarApartStayInRange(t *testing.T) {
	for _, weights := range [][2]float64{{0x1p-200, 0x1p200}, {0x1p200, 0x1p-200}, {0x1p-200, 0x3p-200}, {0x3p200, 0x1p200}} {
		j, r := newJob[float32](t, 2, grad.Config{}, []int{2}, []int{2, 1})
		for rank, g := range []float32{8, 4} {
			r[rank].add(weights[rank], r[rank].p[0].Dense([]float32{g, g}), r[rank].p[1].Rows([]int{1}, []float32{g}))
		}
		g, want := j.step(), float32((8*weights[0]+4*weights[1])/(weights[0]+weights[1]))
		assert.Equal(t, []float32{want, want}, values(g, "p0"))
		assert.Equal(t, []float32{0, want}, values(g, "p1"))
	}
}

func TestDenseSumsAreMadeInRankOrderAtEverySize(t *testing.T) {
	// Empty, packed, and of more than one round, with a packed and an unpacked remainder.
	shapes, jobs := [][]int{{0}, {1}, {7}, {263_000}, {3}, {220_001}}, []int{2, 3, 4, 7}
	shapes = append(shapes, slices.Repeat([][]int{{15_000}}, 20)...)
	if testing.Short() {
		shapes, jobs = [][]int{{0}, {1}, {40_000}, {7}}, []int{4}
	}
	for _, n := range jobs {
		j, r := newJob[float32](t, n, sum, shapes...)
		random, want := rand.New(rand.NewPCG(uint64(n), 0)), make([][]float32, len(shapes))
		for rank, pr := range r {
			for i, p := range pr.p {
				g := noise[float32](random, shapes[i][0])
				pr.add(1, p.Dense(g))
				if rank == 0 {
					want[i] = g
					continue
				}
				for at := range g {
					want[i][at] += g[at]
				}
			}
		}
		g := j.step()
		for i, p := range r[0].p {
			assert.True(t, slices.Equal(want[i], values(g, p.Name())), "%s on %d ranks", p.Name(), n)
		}
	}
}

func TestRowsAreSummedInRankOrderAndStaySparse(t *testing.T) {
	j, r := newJob[float32](t, 3, sum, []int{10, 1})
	// In float32, (1e8 + 1) − 1e8 is 0, and any order that takes the 1 last gives 1.
	r[0].add(1, r[0].p[0].Rows([]int{7, 2}, []float32{1e8, 2}))
	r[1].add(1, r[1].p[0].Rows([]int{5, 7, 5}, []float32{3, 1, 4}))
	r[2].add(1, r[2].p[0].Rows([]int{7}, []float32{-1e8}))
	e := j.entries(j.step())[0]
	assert.Equal(t, []int{7, 2, 5}, e.Index)
	assert.Equal(t, []float32{0, 2, 7}, e.Values)
}

func TestARankWithNothingAndAParameterOfOneRankJoin(t *testing.T) {
	j, r := newJob[float64](t, 3, grad.Config{}, []int{2}, []int{2, 1}, []int{1})
	for _, pr := range r {
		pr.add(1, pr.p[0].Dense([]float64{9, 9}), pr.p[1].Rows([]int{0}, []float64{9}), pr.p[2].Dense([]float64{9}))
	}
	j.step() // Its sums stay behind in the buffers.
	r[1].add(1, r[1].p[0].Dense([]float64{4, 8}))
	r[2].add(1, r[2].p[1].Rows([]int{1}, []float64{6}))
	g := j.step()
	assert.Equal(t, []float64{2, 4}, values(g, "p0"))
	assert.Equal(t, []float64{0, 3}, values(g, "p1"))
	assert.Len(t, j.entries(g), 2, "p2 got no gradient")
}

func TestWindowsThatAreAllEmptyAreEmptyOnAll(t *testing.T) {
	j, r := newJob[float32](t, 2, grad.Config{}, []int{1})
	j.join()
	for _, pr := range r {
		_, err := pr.Take()
		assert.ErrorIs(t, err, grad.ErrEmpty)
	}
}

func TestDenseOnOneRankAndRowsOnAnother(t *testing.T) {
	j, r := newJob[float64](t, 3, grad.Config{}, []int{3, 2})
	r[0].add(1, r[0].p[0].Rows([]int{2}, []float64{8, 16}))
	r[1].add(2, r[1].p[0].Dense([]float64{4, 8, 12, 16, 20, 24}))
	r[2].add(5, r[2].p[0].Blocks(4, []int{1}, []float64{8, 8, 99, 99}))
	assert.Equal(t, []float64{1, 2, 3, 4, 11, 13}, values(j.step(), "p0"))
}

func TestBlocksOfOtherWidthsTouchOnlyWhatTheyCover(t *testing.T) {
	j, r := newJob[float64](t, 2, sum, []int{11}, []int{2})
	r[0].add(1, r[0].p[0].Blocks(4, []int{2}, []float64{1, 2, 3, 99}), r[0].p[1].Blocks(5, []int{0}, []float64{1, 2, 99, 99, 99}))
	r[1].add(1, r[1].p[0].Blocks(6, []int{1}, []float64{10, 20, 30, 40, 50, 99}))
	g := j.step()
	assert.Equal(t, []float64{0, 0, 0, 0, 0, 0, 10, 20, 31, 42, 53}, values(g, "p0"))
	assert.Equal(t, []float64{1, 2}, values(g, "p1"))
	assert.ElementsMatch(t, []int{3, 4, 5}, j.entries(g)[0].Index)
}

func TestRowsThatCameWithRebindGetOnlyTheirOwnGradient(t *testing.T) {
	j, r := newJob[float64](t, 3, sum, []int{1, 1}, []int{1, 1}, []int{1, 1})
	j.join() // The joiners have now seen the old shapes.
	r[0].add(1, r[0].p[0].Dense([]float64{1}), r[0].p[1].Dense([]float64{1}), r[0].p[2].Dense([]float64{1}))
	for _, pr := range r {
		for _, p := range pr.p {
			require.NoError(t, pr.ps.Rebind(p.Name(), make([]float64, 3)))
		}
	}
	r[1].add(1, r[1].p[1].Dense([]float64{10, 20, 30}), r[1].p[2].Rows([]int{2, 0}, []float64{30, 10}))
	entries := j.entries(j.step())
	assert.Equal(t, []float64{1}, entries[0].Values)
	assert.Equal(t, []float64{11, 20, 30}, entries[1].Values)
	assert.Equal(t, []int{0, 2}, entries[2].Index)
	assert.Equal(t, []float64{11, 30}, entries[2].Values)

	require.NoError(t, r[2].ps.Rebind("p1", make([]float64, 4)))
	for _, err := range j.allReduce() {
		assert.ErrorContains(t, err, `"p1" has the shape [3 1] on rank 0, and [4 1] on rank 2`)
	}
}

func TestAnySplitOverRanksEqualsOneProcessWithAllTheData(t *testing.T) {
	shapes := [][]int{{6, 4}, {5}, {9, 2}}
	seeds := uint64(200)
	if testing.Short() {
		seeds = 10
	}
	for seed := range seeds {
		random := rand.New(rand.NewPCG(seed, 1))
		j, r := newJob[float64](t, 2+random.IntN(4), grad.Config{}, shapes...)
		for range 3 {
			want, total := [][]float64{make([]float64, 24), make([]float64, 5), make([]float64, 18)}, 0.0
			for range 1 + random.IntN(8) {
				pr, weight := r[random.IntN(len(r))], float64(1+random.IntN(500))
				var gs []grad.Grad[float64]
				for i, p := range pr.p {
					size := len(p.Data())
					width, offset := size, 0
					kind := random.IntN(6)
					if kind > 0 {
						width = 1 + random.IntN(6)
						offset = random.IntN(size) / width * width
					}
					g := noise[float64](random, width)
					switch kind {
					case 0:
						gs = append(gs, p.Dense(g))
					case 1, 2:
						continue
					default:
						gs = append(gs, p.Blocks(width, []int{offset / width}, g))
					}
					for at := offset; at < min(size, offset+width); at++ {
						want[i][at] += weight * g[at-offset]
					}
				}
				pr.add(weight, gs...)
				total += weight
			}
			g := j.step()
			for i, p := range r[0].p {
				got := append(values(g, p.Name()), make([]float64, len(want[i]))...)
				for at := range want[i] {
					require.InDelta(t, want[i][at]/total, got[at], 1e-14, "seed %d, %s[%d]", seed, p.Name(), at)
				}
			}
		}
	}
}

func TestANaNOnOneRankSpoilsTheWindowOnAllAndNoOther(t *testing.T) {
	nan := []float32{float32(math.NaN())}
	for _, sparse := range []bool{false, true} {
		j, r := newJob[float32](t, 3, grad.Config{}, []int{1, 1})
		gradient := func(pr *process[float32], v []float32) grad.Grad[float32] {
			if sparse {
				return pr.p[0].Rows([]int{0}, v)
			}
			return pr.p[0].Dense(v)
		}
		r[0].add(1, gradient(r[0], []float32{1}))
		r[1].add(0x1p-200, gradient(r[1], nan))
		j.join()
		for _, pr := range r {
			_, err := pr.Take()
			assert.ErrorIs(t, err, grad.ErrNonFinite)
		}
		r[2].add(1, gradient(r[2], []float32{2}))
		assert.Equal(t, []float32{2}, values(j.step(), "p0"))
	}
}

func TestOnlyTheViewIsJoined(t *testing.T) {
	j, r := newJob[float32](t, 2, sum, []int{1000}, []int{1})
	for _, pr := range r {
		var err error
		pr.Accumulator, err = grad.NewAccumulator(pr.ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p.Index() == 1 }), pr.Config())
		require.NoError(t, err)
		pr.add(1, pr.p[0].Dense(make([]float32, 1000)), pr.p[1].Dense([]float32{2}))
	}
	assert.Equal(t, []float32{4}, values(j.step(), "p1"))
	assert.Less(t, j.group[0].BytesSent(), int64(200))
}

func TestJoiningExpiresTheLastGradients(t *testing.T) {
	j, r := newJob[float32](t, 2, sum, []int{1})
	r[0].add(1, r[0].p[0].Dense([]float32{1}))
	g := j.step()
	r[1].add(1, r[1].p[0].Dense([]float32{2}))
	j.join()
	_, err := g.For(r[0].ps)
	assert.ErrorIs(t, err, grad.ErrExpired)
}

func TestADenseWindowCostsTwiceItsSizeAndSmallTensorsTravelTogether(t *testing.T) {
	const size = 4 * 200 * 256
	for _, n := range []int{2, 4, 8} {
		j, r := newJob[float32](t, n, sum, slices.Repeat([][]int{{256}}, 200)...)
		for _, pr := range r {
			var gs []grad.Grad[float32]
			for _, p := range pr.p {
				gs = append(gs, p.Dense(p.Data()))
			}
			pr.add(1, gs...)
		}
		j.join()
		for _, m := range j.group {
			assert.InEpsilon(t, 2*size*(n-1)/n, m.BytesSent(), 0.01)
			assert.Equal(t, 4, m.Exchanges())
		}
	}
}

func TestASparseWindowSendsOnlyItsRows(t *testing.T) {
	j, r := newJob[float32](t, 2, sum, []int{10_000, 64})
	r[0].add(1, r[0].p[0].Rows([]int{9999, 5, 9999}, make([]float32, 3*64)))
	j.join()
	assert.InDelta(t, 2*64*4, j.group[0].BytesSent(), 128)
	assert.Less(t, j.group[1].BytesSent(), int64(100))
}

func TestRanksThatDifferGetOneErrorAndKeepTheirWindows(t *testing.T) {
	var renamed grad.Params[float32]
	_, err := renamed.Add("other", make([]float32, 2))
	require.NoError(t, err)
	otherName, err := grad.NewAccumulator(&renamed, grad.Config{Steps: 1})
	require.NoError(t, err)
	heavy := newProcess[float32](t, grad.Config{}, []int{2})
	heavy.add(math.MaxFloat64)

	for _, c := range []struct {
		odd interface {
			AllReduce(context.Context, grad.Collective) error
		}
		is   error
		says string
	}{
		{otherName, grad.ErrParam, `as parameter 0, rank 0 has "p0" and rank 2 has "other"`},
		{newProcess[float32](t, grad.Config{}), grad.ErrParam, `rank 0 has "p0" and rank 2 has nothing`},
		{newProcess[float32](t, grad.Config{}, []int{2}, []int{1}), grad.ErrParam, `as parameter 1, rank 0 has nothing and rank 2 has "p1"`},
		{newProcess[float32](t, grad.Config{}, []int{1, 2}), grad.ErrShape, `"p0" has the shape [2] on rank 0, and [1 2] on rank 2`},
		{newProcess[float64](t, grad.Config{}, []int{2}), grad.ErrConfig, "rank 0 accumulates float32, and rank 2 float64"},
		{newProcess[float32](t, sum, []int{2}), grad.ErrConfig, "rank 0 has the Mode Mean, and rank 2 has Sum"},
		{heavy, grad.ErrConfig, "overflows"},
	} {
		j, r := newJob[float32](t, 3, grad.Config{}, []int{2})
		r[0].add(0x1p1000, r[0].p[0].Dense([]float32{1, 2}))
		for _, err := range collectivetest.Run(j.group, func(m *collectivetest.Member) error {
			if m.Rank() == 2 {
				return c.odd.AllReduce(t.Context(), m)
			}
			return r[m.Rank()].AllReduce(t.Context(), m)
		}) {
			assert.ErrorIs(t, err, c.is)
			assert.ErrorContains(t, err, c.says)
		}
		assert.Zero(t, r[1].Pending())
		assert.Equal(t, []float32{1, 2}, values(j.step(), "p0"), "the job goes on")
	}
}

func TestAFailedTransportLeavesTheWindowWholeOrDropsIt(t *testing.T) {
	// The exchanges are: headers, manifests, rows, and two for the dense sums.
	for passed := range 5 {
		j, r := newJob[float32](t, 2, sum, []int{2}, []int{2, 1})
		for _, pr := range r {
			pr.add(1, pr.p[0].Dense([]float32{1, 2}), pr.p[1].Rows([]int{1}, []float32{3}))
		}
		j.group[1].FailAfter(passed)
		for rank, err := range j.allReduce() {
			require.ErrorIs(t, err, collectivetest.ErrBroken)
			got := slices.Concat(r[rank].peek("p0"), r[rank].peek("p1"))
			if passed < 2 {
				assert.Equal(t, []float32{1, 2, 0, 3}, got)
				assert.Equal(t, 1, r[rank].Pending())
			} else {
				assert.ErrorContains(t, err, "the window is dropped")
				assert.Empty(t, got)
				assert.Zero(t, r[rank].Pending())
			}
		}

		j.group = collectivetest.Group(2)
		r[0].Reset()
		r[1].Reset()
		r[1].add(1, r[1].p[0].Dense([]float32{5, 6}))
		assert.Equal(t, []float32{5, 6}, values(j.step(), "p0"), "in a new job")
	}
}

func TestAContextEndsTheWaitForARankThatNeverComes(t *testing.T) {
	j, r := newJob[float32](t, 2, sum, []int{1})
	ctx, cancel := context.WithCancel(t.Context())
	go cancel()
	assert.ErrorIs(t, r[0].AllReduce(ctx, j.group[0]), context.Canceled)
}

func TestAJobOfOneSendsNothing(t *testing.T) {
	j, r := newJob[float32](t, 1, sum, []int{1})
	r[0].add(1, r[0].p[0].Dense([]float32{3}))
	assert.Equal(t, []float32{3}, values(j.step(), "p0"))
	assert.Zero(t, j.group[0].Exchanges())
}

// silent is a Collective that reports success and delivers nothing.
type silent struct{ rank, size int }

func (s silent) Rank() int                                        { return s.rank }
func (s silent) Size() int                                        { return s.size }
func (silent) Exchange(context.Context, [][]byte, [][]byte) error { return nil }

func TestBadArgumentsAreErrors(t *testing.T) {
	pr, alone := newProcess[float32](t, sum, []int{1}), silent{0, 1}
	assert.ErrorIs(t, (*grad.Accumulator[float32])(nil).AllReduce(t.Context(), alone), grad.ErrConfig)
	assert.ErrorIs(t, new(grad.Accumulator[float32]).AllReduce(t.Context(), alone), grad.ErrConfig)
	assert.ErrorIs(t, pr.AllReduce(nil, alone), grad.ErrConfig) //nolint:staticcheck // That is the test.
	for _, c := range []grad.Collective{nil, (*silent)(nil), silent{}, silent{-1, 2}, silent{2, 2}, silent{0, math.MaxInt}, silent{0, 2}} {
		assert.ErrorIs(t, pr.AllReduce(t.Context(), c), grad.ErrConfig, "%v", c)
	}
}
