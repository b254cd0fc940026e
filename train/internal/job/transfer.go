package job

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/state"
)

// A transfer is a save on rank 0 and a load on the others, with the Collective
// for a file. Rank 0 sends a catalog, and then each tensor that is asked for,
// straight into place, so no process needs memory for a second copy.

// catalog is the state of rank 0 without its data.
type catalog struct {
	Tensors map[string]state.Item
	Tags    map[string]string
}

// ShareState loads parts on all other processes from those of rank 0. First it gives
// prepare the shape of each tensor there. prepare may have barriers, and must fail on
// all processes or on none.
func (j *Job) ShareState(prepare func(shapes map[string][]int) error, parts ...state.Part) error {
	s := &transfer{job: j}
	if j.peers.Rank() != 0 {
		if err := s.begin(prepare); err != nil {
			return err
		}
		err := state.Import(s, parts...)
		if s.err != nil {
			return s.err // The others have heard of it already.
		}
		if err != nil {
			err = fmt.Errorf("train: taking over the state of rank 0: %w", err)
		}
		return s.finish(err, nil)
	}
	err := state.Export(func(items []state.Item, tags map[string]string) error {
		s.catalog = catalog{map[string]state.Item{}, tags}
		data := map[string][]byte{}
		for _, item := range items {
			s.Tensors[item.Name], data[item.Name] = state.Item{Type: item.Type, Shape: item.Shape}, item.Data
		}
		if err := s.begin(prepare); err != nil {
			return err
		}
		return s.finish(nil, data)
	}, parts...)
	if s.Tensors == nil { // The export has failed, and the others are waiting for the catalog.
		return j.Barrier(err)
	}
	return err
}

// begin hands round the catalog of rank 0, and calls prepare.
func (s *transfer) begin(prepare func(shapes map[string][]int) error) error {
	all, err := GatherValues(s.job, nil, s.catalog)
	if err != nil {
		return err
	}
	s.catalog = all[0]
	shapes := map[string][]int{}
	for name, entry := range s.Tensors {
		shapes[name] = slices.Clone(entry.Shape)
	}
	return prepare(shapes)
}

// transfer moves the catalog's tensors. On ranks other than 0 it is a state.Source.
type transfer struct {
	catalog
	job *Job
	err error // of a round in Read
}

func (s *transfer) Tag(name string) (string, bool) {
	value, ok := s.Tags[name]
	return value, ok
}

func (s *transfer) Shape(name string, t state.Type) ([]int, error) {
	entry, ok := s.Tensors[name]
	if !ok || entry.Type != t {
		return nil, fmt.Errorf("rank 0 has no %q of this element type", name)
	}
	return entry.Shape, nil
}

func (s *transfer) Read(item state.Item) error {
	_, s.err = s.round(nil, item.Name, map[string][]byte{item.Name: item.Data})
	return s.err
}

// finish reports err, and takes part in rounds until no process wants more.
func (s *transfer) finish(err error, data map[string][]byte) error {
	for more := true; more; {
		more, err = s.round(err, "", data)
	}
	return err
}

// round lets each process ask for one tensor, and broadcasts them from data on
// rank 0 to data on the others. As a rule all ask for the same one.
func (s *transfer) round(err error, want string, data map[string][]byte) (more bool, _ error) {
	all, err := s.job.Gather(err, []byte(want))
	if err != nil {
		return false, err
	}
	wanted := slices.DeleteFunc(all, func(name []byte) bool { return len(name) == 0 })
	slices.SortFunc(wanted, bytes.Compare)
	for _, encoded := range slices.CompactFunc(wanted, bytes.Equal) {
		name := string(encoded)
		memory, ok := data[name]
		if !ok {
			elements, _ := check.Elements(s.Tensors[name].Shape) // Rank 0 has checked the shape.
			memory = make([]byte, elements*s.Tensors[name].Type.Size())
		}
		if err := collective.Broadcast(context.WithoutCancel(s.job.ctx), s.job.peers, 0, memory); err != nil {
			return false, s.job.Fail(err)
		}
	}
	return len(wanted) > 0, nil
}
