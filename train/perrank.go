package train

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/internal/safetensors"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/snapshot"
)

// A checkpoint holds each process's Checkpoints.PerRank under this prefix and its rank.
const rankPrefix = "gradfold.rank."

// describePerRank names this process's PerRank, under its prefix.
func (s *saver) describePerRank(r *state.Registry) {
	if s.perRankAtWindowStart != nil && !r.Loading() {
		s.perRankAtWindowStart.State(r)
		return
	}
	for _, part := range s.cfg.Checkpoints.PerRank {
		state.Prefix(rankPrefix+strconv.Itoa(s.cfg.rank), part).State(r)
	}
}

// windowOpened copies PerRank in a job. A checkpoint leaves out such a window while
// it is open, so it must not hold its effects.
func (s *saver) windowOpened() error {
	s.changed()
	if s.cfg.size == 1 || len(s.cfg.Checkpoints.PerRank) == 0 || s.perRankAtWindowStart != nil {
		return nil
	}
	copied, err := snapshot.Take(partFunc(s.describePerRank))
	if err != nil {
		return fmt.Errorf("train: Checkpoints.PerRank: %w", err)
	}
	s.perRankAtWindowStart = copied
	return nil
}

func (s *saver) windowClosed() { s.perRankAtWindowStart = nil }

// gatherPerRank returns, on rank 0, the PerRank of the other processes, if rank 0
// wants to save.
func (s *saver) gatherPerRank(c *call, wanted bool) (others []state.Part, err error) {
	wishes, err := job.GatherValues(c.job, nil, wanted)
	if err != nil || !wishes[0] {
		return nil, err
	}
	mine, err := snapshot.Take(partFunc(s.describePerRank))
	if err != nil {
		err = fmt.Errorf("train: saving Checkpoints.PerRank: %w", err)
	}
	all, err := job.GatherAtRoot(c.job, err, mine)
	for _, other := range all {
		others = append(others, other)
	}
	return others, err
}

// otherRanksIn returns parts that load the other processes' PerRank from a file.
// The load fails if some of that state has no process to go to.
func (s *saver) otherRanksIn(h safetensors.Header) []state.Part {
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
		if ranks > s.cfg.size {
			r.Fail(fmt.Errorf("it holds the Checkpoints.PerRank of %d processes, and this job has %d", ranks, s.cfg.size))
		}
	})}
}
