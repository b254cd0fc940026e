package state

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/gradfold/gradfold/internal/check"
)

// ErrMismatch says that stored state does not fit the parts: a name is
// missing, or a shape, element type or tag differs.
var ErrMismatch = errors.New("checkpoint does not fit")

// Registry collects the state of parts during one save or load. After its
// first failure it ignores further calls, so a State method needs no error
// handling. A nil or zero Registry ignores every call.
type Registry struct {
	source   Source // nil when saving
	foreign  bool
	prefix   string
	owner    Owner
	names    map[string]bool
	items    []Item // to write, or to read into place
	tags     map[string]string
	narrowed []func() // fill in the tensors of 32-bit ints
	onLoad   []func()
	deferred []func()
	optional []*optionalScope // those being visited, the innermost last
	found    int              // how many of the names asked for the source has had
	err      error
}

// Loading reports whether the state is being loaded rather than saved.
func (r *Registry) Loading() bool { return r != nil && r.source != nil }

// Foreign reports whether the state being loaded was written by another program,
// such as PyTorch. A part may then make up for what only its own saves store.
func (r *Registry) Foreign() bool { return r != nil && r.foreign }

// Has reports whether the state being loaded has a tensor or a tag of that name,
// under the current prefix. It is false in a save.
func (r *Registry) Has(name string) bool {
	if !r.open() || !r.Loading() {
		return false
	}
	_, isTag := r.source.Tag(r.prefix + name)
	return isTag || r.hasTensor(r.prefix+name)
}

// Err returns the failure that has ended the save or load, if any.
func (r *Registry) Err() error {
	if r == nil {
		return nil
	}
	return r.err
}

// Fail ends the save or load with err. A load reports it as [ErrMismatch],
// and changes no part. Fail(nil) does nothing.
func (r *Registry) Fail(err error) {
	if err == nil || !r.open() {
		return
	}
	if r.Loading() && !errors.Is(err, ErrMismatch) {
		err = fmt.Errorf("%w: %w", ErrMismatch, err)
	}
	r.err = err
}

// Tag stores a short text, and makes a load fail unless the file has the same
// one. It keeps one kind of part from loading the state of another.
func (r *Registry) Tag(name, value string) {
	name, ok := r.claim(name)
	if !ok {
		return
	}
	if !utf8.ValidString(value) {
		r.err = fmt.Errorf("state: the tag %q is not UTF-8: %q", name, value)
		return
	}
	if !r.Loading() {
		r.tags[name] = value
		return
	}
	switch stored, found := r.source.Tag(name); {
	case !found:
		r.missing(name, fmt.Errorf("%q should be %q, and is missing", name, value))
	case stored != value:
		r.Fail(fmt.Errorf("%q should be %q, and is %.200q in the file", name, value, stored))
	default:
		r.found++
	}
}

// OnLoad runs f at the end of a load in which every part fitted, after all
// tensors have been read. Functions run in the order given. A save runs none.
func (r *Registry) OnLoad(f func()) {
	if f != nil && r.open() && r.Loading() {
		r.onLoad = append(r.onLoad, f)
	}
}

// Defer runs f when the save or load ends, however it ends: the place to
// release a lock that State took. Outside a save or load it runs f at once.
func (r *Registry) Defer(f func()) {
	switch {
	case f == nil:
	case r == nil || r.names == nil:
		f()
	default:
		r.deferred = append(r.deferred, f)
	}
}

func (r *Registry) open() bool { return r != nil && r.names != nil && r.err == nil }

func (r *Registry) visit(parts ...Part) {
	for _, part := range parts {
		if !r.open() {
			return
		}
		if check.Nil(part) {
			r.err = errors.New("state: a part is nil")
			return
		}
		part.State(r)
	}
}

func (r *Registry) close() {
	r.names = nil
	for _, f := range slices.Backward(r.deferred) {
		f()
	}
}

// claim reserves a name, and returns it with its prefix.
func (r *Registry) claim(name string) (full string, ok bool) {
	if !r.open() {
		return "", false
	}
	full = r.prefix + name
	switch {
	case name == "" || !utf8.ValidString(full):
		r.err = fmt.Errorf("state: the name %q is empty or not UTF-8", full)
	case r.names[full]:
		r.err = fmt.Errorf("state: two parts want the name %q: wrap one of them in state.Prefix, or leave it out if the other includes it, as a Trainer does its Params", full)
	default:
		r.names[full] = true
	}
	return full, r.err == nil
}

// Taken reports whether a part has already used the name, under the current
// prefix, in this save or load. A wrapper can call its inner part first, and then
// choose names that are still free.
func (r *Registry) Taken(name string) bool { return r.open() && r.names[r.prefix+name] }

// Owner says which parameter a piece of state belongs to. A Trainer needs that to
// give fresh state to a parameter that is new, and to tell a diverged run from a
// mask that holds infinities. Files do not store it.
type Owner struct {
	_     [0]func()
	Param string // the parameter's name, or "" if the state belongs to none
	Role  Role
}

// Role is what a piece of state is to its parameter.
type Role uint8

// The roles.
const (
	Other     Role = iota // a moment, a sum, a tag and so on
	StepCount             // an integer that counts the parameter's updates
	Average               // a moving average of the weights, which a run may gain later
)

// OwnedBy calls describe, and gives all that it names to the parameter param, in
// the given role. Calls may be nested, and the innermost one counts.
func (r *Registry) OwnedBy(param string, role Role, describe func()) {
	if r == nil {
		describe()
		return
	}
	outer := r.owner
	r.owner = Owner{Param: param, Role: role}
	describe()
	r.owner = outer
}

// Owner returns the owner of what is being named now. The function given to
// [OptionalNames] may ask, to learn whose name is missing.
func (r *Registry) Owner() Owner {
	if r == nil {
		return Owner{}
	}
	return r.owner
}
