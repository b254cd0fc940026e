package main

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"time"

	"github.com/gradfold/gradfold/bench/internal/rounds"
)

// leastRounds is how many rounds a row has before its time may run out.
const leastRounds = 5

// timing is what an entrant's calls took.
type timing struct {
	name, note, variant string
	team                team
	series              rounds.Series
}

// result is a row that has been measured.
type result struct {
	row
	ours, peers []timing
	memory      []footprint
}

// measure times a row, and then measures its memory if it has that.
func measure(r row, l *lab) (res result, err error) {
	defer func() { err = errors.Join(err, l.endRow()) }()
	res.row = r
	if r.entrants != nil {
		entrants, err := r.entrants(r, l)
		if err != nil {
			return res, err
		}
		if res, err = timeEntrants(r, entrants, l.options); err != nil {
			return res, err
		}
	}
	if r.footprints != nil {
		res.memory, err = r.footprints(l)
	}
	return res, err
}

// timeEntrants checks that the entrants agree, and then times them.
func timeEntrants(r row, entrants []entrant, o options) (result, error) {
	if err := checkAgreement(entrants, r.checkCalls); err != nil {
		return result{}, err
	}
	// Otherwise the runtime would hand back the check's memory during the turns.
	debug.FreeOSMemory()

	sides := make([]rounds.Side, len(entrants))
	for i, e := range entrants {
		sides[i] = e.side
	}
	start := time.Now()
	match, err := rounds.Start(o.turn, sides...)
	for err == nil && match.Rounds() < cmp.Or(r.rounds, o.rounds) {
		if r.rounds == 0 && match.Rounds() >= leastRounds && o.budget > 0 && time.Since(start) > o.budget {
			break
		}
		err = match.Round()
	}
	if err != nil {
		return result{}, err
	}
	res := result{row: r}
	for i, e := range entrants {
		t := timing{name: e.name, variant: e.variant, team: e.team, series: match.Series[i]}
		if e.note != nil {
			if t.note, err = e.note(); err != nil {
				return result{}, fmt.Errorf("%s: %w", e.name, err)
			}
		}
		if e.team == gradfoldTeam {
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
	if entrants[0].outcome == nil {
		return nil
	}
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

// variants returns a result for each way in which gradfold did the work.
func (r result) variants() (all []result) {
	for i, t := range r.ours {
		if i == 0 || t.variant != r.ours[i-1].variant {
			all = append(all, r)
			v := &all[len(all)-1]
			v.title, v.ours = r.title+t.variant, nil
		}
		all[len(all)-1].ours = append(all[len(all)-1].ours, t)
	}
	return all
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
