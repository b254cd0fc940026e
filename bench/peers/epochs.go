package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gradfold/gradfold/bench/internal/rounds"
	"github.com/gradfold/gradfold/internal/kernels"
)

// epochRows time a whole run on Fashion-MNIST: the program in examples/digits as
// it is, its recipe in PyTorch, and on one thread the program in handwritten. Each
// round is the run's next epoch.
func epochRows(s sizes) []row {
	epoch := func(subject, more string, microBatch int, run training) row {
		return row{
			work: "epoch", subject: subject, title: "epoch of Fashion-MNIST" + more, rounds: run.epochs,
			entrants: func(r row, l *lab) ([]entrant, error) { return epochEntrants(r, l, microBatch, run.accuracy) },
		}
	}
	return slices.Concat(epoch("fashion", "", 32, s.fullRun).on(1, 2), epoch("fashion-whole", ", no micro-batches", 128, s.shortRun).on(1, 2))
}

// training is a number of epochs, and the accuracy that every side must reach in them.
type training struct {
	epochs   int
	accuracy float64
}

func epochEntrants(r row, l *lab, microBatch int, accuracy float64) (entrants []entrant, err error) {
	torches, err := l.torches(inputs{Threads: r.threads, Settings: settings{Data: l.data, Epochs: r.rounds, MicroBatch: microBatch}})
	if err != nil {
		return nil, err
	}
	root, err := sourceFolder()
	if err != nil {
		return nil, err
	}
	add := func(name string, t team, isa kernels.ISA, source string, more ...string) error {
		program := filepath.Join(l.dir, filepath.Base(source)+".program")
		if out, err := exec.Command("go", "build", "-C", filepath.Join(root, source), "-o", program).CombinedOutput(); err != nil {
			return fmt.Errorf("building %s: %w\n%s", source, err, out)
		}
		cmd := exec.Command(program, append(more, "-data", l.data, "-epochs", strconv.Itoa(r.rounds), "-micro-batch", strconv.Itoa(microBatch))...)
		cmd.Env = append(os.Environ(), "GRADFOLD_KERNELS="+isa.String(), fmt.Sprint("GOMAXPROCS=", r.threads))
		run, err := startDigits(cmd)
		if err != nil {
			return fmt.Errorf("%s -data %s: %w", source, l.data, err)
		}
		l.cleanups = append(l.cleanups, run.close)
		entrants = append(entrants, entrant{name: name, team: t, side: run, note: run.finish})
		return nil
	}
	for _, isa := range vectorSets() {
		if err := add(gradfoldName(isa), gradfoldTeam, isa, "examples/digits", "-devices", strconv.Itoa(r.threads)); err != nil {
			return nil, err
		}
	}
	if r.threads == 1 {
		if err := add(string(handwrittenTeam), handwrittenTeam, vectorSets()[0], "bench/peers/handwritten"); err != nil {
			return nil, err
		}
	}
	for _, c := range torches {
		e := c.entrant(l.torchName(c), pytorchTeam, "torch_fashion.Epoch")
		e.outcome = nil
		entrants = append(entrants, e)
	}
	for i := range entrants {
		e := &entrants[i]
		e.side, e.note = &noWarmUp{Side: e.side}, reaching(accuracy, e.note)
	}
	return entrants, nil
}

// sourceFolder returns the root of gradfold's source.
func sourceFolder() (string, error) {
	root, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/gradfold/gradfold").Output()
	if err != nil {
		return "", fmt.Errorf("finding gradfold's source, which works only from bench/peers: %w", err)
	}
	return strings.TrimSpace(string(root)), nil
}

// noWarmUp passes on the round that does not count, so that every epoch does, and each turn is one epoch.
type noWarmUp struct {
	rounds.Side
	started bool
}

func (s *noWarmUp) Turn(time.Duration) (rounds.Sample, error) {
	if !s.started {
		s.started = true
		return rounds.Sample{}, nil
	}
	return s.Side.Turn(0)
}

// reaching fails a run whose note does not report at least an accuracy. The sides
// draw their own weights and order of data, so this is all that they can agree on.
func reaching(least float64, note func() (string, error)) func() (string, error) {
	return func() (string, error) {
		text, err := note()
		if err != nil {
			return "", err
		}
		var accuracy float64
		if _, err := fmt.Sscanf(text, "accuracy %g", &accuracy); err != nil || !(accuracy >= least) {
			return "", fmt.Errorf("the run ended on %q, and must reach an accuracy of %g", text, least)
		}
		return text, nil
	}
}
