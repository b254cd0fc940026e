package opt_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/kernels/kernelstest"
	"github.com/gradfold/gradfold/internal/pool/pooltest"
	"github.com/gradfold/gradfold/opt"
)

// These hashes are what the pure Go path gives on amd64. The test is that every
// other instruction set, architecture and number of workers gives them too.
const (
	trainingHash     = "60ffab69333856be8d6abf413972319a28f380f43e31db03290346e9152cbf8b"
	furtherRulesHash = "1a41110685fe7901e576026ae7afef9e1a4819a304bb264b2af041a47b1f6be7"
)

func TestATrainingRunHasTheSameBitsEverywhere(t *testing.T) {
	requireHash(t, trainingHash, func(workers int) []byte {
		return slices.Concat(trainEverything(basicRules[float32](), workers, 5), trainEverything(basicRules[float64](), workers, 5))
	})
}

// Seven steps take RAdam past its first phase.
func TestTheFurtherRulesHaveTheSameBitsEverywhere(t *testing.T) {
	requireHash(t, furtherRulesHash, func(workers int) []byte {
		return slices.Concat(trainEverything(furtherRules[float32](), workers, 7), trainEverything(furtherRules[float64](), workers, 7))
	})
}

func requireHash(t *testing.T, want string, train func(workers int) []byte) {
	kernelstest.Each(t, func(t *testing.T) {
		for _, workers := range []int{1, 3} {
			pooltest.RequireHelpers(t, workers, func() {
				sum := sha256.Sum256(train(workers))
				assert.Equal(t, want, hex.EncodeToString(sum[:]), "%d workers", workers)
			})
		}
	})
}

// trainEverything pulls weights towards noisy targets, through accumulation,
// clipping, schedules, the rules and both wrappers, and returns them as bytes.
func trainEverything[A grad.Float](rules map[string]maker[A], workers, steps int) (weights []byte) {
	var (
		ps    grad.Params[A]
		parts []opt.Optimizer[A]
	)
	ps.SetWorkers(workers)
	names := slices.Sorted(maps.Keys(rules))
	for i, name := range names {
		rows := 11 + i
		if name == "adamw" || name == "adafactor" {
			rows = 4000 // enough to be shared out
		}
		must(ps.Add(name, noise[A](i, rows*37), rows, 37))
	}
	for i, name := range names {
		part := rules[name](only(&ps, name))
		if i%3 == 0 {
			part = must(opt.NewSparse(part, opt.SparseConfig{BlockSize: 5, Adaptive: true, KeepTop: 0.4}))
		}
		parts = append(parts, part)
	}
	corrected := must(opt.NewDelayed(must(opt.Join(parts[:4]...)), opt.DelayedConfig{MaxDelay: 3, Capacity: 1, Compensation: opt.DCASGDAdaptive, Lambda: 2}))
	queued := must(opt.NewDelayed(must(opt.Join(parts[4:]...)), opt.DelayedConfig{MaxDelay: 7, Capacity: 1, Compensation: opt.StaleExponential, Factor: 1.3}))
	acc := must(grad.NewAccumulator(&ps, grad.Config{Target: 10, Scale: 0.7, MaxNorm: 3}))
	schedule := opt.Warmup(2, opt.Cosine(0.03, 0.001, 5))

	var snapshot opt.Snapshot[A]
	for batch := 1; acc.Windows() < steps; batch++ {
		var gs []grad.Grad[A]
		for p := range ps.All() {
			g := noise[A](batch, len(p.Data()))
			for i, w := range p.Data() {
				g[i] = w - g[i]
			}
			if p.Index()%2 == 0 || p.Index()%3 == batch%3 {
				gs = append(gs, p.Dense(g))
			} else {
				gs = append(gs, p.Rows([]int{batch % 11, 3, 3}, g[:3*37]))
			}
		}
		if check(acc.Add(float64(3+batch%4), gs...)); acc.Ready() {
			n := acc.Windows()
			if n%3 == 0 {
				check(corrected.Pull(&snapshot))
			}
			g := must(acc.Take())
			check(corrected.Push(&snapshot, g, schedule(n)))
			check(queued.Add(g, n))
			must(queued.Apply(schedule(n)))
		}
	}
	for p := range ps.All() {
		weights = must(binary.Append(weights, binary.LittleEndian, p.Data()))
	}
	return weights
}
