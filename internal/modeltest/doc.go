// Package modeltest holds one test, which makes random calls through the public
// API of grad and opt and compares each result with a naive model in float64.
//
// A scenario is one seed. It draws a set of parameters, an accumulator and a tree
// of optimizers, and then a sequence of actions. A failure prints all of these,
// and the subtest's name repeats it:
//
//	go test -run 'TestModel/float32/17$' ./internal/modeltest
//	go test ./internal/modeltest -scenarios 5000
//
// After each comparison the model takes over the library's gradient or weights,
// so that rounding errors do not build up and the tolerance can be tight. A third of the
// scenarios also run without their resumes and refused calls, and must end with the same bits.
//
// To cover something new, add a row to a table: profiles for a size at which the
// library works otherwise, formNames for a form of gradient, rules for an update rule,
// wrappers for a wrapper, actions for a call, or refusals for a call that must fail
// and change nothing.
package modeltest
