//go:build mpi

package mpi_test

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective/collectivetest"
	"github.com/gradfold/gradfold/opt"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

const (
	batches   = 13 // so that no job's ranks get equal shares
	epochs    = 3
	denseSize = 70_000 // more than one round of a join
	tableRows = 50
)

// training pulls a vector and some rows of a table towards targets that, like
// its weight, depend only on a batch's number.
type training struct {
	cfg           train.Config[float64, int]
	dense, table  []float64
	before        func(epoch, batch int) error // each batch
	spoiledNumber int                          // a batch whose gradient is NaN
}

func newTraining(t require.TestingT, c grad.Collective) *training {
	tr := &training{dense: make([]float64, denseSize), table: make([]float64, tableRows*2), spoiledNumber: -1}
	tr.dense[0] = float64(c.Rank()) // Only rank 0's weights may count.
	ps := new(grad.Params[float64])
	dense, err := ps.Add("dense", tr.dense)
	require.NoError(t, err)
	table, err := ps.Add("table", tr.table, tableRows, 2)
	require.NoError(t, err)
	sgd, err := opt.NewSGD(ps, opt.SGDConfig{Momentum: 0.9})
	require.NoError(t, err)

	gradient := make([]float64, denseSize)
	model := train.Func(func(ctx context.Context, number int) (out train.Output[float64], err error) {
		if tr.before != nil {
			if err := tr.before(train.BatchOf(ctx)); err != nil {
				return out, err
			}
		}
		random := rand.New(rand.NewPCG(uint64(number), 0))
		for i, w := range tr.dense {
			gradient[i] = w - random.Float64()
		}
		if number == tr.spoiledNumber {
			gradient[denseSize/2] = math.NaN()
		}
		row := random.IntN(tableRows / 10)
		out.Grads = []grad.Grad[float64]{dense.Dense(gradient), table.Rows([]int{row}, []float64{tr.table[2*row] - 1, random.Float64()})}
		out.Weight, out.Loss = float64(1+random.IntN(100)), gradient[0]*gradient[0]
		return out, nil
	})
	numbers := make([]int, batches)
	for i := range numbers {
		numbers[i] = i
	}
	tr.cfg = train.Config[float64, int]{
		Devices: []train.Model[float64, int]{model}, Optimizer: sgd, Schedule: opt.Constant(0.1),
		Accumulation: grad.Config{Steps: 2, MaxNorm: 100}, Epochs: epochs, Collective: c,
		Train: train.Shard(train.Slice(numbers), c.Rank(), c.Size()),
	}
	return tr
}

func (tr *training) fit(ctx context.Context) ([]train.Summary, error) {
	trainer, err := train.New(tr.cfg)
	if err != nil {
		return nil, err
	}
	return trainer.Fit(ctx)
}

func (tr *training) weights() []float64 { return slices.Concat(tr.dense, tr.table) }

func (tr *training) bits() string {
	h := fnv.New64a()
	_ = binary.Write(h, binary.LittleEndian, tr.weights()) // A hash takes anything.
	return fmt.Sprintf("bits %016x", h.Sum64())
}

// inMemory returns the bits of an undisturbed run of n ranks, without MPI.
func inMemory(t *testing.T, n int) (bits string) {
	require.NoError(t, errors.Join(collectivetest.Run(collectivetest.Group(n), func(m *collectivetest.Member) error {
		tr := newTraining(t, m)
		_, err := tr.fit(t.Context())
		if m.Rank() == 0 {
			bits = tr.bits()
		}
		return err
	})...))
	return bits
}

func requireBits(t *testing.T, out string, n int) {
	t.Helper()
	require.Equal(t, slices.Repeat([]string{inMemory(t, n)}, n), regexp.MustCompile(`bits \w+`).FindAllString(out, -1), out)
}

func (p process) last() bool { return p.Rank() == p.Size()-1 }

// likeOneProcess requires the weights of one process that gets all the data, in
// windows as large as the job's.
func (p process) likeOneProcess(tr *training, data []int) {
	alone := newTraining(p, collectivetest.Group(1)[0])
	alone.cfg.Accumulation.Steps *= p.Size()
	alone.cfg.MaxSkips, alone.spoiledNumber = tr.cfg.MaxSkips, tr.spoiledNumber
	if data != nil {
		alone.cfg.Train = train.Slice(data)
	}
	_, err := alone.fit(context.Background())
	require.NoError(p, err)
	want := alone.weights()
	require.NotZero(p, want[1])
	require.Less(p, floats.Distance(want, tr.weights(), 2), 1e-10)
}

var troubles = define("troubles", func(p process) {
	ctx := context.Background()

	uneven := newTraining(p, p.Comm)
	_, err := uneven.fit(ctx)
	require.NoError(p, err)
	p.likeOneProcess(uneven, nil)
	fmt.Println(uneven.bits())

	idle := newTraining(p, p.Comm)
	if idle.cfg.Train = train.Slice[int](nil); p.last() {
		idle.cfg.Train = train.Slice([]int{4, 5})
	}
	_, err = idle.fit(ctx)
	require.NoError(p, err)
	p.likeOneProcess(idle, []int{4, 5})

	spoiled := newTraining(p, p.Comm)
	spoiled.spoiledNumber, spoiled.cfg.MaxSkips = 1, 1
	summaries, err := spoiled.fit(ctx)
	require.NoError(p, err)
	require.Equal(p, 1, summaries[0].Skipped)
	p.likeOneProcess(spoiled, nil)

	failing := newTraining(p, p.Comm)
	failing.before = func(epoch, _ int) error {
		if p.last() && epoch == 1 {
			return errors.New("the disk is on fire")
		}
		return nil
	}
	_, err = failing.fit(ctx)
	require.ErrorContains(p, err, "the disk is on fire")

	var ps grad.Params[float32]
	_, err = ps.Add(fmt.Sprint("last: ", p.last()), make([]float32, 1))
	require.NoError(p, err)
	acc, err := grad.NewAccumulator(&ps, grad.Config{Steps: 1})
	require.NoError(p, err)
	require.ErrorIs(p, acc.AllReduce(ctx, p.Comm), grad.ErrParam)
})

