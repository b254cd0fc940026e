package train_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

// The run in this file also wrote testdata/release2, so it must stay as it is, and
// use only the API of the second release.

// withEverything is a job of network for 14 steps, with bfloat16 moments, an
// average, a plateau, and a random generator for each process.
func withEverything(dir string, processes int) (*job, []*rand.PCG) {
	j := networks(processes, grad.Config{Steps: 2, MaxNorm: 1}, uneven(19, 11), dir)
	var randoms []*rand.PCG
	for rank, r := range j.rigs {
		adam := opt.DefaultAdamW()
		adam.Moments = opt.BFloat16
		ema := must(opt.NewEMA(must(opt.NewAdamW(r.cfg.Optimizer.Params(), adam)), opt.EMAConfig{Decay: 0.75}))
		r.cfg.Optimizer, r.cfg.Average = ema, ema
		r.cfg.Plateau = must(opt.NewPlateau(opt.PlateauConfig{Factor: 0.5, Patience: 1, Threshold: 0.6}))
		r.cfg.Epochs, r.cfg.MaxSteps, r.cfg.ValidEvery, r.cfg.Monitor.Metric = 0, 14, 2, "abs"
		randoms = append(randoms, rand.NewPCG(uint64(rank), 5))
		r.cfg.Checkpoints.PerRank, r.cfg.Checkpoints.Keep = []state.Part{state.Binary("random", randoms[rank])}, 1
	}
	return j, randoms
}

// outcome is the bits of a finished run's weights, its average, and its plateau's rate.
func outcome(r *rig) (text string) {
	must(0, r.cfg.Average.WithAverage(func() error { text = fmt.Sprintf("%x\n", r.w); return nil }))
	return fmt.Sprintf("%x\n%s[%x]\n", r.w, text, r.cfg.Plateau.Rate(1))
}
