package grad_test

import (
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
)

func TestMain(m *testing.M) {
	check(flag.Set("rapid.seed", "1"))
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func errOf[T any](_ T, err error) error { return err }

// single is a set with one parameter of zeros, "w".
func single[A grad.Float](shape ...int) (*grad.Params[A], grad.Param[A, grad.Dyn]) {
	ps := new(grad.Params[A])
	return ps, must(grad.Define(ps, "w", must(grad.Zeros[A](shape))))
}

// scalarWindow accumulates for one weight. It returns the function that adds to it.
func scalarWindow(cfg grad.Config) (*grad.Accumulator[float64], func(weight, g float64) error) {
	ps, w := single[float64](1)
	acc := must(grad.NewAccumulator(ps, cfg))
	return acc, func(weight, g float64) error { return acc.Add(weight, w.Dense([]float64{g})) }
}

func valuesOf[A grad.Float](t require.TestingT, g *grad.Gradients[A], name string) []A {
	values, ok := g.Values(name)
	require.True(t, ok, "%q has no gradient", name)
	return values
}

// resumed returns a new accumulator that has loaded a checkpoint of acc.
func resumed[A grad.Float](t *testing.T, ps *grad.Params[A], acc *grad.Accumulator[A]) *grad.Accumulator[A] {
	path, fresh := filepath.Join(t.TempDir(), "window"), must(grad.NewAccumulator(ps, acc.Config()))
	require.NoError(t, checkpoint.Save(path, acc))
	require.NoError(t, checkpoint.Load(path, fresh))
	return fresh
}

// taken closes the window and returns the gradient of "w".
func taken[A grad.Float](t require.TestingT, acc *grad.Accumulator[A]) []A {
	g, err := acc.Take()
	require.NoError(t, err)
	return valuesOf(t, g, "w")
}