func TestUnevenDataNoDataANaNAnErrorAndOtherParametersHangNothing(t *testing.T) {
	eachSize(t, func(t *testing.T, n int) { requireBits(t, troubles.succeeds(t, n), n) })
}

// resumable trains with checkpoints in args[0]. In the middle of the second
// epoch, its last rank meets the fate in args[1].
var resumable = define("resumable", func(p process) {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	defer stop()
	tr, fate := newTraining(p, p.Comm), p.args[1]
	tr.cfg.Checkpoints = train.Checkpoints{Dir: p.args[0], Keep: 2}
	tr.cfg.Observers = []train.Observer{func(e train.Event) error {
		if e.Kind == train.Resumed && p.Rank() == 0 {
			fmt.Printf("resumed in epoch %d after batch %d\n", e.Position.Epoch, e.Position.Batch)
		}
		return nil
	}}
	switch fate {
	case "kill":
		tr.cfg.Checkpoints.Every = 1
	case "one epoch":
		tr.cfg.Epochs = 1
	}
	tr.before = func(epoch, batch int) error {
		switch {
		case !p.last() || epoch != 1:
		case fate == "kill" && batch == 2:
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		case fate == "signal" && batch == 1:
			require.NoError(p, syscall.Kill(os.Getpid(), syscall.SIGUSR1))
			<-ctx.Done()
		}
		return nil
	}
	if _, err := tr.fit(ctx); err != nil {
		fmt.Printf("rank %d stopped: %v\n", p.Rank(), err)
	} else {
		fmt.Println(tr.bits())
	}
})

func TestAKilledRankEndsTheJobWhichRestartsToTheSameBits(t *testing.T) {
	eachSize(t, func(t *testing.T, n int) {
		dir := t.TempDir()
		out, _ := resumable.fails(t, n, dir, "kill")
		assert.NotContains(t, out, "closed")
		out = resumable.succeeds(t, n, dir, "none")
		assert.Contains(t, out, "resumed in epoch 1 after batch 2")
		requireBits(t, out, n)
	})
}

func TestASignalOnOneRankSavesAndStopsAll(t *testing.T) {
	const n = 3
	dir := t.TempDir()
	out := resumable.succeeds(t, n, dir, "signal")
	assert.Len(t, regexp.MustCompile(`stopped: .*context canceled`).FindAllString(out, -1), n, out)

	out = resumable.succeeds(t, 2, dir, "none")
	assert.Len(t, regexp.MustCompile(`stopped: .*3 processes`).FindAllString(out, -1), 2, "another number of ranks in mid-epoch:\n%s", out)

	out = resumable.succeeds(t, n, dir, "none")
	assert.Contains(t, out, "resumed in epoch 1 after batch 2")
	requireBits(t, out, n)
}

// perRank trains in args[0] up to step args[1], and draws a number of its own for each batch.
var perRank = define("per rank", func(p process) {
	tr, random := newTraining(p, p.Comm), rand.NewPCG(uint64(p.Rank()), 0)
	tr.cfg.Checkpoints = train.Checkpoints{Dir: p.args[0], PerRank: []state.Part{state.Binary("random", random)}}
	tr.before = func(int, int) error { random.Uint64(); return nil }
	var err error
	tr.cfg.MaxSteps, err = strconv.Atoi(p.args[1])
	require.NoError(p, err)
	_, err = tr.fit(context.Background())
	require.NoError(p, err)
	fmt.Printf("rank %d draws %d with %s\n", p.Rank(), random.Uint64(), tr.bits())
})

func TestAnExtendedJobGivesEachRankItsOwnStateBack(t *testing.T) {
	draws := func(dir, steps string) []string {
		return regexp.MustCompile(`rank \d draws \d+ with bits \w+`).FindAllString(perRank.succeeds(t, 3, dir, steps), -1)
	}
	dir, want := t.TempDir(), draws(t.TempDir(), "5")
	require.Len(t, want, 3)
	assert.NotSubset(t, want, draws(dir, "1"))
	assert.ElementsMatch(t, want, draws(dir, "5"))
}

func TestAnotherNumberOfRanksResumesBetweenEpochs(t *testing.T) {
	dir := t.TempDir()
	resumable.succeeds(t, 2, dir, "one epoch")
	out := resumable.succeeds(t, 4, dir, "none")
	assert.Contains(t, out, "resumed in epoch 1 after batch 0")
	bits := regexp.MustCompile(`bits \w+`).FindAllString(out, -1)
	require.Len(t, bits, 4, out)
	assert.Len(t, slices.Compact(bits), 1)
}
