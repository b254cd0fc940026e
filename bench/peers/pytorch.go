package main

import (
	"bufio"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"
	"unsafe"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/bench/internal/workload"
	"github.com/gradfold/gradfold/opt"
)

//go:embed pytorch.py
var script string

// tuning is PyTorch's environment, except where the user's says otherwise.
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
}

// pytorch is the child process that runs pytorch.py.
type pytorch struct {
	about struct{ Torch, Python, Capability string }

	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Reader
}

func startPyTorch(python string) (*pytorch, error) {
	if python == "" {
		return nil, errors.New("set GRADFOLD_PYTHON to a Python that has torch and numpy, or pick -rows that need none, such as -rows ^add")
	}
	p := &pytorch{cmd: exec.Command(python, "-c", script)}
	p.cmd.Env = slices.Concat(tuning, os.Environ())
	p.cmd.Stderr = os.Stderr
	var err error
	if p.requests, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	replies, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	p.replies = bufio.NewReader(replies)
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("starting GRADFOLD_PYTHON: %w", err)
	}
	if err := p.receive(&p.about); err != nil {
		return nil, errors.Join(fmt.Errorf("%s needs torch and numpy: %w", python, err), p.close())
	}
	return p, nil
}

func (p *pytorch) close() error { return errors.Join(p.requests.Close(), p.cmd.Wait()) }

// ask sends a request and the tensors that go with it, and decodes the reply.
func (p *pytorch) ask(request, reply any, tensors ...[]byte) error {
	if err := json.NewEncoder(p.requests).Encode(request); err != nil {
		return fmt.Errorf("writing to PyTorch: %w", err)
	}
	for _, tensor := range tensors {
		if _, err := p.requests.Write(tensor); err != nil {
			return fmt.Errorf("writing to PyTorch: %w", err)
		}
	}
	return p.receive(reply)
}

func (p *pytorch) receive(reply any) error {
	line, err := p.replies.ReadBytes('\n')
	if err != nil {
		return fmt.Errorf("no reply from PyTorch: %w", err)
	}
	return json.Unmarshal(line, reply)
}

// inputs describes a row to PyTorch.
type inputs struct {
	Op       string
	Threads  int
	Shapes   [][]int
	Scale    float64 // for the gradients
	Settings settings

	BatchRows, Windows int // of a table
}

type settings struct {
	MicroBatches                                          int
	MaxNorm, LearningRate, Beta1, Beta2, Eps, WeightDecay float64
}

func newInputs(set workload.Set, threads int, scale float64, cfg opt.AdamWConfig) inputs {
	return inputs{Op: "load", Threads: threads, Shapes: set.Shapes, Scale: scale, Settings: settings{
		workload.MicroBatches, workload.MaxNorm, workload.LearningRate, cfg.Beta1, cfg.Beta2, cfg.Eps, cfg.WeightDecay,
	}}
}

// loadDense replaces the child's inputs and sides.
func (p *pytorch) loadDense(set workload.Set, batches workload.Batches[float32], threads int, scale float64) error {
	tensors := slices.Concat(workload.Weights[float32](set), slices.Concat(batches[:]...))
	return p.ask(newInputs(set, threads, scale, workload.AdamW()), &struct{}{}, memoryOf(tensors)...)
}

// loadTable is loadDense for the sparse window.
func (p *pytorch) loadTable(t *workload.Table, threads int) error {
	request := newInputs(t.Set(), threads, 1.0/workload.MicroBatches, workload.Adam())
	request.BatchRows, request.Windows = workload.BatchRows, workload.TableWindows
	var indexes [][]int64
	for _, window := range t.Index {
		for _, index := range window {
			wide := make([]int64, len(index))
			for i, row := range index {
				wide[i] = int64(row)
			}
			indexes = append(indexes, wide)
		}
	}
	floats := slices.Concat(workload.Weights[float32](t.Set()), t.Values[:])
	return p.ask(request, &struct{}{}, slices.Concat(memoryOf(floats), memoryOf(indexes))...)
}

// memoryOf views each tensor as bytes.
func memoryOf[E float32 | int64](tensors [][]E) [][]byte {
	views := make([][]byte, len(tensors))
	for i, t := range tensors {
		views[i] = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(t))), len(t)*int(unsafe.Sizeof(t[0])))
	}
	return views
}

// remote is a side in the child, named by its class there.
type remote struct {
	child *pytorch
	class string
	set   workload.Set
}

type sideRequest struct {
	Op, Side         string
	Length, SlowCall time.Duration
}

func (p *pytorch) entrant(name string, t team, class string, set workload.Set) entrant {
	r := remote{p, class, set}
	return entrant{name: name, team: t, side: r, outcome: r.outcome}
}

func (r remote) Turn(length time.Duration) (sample rounds.Sample, err error) {
	err = r.child.ask(sideRequest{"turn", r.class, length, rounds.SlowCall}, &sample)
	return sample, err
}

func (r remote) outcome() (o workload.Outcome, err error) {
	if err := r.child.ask(sideRequest{Op: "outcome", Side: r.class}, &struct{}{}); err != nil {
		return o, err
	}
	for _, part := range []*[][]float32{&o.Weights, &o.ExpAvg, &o.ExpAvgSq} {
		*part = workload.Zeros[float32](r.set)
		for _, tensor := range memoryOf(*part) {
			if _, err := io.ReadFull(r.child.replies, tensor); err != nil {
				return o, fmt.Errorf("reading PyTorch's result: %w", err)
			}
		}
	}
	return o, nil
}
