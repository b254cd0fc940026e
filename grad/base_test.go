package grad_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
)

// onBase returns a set of two parameters, whose names start with prefix and whose values are x.
func onBase(fingerprint, prefix string, x float32) *grad.Params[float32] {
	ps := new(grad.Params[float32])
	ps.SetBase(fingerprint)
	must(ps.Add(prefix+"a", []float32{x}))
	must(ps.Add(prefix+"b", []float32{x}))
	return ps
}

func only(ps *grad.Params[float32], index int) *grad.Params[float32] {
	return ps.Select(func(p grad.Param[float32, grad.Dyn]) bool { return p.Index() == index })
}

func TestCheckpointLoadsOnlyOnItsOwnBase(t *testing.T) {
	path, bases := filepath.Join(t.TempDir(), "file"), []string{"", "one", "two"}
	for _, saved := range bases {
		require.NoError(t, checkpoint.Save(path, onBase(saved, "", 1).Clone()))
		for _, loading := range bases {
			ps := onBase(loading, "", 0)
			err := checkpoint.Load(path, only(ps, 1))
			b, _ := ps.Lookup("b")
			if saved == loading {
				require.NoError(t, err)
				require.Equal(t, []float32{1}, b.Data())
			} else {
				require.ErrorIs(t, err, checkpoint.ErrMismatch)
				require.ErrorContains(t, err, "base")
				require.Equal(t, []float32{0}, b.Data())
			}
		}
	}
}

func TestSetsAndViewsWithBasesShareAFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	adapter, other, head := onBase("one", "adapter.", 1), onBase("two", "other.", 1), onBase("", "head.", 1)
	require.NoError(t, checkpoint.Save(path, only(adapter, 0), only(adapter, 1), other, head))
	require.NoError(t, checkpoint.Load(path, head, other, adapter))
	other.SetBase("one")
	require.ErrorIs(t, checkpoint.Load(path, head, adapter, other), checkpoint.ErrMismatch)
}

func TestHasKnowsViewsAndClones(t *testing.T) {
	ps := onBase("", "", 0)
	a, _ := ps.Lookup("a")
	b, _ := only(ps, 1).Lookup("b")
	cloned, _ := ps.Clone().Lookup("b")
	stranger, _ := onBase("", "", 0).Lookup("a")
	view := only(ps, 1)
	require.True(t, ps.Has(a) && ps.Has(b) && view.Has(b))
	require.False(t, view.Has(a) || view.Clone().Has(b) || ps.Has(cloned) || ps.Has(stranger) || ps.Has(grad.Param[float32, grad.Dyn]{}))
	require.False(t, (*grad.Params[float32])(nil).Has(a) || new(grad.Params[float32]).Has(a))
	require.Zero(t, testing.AllocsPerRun(10, func() { view.Has(b) }))
}
