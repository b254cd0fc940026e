package nn

import (
	"fmt"
	"runtime"
	"strings"

	"github.com/gradfold/gradfold/grad"
)

var errNoTape = fmt.Errorf("%w: the Tape is nil", grad.ErrConfig)

// errStale matches grad.ErrExpired, whose own words are about gradients.
type errStale struct{}

func (errStale) Error() string { return "stale value" }
func (errStale) Unwrap() error { return grad.ErrExpired }

// Err returns the first mistake since Reset, such as shapes that do not fit, an
// index out of range, or a value from another tape or from before the Reset. It
// names the operation, the shapes and the caller's file and line, and matches
// [grad.ErrShape], [grad.ErrConfig], [grad.ErrParam] or, for a stale value,
// [grad.ErrExpired]. After a mistake, operations do nothing, and every Data is nil.
func (t *Tape[A]) Err() error {
	if t == nil {
		return errNoTape
	}
	return t.err
}

// Fail records a mistake that a model's own check has found, unless there
// already is one or err is nil.
func (t *Tape[A]) Fail(err error) {
	if t.Err() == nil && err != nil {
		_, line := caller()
		t.err = fmt.Errorf("%s: %w", line, err)
	}
}

// fail records a mistake of a kind, and returns the result of an operation that did nothing.
func (t *Tape[A]) fail(kind error, format string, args ...any) Value[A] {
	if t.Err() == nil {
		t.err = describe(kind, fmt.Sprintf(format, args...))
	}
	return t.nothing()
}

// nothing returns the result of an operation that did nothing.
func (t *Tape[A]) nothing() Value[A] {
	if t == nil {
		return Value[A]{}
	}
	t.failed.tape = t
	return t.failed.value()
}

func describe(kind error, fault string) error {
	function, line := caller()
	return fmt.Errorf("%s: %s: %w: %s", line, function, kind, fault)
}

// library is the start of the names of this module's functions.
const library = "github.com/gradfold/gradfold/"

// caller returns the function of this package that the user's code has called,
// such as "nn.Linear.Forward", and the file and line of the user's call. The
// models of package hf do not count as the user's code.
func caller() (function, line string) {
	var addresses [64]uintptr
	frames := runtime.CallersFrames(addresses[:runtime.Callers(2, addresses[:])])
	for {
		frame, more := frames.Next()
		name := strings.TrimPrefix(frame.Function, library)
		switch {
		case more && strings.HasPrefix(name, "nn."):
			function = name
		case more && (strings.HasPrefix(name, "hf.") || strings.HasPrefix(name, "hf/")):
		default:
			function = strings.NewReplacer("(*", "", ")", "", "[...]", "").Replace(function)
			return function, fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}

// begin returns the tape of an operation's arguments. It is false if the
// operation must do nothing, for a mistake in them or an earlier one.
func begin[A Float](args ...Value[A]) (t *Tape[A], ok bool) {
	for _, v := range args {
		if t == nil {
			t = v.Tape()
		}
	}
	for _, v := range args {
		t.admit(v)
	}
	return t, t.Err() == nil
}

// admit records a mistake unless v is a value that an operation on this tape may use now.
func (t *Tape[A]) admit(v Value[A]) {
	switch {
	case t.Err() != nil:
	case v.node == nil:
		t.fail(grad.ErrConfig, "got a zero Value, which is on no tape")
	case v.node.tape != t:
		// Either tape may be the one that the caller works with.
		const fault = "got a value from another tape"
		t.fail(grad.ErrConfig, fault)
		v.node.tape.fail(grad.ErrConfig, fault)
	case v.current():
		t.refuseLater(v.node)
	}
}

// optionalOperand returns the node of an argument that may be the zero Value, or nil.
// The caller checks the tape's error afterwards.
func optionalOperand[A Float](t *Tape[A], v Value[A]) *node[A] {
	if v.node == nil {
		return nil
	}
	t.admit(v)
	if t.err != nil {
		return nil
	}
	return t.unpacked(v.node)
}

// operand is begin for an operation on one value. It returns nil if the operation must do nothing.
func operand[A Float](x Value[A]) (*Tape[A], *node[A]) {
	t, ok := begin(x)
	if !ok {
		return t, nil
	}
	return t, t.unpacked(x.node)
}

// operands is operand for two values.
func operands[A Float](a, b Value[A]) (t *Tape[A], x, y *node[A]) {
	t, ok := begin(a, b)
	if !ok {
		return t, nil, nil
	}
	return t, t.unpacked(a.node), t.unpacked(b.node)
}

// shape returns a node's shape for a message.
func (n *node[A]) shape() string { return fmt.Sprintf("%d × %d", n.rows, n.cols) }

// checkRow records a mistake unless an optional argument is one row of so many columns.
func checkRow[A Float](t *Tape[A], what string, n *node[A], cols int) {
	if n != nil && (n.rows != 1 || n.cols != cols) {
		t.fail(grad.ErrShape, "the %s must be 1 × %d, got %s", what, cols, n.shape())
	}
}
