package train

import (
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train/internal/job"
	"github.com/gradfold/gradfold/train/internal/layout"
)

// This file is what the processes of a job settle at the start of a call.

// compareSettings fails unless all processes make the same call, with the same limits.
func (c *call[A, B]) compareSettings() error {
	if c.job.Alone() {
		return nil
	}
	return c.job.Compare(grad.ErrConfig, append(c.cfg.terms(), "called "+string(c.method)))
}

// peers is what may differ from one process to the next.
type peers struct {
	train                []layout.Layout // by rank
	anyValid, anyPerRank bool
}

// gatherPeers fails if the processes' loaders are known to repeat or drop
// batches. Either loader may be nil.
func (c *call[A, B]) gatherPeers(train, valid Loader[B]) (p peers, err error) {
	type peer struct {
		Train, Valid *layout.Layout
		HasPerRank   bool
	}
	describe := func(l Loader[B]) *layout.Layout {
		if l == nil {
			return nil
		}
		described := layoutOf(l)
		return &described
	}
	all, err := job.GatherValues(c.job, nil, peer{describe(train), describe(valid), len(c.cfg.Checkpoints.PerRank) > 0})
	var trains, valids []*layout.Layout
	for _, other := range all {
		trains, valids = append(trains, other.Train), append(valids, other.Valid)
		if other.Train != nil {
			p.train = append(p.train, *other.Train)
		}
		p.anyValid, p.anyPerRank = p.anyValid || other.Valid != nil, p.anyPerRank || other.HasPerRank
	}
	if err != nil || c.job.Alone() {
		return p, err
	}
	if err := layout.CheckShards(trains); err != nil {
		return p, shardError{"training", err}
	}
	if err := layout.CheckShards(valids); err != nil {
		return p, shardError{"validation", err}
	}
	return p, nil
}

// shardError is a mistake in the settings, and also data that does not fit, as
// when a checkpoint meets another batch size. It matches both errors.
type shardError struct {
	data  string
	cause error
}

func (e shardError) Error() string {
	return fmt.Sprintf("train: %v: the shards of the %s data do not fit together: %v", grad.ErrConfig, e.data, e.cause)
}

func (shardError) Unwrap() []error { return []error{grad.ErrConfig, checkpoint.ErrMismatch} }

// shareState gives every process the state of rank 0, at the start of a job and
// after any of them was loaded.
func (c *call[A, B]) shareState() error {
	if c.job.Alone() {
		return nil
	}
	type report struct {
		InStep  bool
		Resumed string
	}
	all, err := job.GatherValues(c.job, nil, report{c.origin == inStep, c.resumed.path})
	if err != nil || !slices.ContainsFunc(all, func(r report) bool { return !r.InStep }) {
		return err
	}
	// A fresh start leaves out Extra and PerRank, which may differ by design.
	resumed, parts := all[0].Resumed, []state.Part{c.ownState()}
	if resumed != "" {
		parts = c.checkpointParts(c.resumed.otherRanks...)
	}
	if c.rank == 0 {
		err = c.job.SendState(func() error { return c.compareParams(nil) }, parts...)
	} else {
		err = c.job.ReceiveState(func(shapes map[string][]int) error {
			if resumed == "" {
				return c.compareParams(nil)
			}
			return c.compareParams(c.resize(shapes))
		}, parts...)
	}
	if err != nil {
		return err
	}
	c.resumed.path = resumed
	if c.origin == loaded { // a fresh rank 0 stays so, since its Fit may still resume
		c.origin = inStep
	}
	return nil
}

// compareParams is a barrier that also fails unless all processes have the same parameters.
func (c *call[A, B]) compareParams(err error) error {
	if err := c.job.Barrier(err); err != nil {
		return err
	}
	terms := []string{fmt.Sprintf("float%d parameters", 8*unsafe.Sizeof(A(0)))}
	for p := range c.params.All() {
		role := "frozen"
		if c.isTrained(p.Name()) {
			role = "trained"
		}
		terms = append(terms, fmt.Sprintf("the %s parameter %q of shape %v", role, p.Name(), p.Shape()))
	}
	return c.job.Compare(grad.ErrParam, terms)
}

// resize hands the parameters' entries in shapes to Checkpoints.Resize, if it is set.
func (c *call[A, B]) resize(shapes map[string][]int) error {
	if c.cfg.Checkpoints.Resize == nil {
		return nil
	}
	maps.DeleteFunc(shapes, func(name string, _ []int) bool {
		_, isParam := c.params.Lookup(name)
		return !isParam
	})
	for p := range c.params.All() {
		if _, stored := shapes[p.Name()]; !stored && c.cfg.Checkpoints.isNew(p.Name()) {
			shapes[p.Name()] = slices.Clone(p.Shape())
		}
		if len(shapes[p.Name()]) != len(p.Shape()) {
			return nil // the hook may rely on the number of axes, and the load will say what does not fit
		}
	}
	if err := c.cfg.Checkpoints.Resize(shapes); err != nil {
		return fmt.Errorf("in Checkpoints.Resize: %w", err)
	}
	return nil
}
