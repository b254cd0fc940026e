package main

import (
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gradfold/gradfold/bench/internal/rounds"
)

// timing is what an entrant's calls took.
type timing struct {
	name   string
	team   team
	series rounds.Series
}

// result is a row that has been measured.
type result struct {
	row
	ours, peers []timing
}

// measure checks that the entrants agree, and then times them.
func measure(r row, entrants []entrant, count int, turn time.Duration) (result, error) {
	if err := checkAgreement(entrants, r.checkCalls); err != nil {
		return result{}, err
	}
	// Otherwise the runtime would hand back the check's memory during the turns.
	debug.FreeOSMemory()

	sides := make([]rounds.Side, len(entrants))
	for i, e := range entrants {
		sides[i] = e.side
	}
	match, err := rounds.Start(turn, sides...)
	for err == nil && match.Rounds() < count {
		err = match.Round()
	}
	if err != nil {
		return result{}, err
	}
	res := result{row: r}
	for i, e := range entrants {
		if t := (timing{e.name, e.team, match.Series[i]}); e.team == gradfoldTeam {
			res.ours = append(res.ours, t)
		} else {
			res.peers = append(res.peers, t)
		}
	}
	return res, nil
}

// checkAgreement runs the very sides that will be timed, from their initial
// state, and compares each with the first.
func checkAgreement(entrants []entrant, calls int) error {
	for _, e := range entrants {
		for range calls {
			if _, err := e.side.Turn(0); err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
		}
	}
	ours, err := entrants[0].outcome()
	if err != nil {
		return err
	}
	for _, e := range entrants[1:] {
		if e.outcome == nil {
			continue
		}
		theirs, err := e.outcome()
		if err == nil {
			err = ours.Check(theirs)
		}
		if err != nil {
			return fmt.Errorf("%s against %s: %w", entrants[0].name, e.name, err)
		}
	}
	return nil
}

// rivals returns the fastest entrant of each of the other teams.
func (r result) rivals() []timing {
	var fastest []timing
	for _, t := range r.peers {
		switch i := slices.IndexFunc(fastest, func(f timing) bool { return f.team == t.team }); {
		case i < 0:
			fastest = append(fastest, t)
		case t.series.Time().Median < fastest[i].series.Time().Median:
			fastest[i] = t
		}
	}
	return fastest
}

// title names the work for a reader.
func (r result) title() string {
	if r.work == "sparse" {
		return "sparse window"
	}
	return r.work + ", " + r.set.Name
}
