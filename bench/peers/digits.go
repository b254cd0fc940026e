package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"syscall"
	"time"

	"github.com/gradfold/gradfold/bench/internal/rounds"
)

// The lines that examples/digits prints before training, after each epoch, and last.
var (
	readyLine    = regexp.MustCompile(`^kernels `)
	epochLine    = regexp.MustCompile(`^epoch .* valid loss `)
	accuracyLine = regexp.MustCompile(`^accuracy `)
)

// digitsRun is examples/digits, or its handwritten peer, in a process that is stopped between its turns.
type digitsRun struct {
	cmd   *exec.Cmd
	lines *bufio.Scanner
}

// startDigits returns once the program has read its data.
func startDigits(cmd *exec.Cmd) (*digitsRun, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	d := &digitsRun{cmd, bufio.NewScanner(out)}
	if err := d.runUntil(readyLine); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return d, nil
}

func (d *digitsRun) runUntil(line *regexp.Regexp) error {
	if err := d.cmd.Process.Signal(syscall.SIGCONT); err != nil {
		return err
	}
	for d.lines.Scan() {
		if line.Match(d.lines.Bytes()) {
			return d.cmd.Process.Signal(syscall.SIGSTOP)
		}
	}
	return errors.Join(fmt.Errorf("the program ended before a line like %q", line), d.lines.Err())
}

// Turn runs one epoch.
func (d *digitsRun) Turn(time.Duration) (rounds.Sample, error) {
	start := time.Now()
	err := d.runUntil(epochLine)
	return rounds.Sample{Nanoseconds: float64(time.Since(start))}, err
}

// finish returns the last line.
func (d *digitsRun) finish() (string, error) {
	err := d.runUntil(accuracyLine)
	return d.lines.Text(), err
}

func (d *digitsRun) close() error {
	err := d.cmd.Process.Kill()
	_ = d.cmd.Wait() // it reports the kill
	return err
}
