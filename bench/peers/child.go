package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
	"unsafe"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/opt"
)

// tuning is a child's environment, except where the user's says otherwise.
var tuning = []string{
	// OpenMP's threads spin between operations, for far longer than any gap
	// inside a turn. The child waits for them to stop before it ends its turn.
	"KMP_BLOCKTIME=20",

	// glibc keeps freed memory, so temporaries cost no page faults.
	"MALLOC_MMAP_THRESHOLD_=33554432",
	"MALLOC_TRIM_THRESHOLD_=1073741824",

	// Tensors get huge pages: the large ones from PyTorch, the rest from glibc.
	"THP_MEM_ALLOC_ENABLE=1",
	"GLIBC_TUNABLES=glibc.malloc.hugetlb=1",

	// JAX runs each call at once, instead of handing it to another thread.
	"JAX_CPU_ENABLE_ASYNC_DISPATCH=false",
	"JAX_PLATFORMS=cpu",
}

// overridesKernels reports whether a variable keeps OpenBLAS from choosing its best kernels.
func overridesKernels(variable string) bool {
	return strings.HasPrefix(variable, "OPENBLAS_CORETYPE=") || strings.HasPrefix(variable, "OPENBLAS_L2_SIZE=")
}

// child is a process that runs python/serve.py.
type child struct {
	about struct {
		Libraries []string
		BLAS      string
	}

	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

func startChild(python string, env []string, args ...string) (*child, error) {
	c := &child{cmd: exec.Command(python, args...)}
	c.cmd.Env = slices.Concat(env, slices.DeleteFunc(os.Environ(), overridesKernels))
	c.cmd.Stderr = os.Stderr
	var err error
	if c.requests, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	replies, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.replies = bufio.NewReader(replies)
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}
	if err := c.receive(&c.about); err != nil {
		return nil, errors.Join(err, c.close())
	}
	return c, nil
}

func (c *child) close() error { return errors.Join(c.requests.Close(), c.cmd.Wait()) }

// ask sends a request and the arrays that go with it, and decodes the reply.
func (c *child) ask(request, reply any, arrays ...[]byte) error {
	if err := json.NewEncoder(c.requests).Encode(request); err != nil {
		return fmt.Errorf("writing to Python: %w", err)
	}
	for _, array := range arrays {
		if _, err := c.requests.Write(array); err != nil {
			return fmt.Errorf("writing to Python: %w", err)
		}
	}
	return c.receive(reply)
}

func (c *child) receive(reply any) error {
	line, err := c.replies.ReadBytes('\n')
	if err != nil {
		return fmt.Errorf("no reply from Python: %w", err)
	}
	return json.Unmarshal(line, reply)
}

// settings is what a side in a child needs beside its arrays. Each uses some of it.
type settings struct {
	MicroBatches                                          int
	MaxNorm, LearningRate, Beta1, Beta2, Eps, WeightDecay float64

	Rule    string // its name in torch.optim
	Product workload.Product

	Data               string // the folder of Fashion-MNIST, or of the models
	Epochs, MicroBatch int

	Encoder, Decoder modelShape
	Model            modelWork
	NewTokens        int
}

func adamSettings(cfg opt.AdamWConfig) settings {
	return settings{
		MicroBatches: workload.MicroBatches, MaxNorm: workload.MaxNorm, LearningRate: workload.LearningRate,
		Beta1: cfg.Beta1, Beta2: cfg.Beta2, Eps: cfg.Eps, WeightDecay: cfg.WeightDecay,
	}
}

// group is a named list of arrays of one element type.
type group struct {
	Name, Type string
	Shapes     [][]int
	memory     [][]byte
}

type element interface{ float32 | float64 | int64 }

func groupOf[E element](name string, shapes [][]int, arrays ...[]E) group {
	g := group{Name: name, Type: fmt.Sprintf("%T", E(0)), Shapes: shapes}
	for _, array := range arrays {
		g.memory = append(g.memory, memoryOf(array))
	}
	return g
}

// groupsOf returns a group for each micro-batch, numbered from name0.
func groupsOf(name string, shapes [][]int, batches ...[][]float32) (groups []group) {
	for k, batch := range batches {
		groups = append(groups, groupOf(fmt.Sprint(name, k), shapes, batch...))
	}
	return groups
}

func weightsOf(set workload.Set) group {
	return groupOf("weights", set.Shapes, workload.Weights[float32](set)...)
}

func memoryOf[E element](array []E) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(array))), len(array)*int(unsafe.Sizeof(E(0))))
}

// inputs is what the sides of a row share in a child.
type inputs struct {
	Threads  int
	Settings settings
	Groups   []group
}

// load replaces the child's inputs and sides.
func (c *child) load(in inputs) error {
	var arrays [][]byte
	for _, g := range in.Groups {
		arrays = append(arrays, g.memory...)
	}
	return c.ask(struct {
		Op string
		inputs
	}{"load", in}, &struct{}{}, arrays...)
}

// remote is a side in a child, named by its module and class there, as in
// "module.Class" or "module.Class:argument".
type remote struct {
	child *child
	class string
}

type sideRequest struct {
	Op, Side         string
	Length, SlowCall time.Duration
}

func (c *child) entrant(name string, t team, class string) entrant {
	r := remote{c, class}
	return entrant{name: name, team: t, side: r, outcome: r.outcome, note: r.note}
}

func (r remote) Turn(length time.Duration) (sample rounds.Sample, err error) {
	err = r.child.ask(sideRequest{"turn", r.class, length, rounds.SlowCall}, &sample)
	return sample, err
}

func (r remote) note() (string, error) {
	var reply struct{ Note string }
	err := r.child.ask(sideRequest{Op: "note", Side: r.class}, &reply)
	return reply.Note, err
}

func (r remote) outcome() (o workload.Outcome, err error) {
	var reply struct {
		Skip  int
		Parts []struct {
			Name  string
			Sizes []int
		}
	}
	if err := r.child.ask(sideRequest{Op: "outcome", Side: r.class}, &reply); err != nil {
		return o, err
	}
	o.Skip = reply.Skip
	parts := map[string]*[][]float32{"Sum": &o.Sum, "Weights": &o.Weights, "ExpAvg": &o.ExpAvg, "ExpAvgSq": &o.ExpAvgSq}
	for _, part := range reply.Parts {
		for _, size := range part.Sizes {
			array := make([]float32, size)
			if _, err := io.ReadFull(r.child.replies, memoryOf(array)); err != nil {
				return o, fmt.Errorf("reading Python's result: %w", err)
			}
			*parts[part.Name] = append(*parts[part.Name], array)
		}
	}
	return o, nil
}
