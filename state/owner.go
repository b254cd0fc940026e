package state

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
