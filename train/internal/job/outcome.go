package job

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"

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
	severity severity
	stopping bool
	matches  uint16 // bit i: the error is portable[i]
	text     string
}

func outcomeOf(err error, stopping bool) outcome {
	if err == nil {
		return outcome{}
	}
	o := outcome{severity: severityOf(err), stopping: stopping, text: err.Error()}
	for i, target := range portable {
		if errors.Is(err, target) {
			o.matches |= 1 << i
		}
	}
	return o
}

func (o outcome) Error() string { return fmt.Sprintf("rank %d: %s", o.rank, o.text) }

func (o outcome) Unwrap() (errs []error) {
	for i, target := range portable {
		if o.matches>>i&1 != 0 {
			errs = append(errs, target)
		}
	}
	return errs
}

// outcomeHeader is the bytes before the text: severity, stopping, matches and the text's length.
const outcomeHeader = 8

func (o outcome) encode() []byte {
	b := []byte{byte(o.severity), 0}
	if o.stopping {
		b[1] = 1
	}
	b = binary.LittleEndian.AppendUint16(b, o.matches)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(o.text)))
	return append(b, o.text...)
}

func cutOutcome(b []byte) (o outcome, rest []byte, err error) {
	if len(b) < outcomeHeader || severity(b[0]) > panicked || int64(binary.LittleEndian.Uint32(b[4:])) > int64(len(b)-outcomeHeader) {
		return o, nil, errors.New("a message is malformed: are all processes in the same call?")
	}
	end := outcomeHeader + int(binary.LittleEndian.Uint32(b[4:]))
	o = outcome{severity: severity(b[0]), stopping: b[1] != 0, matches: binary.LittleEndian.Uint16(b[2:]), text: string(b[outcomeHeader:end])}
	return o, b[end:], nil
}
