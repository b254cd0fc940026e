package train_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/train"
)

type results = map[string]float64

// scoring is stepping with a Score of the distance of w from 7, which the Monitor follows.
func scoring(dir string, maxSteps int) *rig {
	r := stepping(dir, maxSteps)
	r.cfg.Monitor.Metric = "distance"
	r.cfg.Score = func(context.Context) (results, error) { return results{"distance": math.Abs(r.w[0] - 7)}, nil }
	return r
}

func TestScoreSeesTheValidatedWeightsAndDecidesTheBestFile(t *testing.T) {
	for _, hasValid := range []bool{true, false} {
		dir := t.TempDir()
		r := scoring(dir, 99)
		doubled(r)
		r.cfg.Patience = 1
		want := train.Summary{Steps: 2, Loss: -1, ValidLoss: 1, ValidMetrics: results{"distance": 3, "w": 4}}
		if !hasValid {
			r.cfg.Valid, want.ValidLoss, want.ValidMetrics = nil, 0, results{"distance": 3}
		}
		r.mustFit(t)
		var best []string
		for _, e := range r.of(train.ValidDone) {
			best = append(best, e.Best)
		}
		assert.Equal(t, want, r.of(train.ValidDone)[0].Summary)
		assert.Equal(t, []string{bestPath(dir), bestPath(dir), ""}, best, "of the distances 3, 1 and 5")
		assert.Equal(t, 8.0, bestWeight(t, dir))
	}
}

func TestEpochDoneNamesTheBestFileWhenItIsReplaced(t *testing.T) {
	dir := t.TempDir()
	r := validating(saving(dir, 0), 2, 3, 1)
	r.mustFit(t)
	for i, e := range r.of(train.EpochDone) {
		assert.Equal(t, []string{bestPath(dir), "", bestPath(dir)}[i], e.Best)
	}
}

func TestRankZeroScoresForTheWholeJob(t *testing.T) {
	j := jobOf(scoring("", 99), scoring("", 99), scoring("", 99))
	j.rigs[1].cfg.Score, j.rigs[2].cfg.Score = nil, func(context.Context) (results, error) { return nil, errBoom }
	for _, r := range j.rigs {
		r.cfg.Valid, r.cfg.Patience = nil, 1
	}
	j.mustFit(t)
	assert.Equal(t, story(j.rigs[0]), story(j.rigs[1]))
	assert.Equal(t, 8.0, j.rigs[1].w[0], "the distance at step 8 is that at step 6")

	j = jobOf(scoring("", 9), scoring("", 9))
	j.rigs[0].cfg.Score = nil
	j.mustFail(t, grad.ErrConfig, "rank 1 has a Score")
}

func TestARunWhoseScoreFailsIsSavedAndScoredAgain(t *testing.T) {
	for _, fail := range []func() error{returning(errBoom), func() error { panic("boom") }} {
		dir := t.TempDir()
		r := scoring(dir, 4)
		r.cfg.Score = func(context.Context) (results, error) { return nil, fail() }
		assert.ErrorContains(t, jobOf(r).fit()[0], "boom")
		r = scoring(dir, 4)
		r.mustFit(t)
		assert.Equal(t, []string{"Resumed 0/2/2", "ValidDone 0/2/2"}, trace(r.events[:2]))
	}
}

func TestScoreCannotHideAMetricOrLackTheMonitoredOne(t *testing.T) {
	for name, message := range map[string]string{"w": `named "w"`, "": `named ""`, "other": `its metrics are ["other" "w"]`} {
		r := scoring("", 4)
		r.cfg.Score = func(context.Context) (results, error) { return results{name: nan}, nil }
		err := second(r.fit())
		assert.ErrorIs(t, err, grad.ErrConfig)
		assert.ErrorContains(t, err, message)
	}
}

func TestIntervalSavesAfterTheFirstStepThatEndsSoLongAfterTheLastSave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := scalar(2, slice(make([]float64, 18)...))
		r.cfg.Checkpoints = train.Checkpoints{Dir: t.TempDir(), Every: 4, Interval: 5 * time.Minute}
		r.before = func(context.Context, int, int) error { time.Sleep(time.Minute); return nil }
		r.trainer()
		time.Sleep(time.Hour)
		r.mustFit(t)
		assert.Equal(t, []string{"Saved 0/6/3", "Saved 0/8/4", "Saved 0/14/7", "Saved 0/16/8", "Saved 1/0/9"}, trace(r.of(train.Saved)))
	})
}
