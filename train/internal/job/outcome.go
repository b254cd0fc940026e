package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
)

// ErrStop is train.ErrStop.
var ErrStop = errors.New("stop training")

// Worse combines two results. ErrStop gives way to a failure, which Fit would
// otherwise report as success.
func Worse(a, b error) error {
	switch {
	case b == nil:
		return a
	case a == nil || errors.Is(a, ErrStop):
		return b
	case errors.Is(b, ErrStop):
		return a
	default:
		return errors.Join(a, b)
	}
}

// severity orders the results that a process can have. The worst decides for all.
type severity uint8

const (
	fine severity = iota
	stopped
	cancelled
	failed
	panicked
)

func severityOf(err error) severity {
	switch {
	case err == nil:
		return fine
	case errors.Is(err, ErrStop):
		return stopped
	case Interrupted(err):
		return cancelled
	default:
		return failed
	}
}

// Interrupted reports whether err is the end of a context.
func Interrupted(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// portable are the errors that errors.Is still finds on another process.
var portable = []error{
	ErrStop, context.Canceled, context.DeadlineExceeded,
	grad.ErrConfig, grad.ErrShape, grad.ErrParam, grad.ErrNonFinite, grad.ErrEmpty, grad.ErrExpired,
	checkpoint.ErrCorrupt, checkpoint.ErrMismatch, checkpoint.ErrVersion,
	fs.ErrNotExist, fs.ErrPermission,
}

// outcome is a process's result, as it tells the others. For them it is the error.
type outcome struct {
	rank     int
	Severity severity
	Stopping bool
	Matches  uint16 // bit i: the error is portable[i]
	Text     string
}

func outcomeOf(err error, stopping bool) outcome {
	if err == nil {
		return outcome{}
	}
	o := outcome{Severity: severityOf(err), Stopping: stopping, Text: err.Error()}
	for i, target := range portable {
		if errors.Is(err, target) {
			o.Matches |= 1 << i
		}
	}
	return o
}

func (o outcome) Error() string { return fmt.Sprintf("rank %d: %s", o.rank, o.Text) }

func (o outcome) Is(target error) bool {
	i := slices.Index(portable, target)
	return i >= 0 && o.Matches>>i&1 != 0
}

// encode returns a line of JSON, which is empty if all is well.
func (o outcome) encode() (line []byte) {
	if o.Severity != fine {
		line, _ = json.Marshal(o) // It cannot fail for these fields.
	}
	return append(line, '\n')
}

func cutOutcome(b []byte) (o outcome, rest []byte, err error) {
	line, rest, found := bytes.Cut(b, []byte{'\n'})
	if !found || len(line) > 0 && json.Unmarshal(line, &o) != nil {
		return o, nil, errors.New("a message is malformed: are all processes in the same call?")
	}
	return o, rest, nil
}
