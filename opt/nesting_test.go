package opt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
)

// opaque is a user's wrapper, which hides the type of what it holds.
type opaque struct{ opt.Optimizer[float64] }

// prefixing is a user's wrapper that keeps the names of what it holds apart by itself.
type prefixing struct{ opt.Optimizer[float64] }

func (p prefixing) State(r *state.Registry) { state.Prefix("mine", p.Optimizer).State(r) }

// nest returns four wrappers around SGD, with between put between the two pairs.
// Three gradients of 1 leave 1 in the outer residual and 2 in the inner one.
func nest(between func(opt.Optimizer[float64]) opt.Optimizer[float64]) *opt.Delayed[float64] {
	cfg := opt.DelayedConfig{MaxDelay: 1, Capacity: 1, Compensation: opt.DCASGDAdaptive, Lambda: 1}
	ps, _ := single([]float64{0})
	inner := must(opt.NewDelayed(must(opt.NewSparse(plainSGD(ps), opt.SparseConfig{Threshold: 2.5})), cfg))
	return must(opt.NewDelayed(must(opt.NewSparse(between(inner), opt.SparseConfig{Threshold: 1.5})), cfg))
}

var betweens = map[string]func(opt.Optimizer[float64]) opt.Optimizer[float64]{
	"ours":      func(o opt.Optimizer[float64]) opt.Optimizer[float64] { return must(opt.ScaleLR(must(opt.Join(o)), 1)) },
	"prefixing": func(o opt.Optimizer[float64]) opt.Optimizer[float64] { return prefixing{o} },
	"opaque":    func(o opt.Optimizer[float64]) opt.Optimizer[float64] { return opaque{o} },
}

func requireResumesAfterThreeOnes(t *testing.T, path string, resumed *opt.Delayed[float64]) {
	t.Helper()
	require.NoError(t, checkpoint.Load(path, resumed))
	step(t, resumed, 1, grad.Named("w", []float64{1}))
	w, _ := resumed.Params().Lookup("w")
	assert.Equal(t, []float64{-4}, w.Data())
	assert.Equal(t, 4, resumed.Stats().Applied)
}

func TestWrappersOfOneKindShareACheckpointWhenNested(t *testing.T) {
	for name, between := range betweens {
		t.Run(name, func(t *testing.T) {
			saved := nest(between)
			for range 3 {
				step(t, saved, 1, grad.Named("w", []float64{1}))
			}
			requireResumesAfterThreeOnes(t, save(t, saved), nest(between))
		})
	}
}

// The first release wrote these files, after the same three steps. Never write them again.
func TestNestedWrappersOpenTheFilesOfTheFirstRelease(t *testing.T) {
	for _, name := range []string{"ours", "prefixing"} {
		requireResumesAfterThreeOnes(t, "testdata/nested-"+name+"-version1.safetensors", nest(betweens[name]))
	}
}

func TestDelayedWrappersOfEmptyGroupsShareACheckpoint(t *testing.T) {
	ps, _ := single([]float64{0})
	o := must(opt.Join[float64](plainSGD(ps), delayedSGD(only(ps), opt.StaleLinear, 0), delayedSGD(only(ps), opt.StaleLinear, 0)))
	require.NoError(t, checkpoint.Load(save(t, o), o))
}
