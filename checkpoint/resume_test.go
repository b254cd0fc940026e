package checkpoint_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
)

const (
	runLength = 18

	// After this many micro-batches every window is open, every rule has
	// stepped, Sparse holds residuals, Delayed has a queue of two, and the
	// Trainer is inside its second epoch.
	midway = 8
)

// eachRun calls check with a builder and what its unbroken run shows.
func eachRun(t *testing.T, check func(t *testing.T, name string, build func() run, unbroken []string)) {
	for name, build := range runs {
		t.Run(name, func(t *testing.T) { check(t, name, build, build().ticks(t, 0, runLength)) })
	}
}

// savedAt runs to micro-batch n, and saves there.
func savedAt(t *testing.T, u run, n int) (path string) {
	u.ticks(t, 0, n)
	path = filepath.Join(t.TempDir(), "run.safetensors")
	require.NoError(t, checkpoint.Save(path, u))
	return path
}

func TestEveryPartResumesToTheSameBits(t *testing.T) {
	stops := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10}
	if testing.Short() {
		stops = []int{4}
	}
	eachRun(t, func(t *testing.T, _ string, build func() run, unbroken []string) {
		for _, stop := range stops {
			saver, fresh, ahead := build(), build(), build()
			path := savedAt(t, saver, stop)
			ahead.ticks(t, 0, 13)
			require.NoError(t, checkpoint.Load(path, fresh))
			require.NoError(t, checkpoint.Load(path, ahead))
			for who, u := range map[string]run{"the saver": saver, "a new part": fresh, "a used part": ahead} {
				require.Equal(t, unbroken[stop:], u.ticks(t, stop, runLength), "%s, stopped at %d", who, stop)
			}
		}
	})
}

func TestEveryPartIsUnchangedAfterAFailedLoad(t *testing.T) {
	misfit := state.Prefix("absent", randomRun())
	eachRun(t, func(t *testing.T, _ string, build func() run, unbroken []string) {
		path := savedAt(t, build(), midway)
		for _, at := range []int{0, 4, 13} {
			u := build()
			u.ticks(t, 0, at)
			require.ErrorIs(t, checkpoint.Load(path, u, misfit), checkpoint.ErrMismatch)
			require.Equal(t, unbroken[at:], u.ticks(t, at, runLength), "failed at %d", at)
		}
	})
}

func TestOneRuleDoesNotLoadAnothersState(t *testing.T) {
	for from, to := range map[string]string{"adamw": "lion", "adagrad": "rowwise", "sgd": "rmsprop", "rmsprop": "sgd"} {
		err := checkpoint.Load(savedAt(t, runs[from](), midway), runs[to]())
		assert.ErrorIs(t, err, checkpoint.ErrMismatch, "%s into %s", from, to)
	}
}

const version1 = "testdata/version1.safetensors"

// A released file is never rewritten: later releases must go on opening it.
var writeTo = flag.String("write-checkpoint", "", "save every kind of part to this `file`, for a new format version")

func TestAVersion1FileGoesOnToTheSameBits(t *testing.T) {
	eachRun(t, func(t *testing.T, name string, build func() run, unbroken []string) {
		u := build()
		require.NoError(t, checkpoint.Load(version1, state.Prefix(name, u)))
		assert.Equal(t, unbroken[midway:], u.ticks(t, midway, runLength))
	})
}

func TestEveryPartIsStillSavedAsInVersion1(t *testing.T) {
	var parts []state.Part
	for name, build := range runs {
		u := build()
		u.ticks(t, 0, midway)
		parts = append(parts, state.Prefix(name, u))
	}
	path := cmp.Or(*writeTo, filepath.Join(t.TempDir(), "run.safetensors"))
	require.NoError(t, checkpoint.Save(path, parts...))
	// A part may save more than it did, since the test above shows that a file may lack it.
	releasedTensors, releasedTags := contentsOf(version1)
	tensors, tags := contentsOf(path)
	const changed = "what is saved has changed: a change of names or meaning needs a new format version"
	assert.Subset(t, tensors, releasedTensors, changed)
	assert.Subset(t, tags, releasedTags, changed)
}

// contentsOf describes each tensor of a file, and returns its metadata but for the checksum.
func contentsOf(path string) (tensors, metadata map[string]string) {
	file := must(safetensors.Open(path))
	defer file.Close()
	data, tensors := must(io.ReadAll(file.Data)), map[string]string{}
	for _, t := range file.Tensors {
		tensors[t.Name] = fmt.Sprintf("%s %v %x", t.Dtype, t.Shape, data[t.Begin:t.End])
	}
	delete(file.Metadata, "gradfold.checksum")
	return tensors, file.Metadata
}

// A file without our checksum can hold any count, size or index. A part may
// refuse it or take it, but must neither panic nor allocate what it says.
func TestNoStoredIntegerMakesAPartPanic(t *testing.T) {
	if testing.Short() {
		t.Skip("too slow under emulation")
	}
	eachRun(t, func(t *testing.T, _ string, build func() run, unbroken []string) {
		file := must(os.ReadFile(savedAt(t, build(), midway)))
		file = bytes.Replace(file, []byte("gradfold.version"), []byte("stranger.version"), 1)
		file = bytes.Replace(file, []byte("gradfold.checksum"), []byte("stranger.checksum"), 1)
		header := must(safetensors.NewReader(bytes.NewReader(file), int64(len(file))))
		_, start, _ := header.Data.Outer()
		for _, tensor := range header.Tensors {
			if tensor.Dtype != safetensors.I64 || tensor.Len() == 0 {
				continue
			}
			for _, value := range []int64{-1, 0, 7, 1 << 40, math.MaxInt64} {
				edited := slices.Clone(file)
				binary.LittleEndian.PutUint64(edited[start+tensor.Begin:], uint64(value))
				assert.NotPanics(t, func() {
					u := build()
					if err := checkpoint.LoadBytes(edited, u); err != nil {
						assert.ErrorIs(t, err, checkpoint.ErrMismatch)
						assert.Equal(t, unbroken[:4], u.ticks(t, 0, 4))
						return
					}
					for i := midway; i < midway+4; i++ {
						_, _ = u.tick(i) // nonsense may well be an error
					}
				}, "%s = %d", tensor.Name, value)
			}
		}
	})
}

func TestOnlyLoadComparesTheFrozenBase(t *testing.T) {
	on := func(base string, value float32) (*grad.Params[float32], []float32) {
		ps, w := new(grad.Params[float32]), []float32{value}
		must(ps.Add("w", w))
		ps.SetBase(base)
		return ps, w
	}
	path := filepath.Join(t.TempDir(), "run.safetensors")
	saved, _ := on("one", 7)
	require.NoError(t, checkpoint.Save(path, saved))
	for _, base := range []string{"two", ""} {
		ps, w := on(base, 0)
		assert.ErrorIs(t, checkpoint.Load(path, ps), checkpoint.ErrMismatch)
		_, err := checkpoint.LoadWeights(path, ps, checkpoint.WeightOptions{})
		require.NoError(t, err)
		assert.Equal(t, []float32{7}, w)
	}
}
