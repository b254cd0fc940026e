package modeltest

import (
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/exp/constraints"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

var scenarios = flag.Int("scenarios", 64, "how many seeds to run for each element type")

func TestModel(t *testing.T) {
	t.Run("float32", func(t *testing.T) { runScenarios[float32](t, 2e-5) })
	t.Run("float64", func(t *testing.T) { runScenarios[float64](t, 1e-11) })
}

func runScenarios[A grad.Float](t *testing.T, tolerance float64) {
	count, ran, abandoned := *scenarios, 0, 0
	if testing.Short() {
		count = 12
	}
	for seed := range count {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			s, twin := newScenario[A](t, seed, tolerance), newScenario[A](t, seed, tolerance)
			s.run(seed)
			ran++
			if s.undecidable {
				abandoned++
			} else if seed%3 == 1 || s.profile.cheap {
				twin.uninterrupted = true
				twin.run(seed)
				defer s.logHistoryIfFailed()
				s.requireState(twin.dump())
			}
		})
	}
	require.LessOrEqual(t, abandoned, 1+ran/10, "too many scenarios ended early")
}

// scenario holds the library's objects beside their models.
type scenario[A grad.Float] struct {
	random
	t         *testing.T
	tolerance float64
	history   []string
	dir       string
	loads     int // how many checkpoints have been loaded
	actions   []action
	profile   *profile
	growing   bool // whether parameters often grow after their gradients were made

	// uninterrupted leaves out the saves, loads, refused calls and evaluations. Such
	// a twin of a scenario must end with the same bits.
	uninterrupted bool

	// undecidable ends the scenario. The model sets it when a choice of blocks is
	// so close that rounding may have made the library choose otherwise.
	undecidable bool

	tensors []*tensor
	window  window
	tree    node[A]

	params      *grad.Params[A]
	accumulator *grad.Accumulator[A]
	optimizer   opt.Optimizer[A]
	direct      *grad.Gradients[A] // filled by Set, without the accumulator
	lent        [][]A              // the slices of gradients that the library may still read
}

func newScenario[A grad.Float](t *testing.T, seed int, tolerance float64) *scenario[A] {
	return &scenario[A]{t: t, random: random{rand.New(rand.NewPCG(uint64(seed), 1))}, tolerance: tolerance}
}

func (s *scenario[A]) logHistoryIfFailed() {
	if s.t.Failed() {
		s.t.Log("\n" + strings.Join(s.history, "\n"))
	}
}

// action is a call on the library and on the model, with a check that they agree.
type action struct {
	name      string
	frequency int
	do        func()
}

func (s *scenario[A]) commonActions() []action {
	return []action{
		{"Add", 30, s.add},
		{"AddAll", 6, s.addAll},
		{"WithAverage", 2, s.checkAverage},
		{"Take", 3, s.take},
		{"Peek", 2, s.peek},
		{"Reset", 1, s.reset},
		{"Accumulator.Clone", 1, func() { s.accumulator = s.accumulator.Clone() }},
		{"Accumulator.SetConfig", 1, s.reconfigure},
		{"AllReduce", 2, s.allReduce},
		{"Add a NaN", 1, s.addNaN},
		{"Set and Step", 6, func() { s.step(s.set()) }},
		{"Rebind", 3, func() { s.rebind(pick(s.random, s.tensors...)) }},
		{"feed back", 3, s.feedBack},
		{"Set a few rows", 3, s.setFewRows},
		{"outgrow", 2, s.outgrow},
		{"extreme", 2, s.extreme},
		{"a parameter as a gradient", 1, s.setParameters},
		{"SetWorkers", 1, func() { s.params.SetWorkers(s.IntN(4)) }},
		{"a refused call", 4, s.refuse},
		{"resume", 2, s.resume},
		{"roll back", 1, s.rollBack},
	}
}

func (s *scenario[A]) run(seed int) {
	finished := false
	defer func() { // This also runs on a panic.
		if !finished {
			s.t.Fail()
			s.logHistoryIfFailed()
		}
	}()
	s.actions = s.commonActions()
	s.profile, s.growing = profileOf(seed), s.oneIn(4)
	s.drawTensors()
	s.drawWindow()
	draw := (*scenario[A]).drawTree
	if s.profile.cheap {
		draw = pick(s.random, drawSGD[A], drawAdamW[A], drawAdagrad[A])
		s.actions = append(s.actions, action{"AddAll", 40, s.addAll})
	}
	s.tree = draw(s, s.subset(s.tensors), 0)
	s.build()
	for i := 0; i < s.profile.actions && !s.undecidable; i++ {
		a := s.drawAction()
		s.note("%d: %s", i, a.name)
		// Each action has its own random numbers, so that a twin may leave some out.
		shared := s.Rand
		s.Rand = rand.New(rand.NewPCG(s.Uint64(), 2))
		a.do()
		s.Rand = shared
		s.checkCounts()
	}
	s.checkWeights()
	finished = true
}

func (s *scenario[A]) drawAction() action {
	total := 0
	for _, a := range s.actions {
		total += a.frequency
	}
	for i, left := 0, s.IntN(total); ; i++ {
		left -= s.actions[i].frequency
		if left < 0 {
			return s.actions[i]
		}
	}
}

// build makes all the library's objects anew, with the model's weights.
func (s *scenario[A]) build() {
	s.params = s.buildParams()
	s.accumulator = must(grad.NewAccumulator(s.view(s.window.tensors), s.window.cfg))
	s.optimizer = s.tree.build()
	s.direct = grad.NewGradients(s.params)
}

func (s *scenario[A]) parts() []state.Part { return []state.Part{s.params, s.accumulator, s.optimizer} }

// dump returns a copy of all that a checkpoint would hold.
func (s *scenario[A]) dump() map[string]string {
	all := map[string]string{}
	s.ok(state.Export(func(items []state.Item, tags map[string]string) error {
		maps.Copy(all, tags)
		for _, item := range items {
			all[item.Name] = string(item.Data)
		}
		return nil
	}, s.parts()...))
	return all
}

// requireState fails unless the state has the same bits as in an earlier dump.
func (s *scenario[A]) requireState(before map[string]string) {
	after := s.dump()
	require.Len(s.t, after, len(before))
	for name := range before {
		require.True(s.t, before[name] == after[name], "%q has changed", name)
	}
}

func (s *scenario[A]) note(format string, args ...any) {
	s.history = append(s.history, fmt.Sprintf(format, args...))
}

func (s *scenario[A]) ok(err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

// near reports whether two results differ only by rounding, in terms of that magnitude.
func (s *scenario[A]) near(got, want, magnitude float64) bool {
	return math.Abs(got-want) <= s.tolerance*magnitude
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func convert[To, From constraints.Integer | constraints.Float](from []From) []To {
	to := make([]To, len(from))
	for i, x := range from {
		to[i] = To(x)
	}
	return to
}

// random draws everything in a scenario.
type random struct{ *rand.Rand }

func (r random) oneIn(n int) bool { return r.IntN(n) == 0 }

// value returns a number between −1 and 1 that both element types hold exactly.
func (r random) value() float64 { return float64(int32(r.Uint32())>>8) * 0x1p-23 }

// maybe returns x or 0, for a setting that can be off.
func (r random) maybe(x float64) float64 { return pick(r, 0, x) }

func pick[T any](r random, choices ...T) T { return choices[r.IntN(len(choices))] }

// extended returns xs with at least n elements, of which the new ones are zero.
func extended[T any](xs []T, n int) []T { return append(xs, make([]T, max(0, n-len(xs)))...) }
