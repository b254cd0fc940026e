package train

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

// A checkpoint holds each process's Checkpoints.PerRank under this prefix and its rank.
const rankPrefix = "gradfold.rank."

// partFunc makes a state.Part of a function.
type partFunc func(*state.Registry)

func (f partFunc) State(r *state.Registry) { f(r) }

// perRankState is this process's PerRank, under its prefix.
func (t *Trainer[A, B]) perRankState() state.Part {
	return partFunc(func(r *state.Registry) {
		if t.perRankAtWindowStart != nil && !r.Loading() {
			t.perRankAtWindowStart.State(r)
			return
		}
		for _, part := range t.cfg.Checkpoints.PerRank {
			state.Prefix(rankPrefix+strconv.Itoa(t.rank), part).State(r)
		}
	})
}

// rememberPerRank copies PerRank when a window of a job begins. A checkpoint
// leaves out such a window while it is open, so it must not hold its effects.
func (t *Trainer[A, B]) rememberPerRank() error {
	if t.size == 1 || len(t.cfg.Checkpoints.PerRank) == 0 || t.perRankAtWindowStart != nil {
		return nil
	}
	copied, err := snapshot.Take(t.perRankState())
	if err != nil {
		return fmt.Errorf("train: Checkpoints.PerRank: %w", err)
	}
	t.perRankAtWindowStart = copied
	return nil
}

// gatherPerRank returns, on rank 0, the PerRank of the other processes, if rank 0
// wants to save.
func (s *saver[A, B]) gatherPerRank(wanted bool) (others []state.Part, err error) {
	if wanted, err = s.job.Any(wanted); !wanted || err != nil {
		return nil, err
	}
	var mine []byte
	if s.rank != 0 {
		copied, failure := snapshot.Take(s.perRankState())
		mine, err = copied.Encode()
		if err = cmp.Or(failure, err); err != nil {
			err = fmt.Errorf("train: saving Checkpoints.PerRank: %w", err)
		}
	}
	all, err := s.job.GatherAtRoot(err, mine)
	for _, encoded := range all {
		if len(encoded) == 0 {
			continue
		}
		other, err := snapshot.Decode(encoded)
		if err != nil {
			return nil, fmt.Errorf("train: saving Checkpoints.PerRank: %w", err)
		}
		others = append(others, other)
	}
	return others, err
}

// otherRanksIn returns parts that load the other processes' PerRank from a file.
// The load fails if some of that state has no process to go to.
func (s *saver[A, B]) otherRanksIn(h safetensors.Header) []state.Part {
	if !s.anyPerRank {
		return nil
	}
	ranks := 0
	others := snapshot.Blank(h, func(name string) bool {
		rest, isPerRank := strings.CutPrefix(name, rankPrefix)
		digits, _, _ := strings.Cut(rest, ".")
		rank, err := strconv.Atoi(digits)
		if !isPerRank || err != nil {
			return false
		}
		ranks = max(ranks, rank+1)
		return rank > 0
	})
	return []state.Part{others, partFunc(func(r *state.Registry) {
		if ranks > s.size {
			r.Fail(fmt.Errorf("it holds the Checkpoints.PerRank of %d processes, and this job has %d", ranks, s.size))
		}
	})}
}
