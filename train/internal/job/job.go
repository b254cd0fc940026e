// Package job is the protocol between the processes of a training job.
package job

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective"
)

// Job keeps the processes of one call in step. They come together at barriers,
// where each reports its error, and all go on or none does. So no process
// returns from the call while another waits for it.
//
// In a job of one process a barrier costs next to nothing.
type Job struct {
	ctx   context.Context
	peers grad.Collective // nil in a job of one

	stopping bool  // some process has reported an interruption or ErrStop
	broken   error // why there can be no more barriers
}

// New returns the job for a call with ctx. peers may be nil.
func New(ctx context.Context, peers grad.Collective) *Job {
	if peers != nil && peers.Size() == 1 {
		peers = nil
	}
	return &Job{ctx: ctx, peers: peers}
}

// Alone reports whether this is the only process.
func (j *Job) Alone() bool { return j.peers == nil }

// Broken reports whether communication has failed or a process has panicked.
// Every later barrier fails at once.
func (j *Job) Broken() bool { return j.broken != nil }

// Stopping reports whether the call that ends with err was interrupted or got
// ErrStop, here or on another process.
func (j *Job) Stopping(err error) bool { return j.stopping || j.isStop(err) }

func (j *Job) isStop(err error) bool {
	return err != nil && (j.ctx.Err() != nil || errors.Is(err, ErrStop))
}

// Barrier returns nil if err is nil on every process, and otherwise an error on all.
func (j *Job) Barrier(err error) error {
	if !j.Alone() {
		_, err = j.Gather(err, nil)
	}
	return err
}

// Gather is a barrier at which each process also hands round some bytes. They
// are returned by rank, even with an error, unless the job is broken.
func (j *Job) Gather(err error, mine []byte) ([][]byte, error) {
	if j.Alone() {
		return [][]byte{mine}, err
	}
	if j.Broken() {
		return nil, cmp.Or(err, j.broken)
	}
	all, failure := j.exchange(outcomeOf(err, j.isStop(err)), mine)
	if failure != nil {
		return nil, Worse(err, failure)
	}
	var worst outcome
	for rank := range all {
		var o outcome
		o, all[rank], failure = cutOutcome(all[rank])
		if failure != nil {
			return nil, Worse(err, j.Fail(failure))
		}
		j.stopping = j.stopping || o.Stopping
		if o.Severity > worst.Severity {
			worst = o
			worst.rank = rank
		}
	}
	if worst.Severity > severityOf(err) {
		err = worst
	}
	if worst.Severity == panicked {
		j.broken = err
		return nil, err
	}
	return all, err
}

// GatherValues is Gather for a small value, which travels as JSON. It returns
// no values with an error.
func GatherValues[T any](j *Job, err error, mine T) ([]T, error) {
	if j.Alone() && err == nil {
		return []T{mine}, nil
	}
	encoded, failure := json.Marshal(mine)
	all, err := j.Gather(Worse(err, failure), encoded)
	if err != nil {
		return nil, err
	}
	return decodeAll[T](j, all)
}

func decodeAll[T any](j *Job, encoded [][]byte) ([]T, error) {
	values := make([]T, len(encoded))
	for i := range encoded {
		if err := json.Unmarshal(encoded[i], &values[i]); err != nil {
			return nil, j.Fail(err)
		}
	}
	return values, nil
}

// GatherAtRoot is a barrier in a job of several processes, after which rank 0 alone
// has the values of the others.
func GatherAtRoot[T any](j *Job, err error, value T) ([]T, error) {
	mine, failure := json.Marshal(value)
	sizes, err := GatherValues(j, Worse(err, failure), len(mine))
	if err != nil {
		return nil, err
	}
	send, receive := make([][]byte, len(sizes)), make([][]byte, len(sizes))
	if j.peers.Rank() != 0 {
		send[0], sizes = mine, sizes[:1] // It receives nothing.
	}
	for rank := 1; rank < len(sizes); rank++ {
		receive[rank] = make([]byte, sizes[rank])
	}
	if err := j.peers.Exchange(context.WithoutCancel(j.ctx), send, receive); err != nil {
		return nil, j.Fail(err)
	}
	return decodeAll[T](j, receive[1:len(sizes)])
}

var errTransportPanicked = errors.New("train: the Collective panicked")

// exchange ignores the end of the context, which would break the job before
// the processes had agreed to stop and save.
func (j *Job) exchange(o outcome, mine []byte) ([][]byte, error) {
	j.broken = errTransportPanicked // until it has returned
	all, err := collective.AllGather(context.WithoutCancel(j.ctx), j.peers, append(o.encode(), mine...))
	if err != nil {
		return nil, j.Fail(err)
	}
	j.broken = nil
	return all, nil
}

// Fail breaks the job because communication has failed with err.
func (j *Job) Fail(err error) error {
	j.broken = fmt.Errorf("train: communicating with the other processes: %w", err)
	return j.broken
}

// ReportPanic tells the others, at their next barrier, that this process is panicking.
func (j *Job) ReportPanic() {
	if !j.Alone() && !j.Broken() {
		_, _ = j.exchange(outcome{Severity: panicked, Text: "panicked"}, nil) // the panic matters more than a failure to report it
	}
}

// Compare fails on all processes, with kind, unless all have the same terms.
func (j *Job) Compare(kind error, terms []string) error {
	all, err := GatherValues(j, nil, append(terms, "nothing more"))
	for rank, other := range all {
		for i := range min(len(all[0]), len(other)) {
			if all[0][i] != other[i] {
				// They may not even be in the same method, so no barrier is safe.
				j.broken = fmt.Errorf("train: %w: the processes differ: rank 0 has %s, and rank %d has %s", kind, all[0][i], rank, other[i])
				return j.broken
			}
		}
	}
	return err
}
