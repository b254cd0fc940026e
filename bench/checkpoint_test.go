package bench_test

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/state"
)

// gibibyte is 1 GiB of state in 64 tensors. They are bytes, so that the plain
// sides can use the same memory; a checkpoint treats floats no differently.
type gibibyte []byte

func (g gibibyte) State(r *state.Registry) {
	size := len(g) / 64
	for i := range 64 {
		state.Tensor(r, strconv.Itoa(i), g[i*size:][:size])
	}
}

func (g gibibyte) writePlain(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = file.Write(g)
	return errors.Join(err, file.Sync(), file.Close())
}

func (g gibibyte) readPlain(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	_, err = io.ReadFull(file, g)
	return errors.Join(err, file.Close())
}

// BenchmarkCheckpoint times Save beside one write and fsync of the same bytes,
// and Load beside one read of them into the same memory, from the page cache.
// It needs 2 GiB in the temporary folder, whose disk it measures.
func BenchmarkCheckpoint(b *testing.B) {
	data := make(gibibyte, 1<<30)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // so that no file system can compress it
	dir := b.TempDir()
	ours, plain := filepath.Join(dir, "run.safetensors"), filepath.Join(dir, "plain")
	save := func() error { return checkpoint.Save(ours, data) }
	write := func() error { return data.writePlain(plain) }
	require.NoError(b, errors.Join(save(), write()))

	b.Run("Save", func(b *testing.B) {
		// Neither side is charged for freeing the last turn's file.
		againstPlainFile(b, 1,
			rounds.Work{Prepare: func() error { return os.Remove(ours) }, Call: save},
			rounds.Work{Prepare: func() error { return os.Remove(plain) }, Call: write})
	})
	b.Run("Load", func(b *testing.B) {
		againstPlainFile(b, 2,
			rounds.Work{Call: func() error { return checkpoint.Load(ours, data) }},
			rounds.Work{Call: func() error { return data.readPlain(plain) }})
	})
}

// againstPlainFile reports the speed of each of ours' passes over the file as a
// share of the plain side's, and all that one call of ours allocates.
func againstPlainFile(b *testing.B, passes float64, ours, plain rounds.Work) {
	match, err := rounds.Start(0, ours, plain)
	require.NoError(b, err)
	for b.Loop() {
		require.NoError(b, match.Round())
	}
	_, bytes := match.Series[0].Allocations()
	b.ReportMetric(match.Series[0].Time().Median, "ns/op")
	b.ReportMetric(match.Series[1].Time().Median, "plain-ns/op")
	b.ReportMetric(100*passes*match.Series[1].Over(match.Series[0]).Median, "%-of-plain")
	b.ReportMetric(bytes/(1<<20), "extra-MiB")
}

// BenchmarkLongShape times the refusal of a header that is one long shape.
func BenchmarkLongShape(b *testing.B) {
	for _, size := range []int{9_900_000, 99_000_000} {
		b.Run(fmt.Sprint("bytes=", size), func(b *testing.B) {
			header := `{"w":{"dtype":"F32","shape":[` + strings.Repeat("1,", size/2) + `1],"data_offsets":[0,0]}}`
			path := filepath.Join(b.TempDir(), "long.safetensors")
			require.NoError(b, os.WriteFile(path, append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), 0o600))
			b.ReportAllocs()
			var err error
			for b.Loop() {
				err = checkpoint.Load(path)
			}
			require.ErrorIs(b, err, checkpoint.ErrCorrupt)
			b.ReportMetric(float64(len(err.Error())), "message-bytes")
		})
	}
}
