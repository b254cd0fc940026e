package train

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective"
)

// job keeps the processes of one call in step. They come together in meetings,
// where each says how it has fared, and all go on or none does. So no process
// returns from the call while another waits for it.
//
// Without peers it is a job of one, and a meeting costs next to nothing.
type job struct {
	ctx   context.Context
	peers grad.Collective
	rank  int

	halted bool // some process has reported an error that halts
	broken bool // there can be no more meetings
}

// meet returns nil if err is nil on every process, and otherwise an error on all.
func (j *job) meet(err error) error {
	if j.peers != nil {
		_, err = j.gather(err, nil)
	}
	return err
}

// gather is a meeting at which each process also hands round some bytes. They
// are returned by rank, even with an error, unless the job is broken.
func (j *job) gather(err error, mine []byte) ([][]byte, error) {
	if j.peers == nil {
		return [][]byte{mine}, err
	}
	all, failure := j.exchange(outcomeOf(err, j.halts(err)), mine)
	if failure != nil {
		return nil, graver(err, failure)
	}
	var worst outcome
	for rank := range all {
		var o outcome
		if o, all[rank], failure = cutOutcome(all[rank]); failure != nil {
			return nil, graver(err, j.fail(failure))
		}
		j.halted = j.halted || o.halts
		j.broken = j.broken || o.gravity == panicked
		if o.rank = rank; o.gravity > worst.gravity {
			worst = o
		}
	}
	if worst.gravity > gravityOf(err) {
		err = worst
	}
	if j.broken {
		return nil, err
	}
	return all, err
}

// halts reports whether err is an interruption or ErrStop, on which Fit saves.
func (j *job) halts(err error) bool {
	return err != nil && (j.ctx.Err() != nil || errors.Is(err, ErrStop))
}

// exchange ignores the end of the context, which would break the job before
// the processes had agreed to stop and save.
func (j *job) exchange(o outcome, mine []byte) ([][]byte, error) {
	j.broken = true // and stays so if the transport panics
	all, err := collective.AllGather(context.WithoutCancel(j.ctx), j.peers, append(o.encode(), mine...))
	if err != nil {
		return nil, j.fail(err)
	}
	j.broken = false
	return all, nil
}

// fail ends the job's meetings because communication has failed.
func (j *job) fail(err error) error {
	j.broken = true
	return fmt.Errorf("train: communicating with the other processes: %w", err)
}

// desert tells the others, at their next meeting, that this process is panicking.
func (j *job) desert() {
	if j.peers != nil && !j.broken {
		_, _ = j.exchange(outcome{gravity: panicked, text: "panicked"}, nil) // the panic is the news here
	}
}

// compare fails on all processes, with kind, unless all have the same terms.
func (j *job) compare(kind error, terms []string) error {
	mine, err := json.Marshal(terms)
	all, err := j.gather(err, mine)
	if err != nil {
		return err
	}
	for rank := range all {
		if slices.Equal(all[rank], all[0]) {
			continue
		}
		var first, other []string
		if err := errors.Join(json.Unmarshal(all[0], &first), json.Unmarshal(all[rank], &other)); err != nil {
			return j.fail(err)
		}
		first, other = append(first, "nothing more"), append(other, "nothing more")
		i := 0
		for i < min(len(first), len(other))-1 && first[i] == other[i] {
			i++
		}
		j.broken = true // they may not even be in the same method
		return fmt.Errorf("train: %w: the processes differ: rank 0 has %s, and rank %d has %s", kind, first[i], rank, other[i])
	}
	return nil
}
