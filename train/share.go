package train

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/internal/collective"
	"github.com/gradfold/gradfold/state"
)

// share gives every process the state of rank 0, at the start of a job and
// after any of them was loaded.
//
// It is a save on rank 0 and a load on the others, with the Collective for a
// file. Rank 0 sends a catalog, and then each tensor that is asked for, straight
// into place, so no process needs memory for a second copy.
func (r *run[A, B]) share() error {
	if r.job.peers == nil {
		return nil
	}
	var request []byte
	if !r.shared {
		request = []byte{1}
	}
	all, err := r.job.gather(nil, request)
	if err != nil || !slices.ContainsFunc(all, func(b []byte) bool { return len(b) > 0 }) {
		return err
	}
	if r.rank == 0 {
		err = r.sendState()
	} else {
		err = r.receiveState()
	}
	r.shared = err == nil
	return err
}

// catalog is the state of rank 0 without its data.
type catalog struct {
	Resumed string // the file that the state is from, if Fit has just loaded one
	Tensors map[string]catalogEntry
	Tags    map[string]string
}

type catalogEntry struct {
	Type  state.Type
	Shape []int
	Bytes int
}

// sharedParts leaves Extra out of a fresh start, where it may differ by design.
func (r *run[A, B]) sharedParts(resumed string) []state.Part {
	if resumed == "" {
		return []state.Part{r.Trainer}
	}
	return r.parts()
}

func (r *run[A, B]) sendState() error {
	exported := false
	err := state.Export(func(items []state.Item, tags map[string]string) error {
		exported = true
		s := transfer{job: &r.job, catalog: catalog{r.folder.resumed, map[string]catalogEntry{}, tags}}
		data := map[string][]byte{}
		for _, item := range items {
			s.Tensors[item.Name], data[item.Name] = catalogEntry{item.Type, item.Shape, len(item.Data)}, item.Data
		}
		encoded, err := json.Marshal(s.catalog)
		if _, err := r.job.gather(err, encoded); err != nil {
			return err
		}
		if err := r.compareParams(nil); err != nil {
			return err
		}
		return s.finish(nil, data)
	}, r.sharedParts(r.folder.resumed)...)
	if !exported {
		return r.job.meet(err)
	}
	return err
}

func (r *run[A, B]) receiveState() error {
	all, err := r.job.gather(nil, nil)
	if err != nil {
		return err
	}
	s := &transfer{job: &r.job}
	err = json.Unmarshal(all[0], &s.catalog)
	if err == nil && s.Resumed != "" && r.cfg.Checkpoints.Resize != nil {
		shapes := map[string][]int{}
		for name, entry := range s.Tensors {
			shapes[name] = slices.Clone(entry.Shape)
		}
		err = r.resize(shapes)
	}
	if err := r.compareParams(err); err != nil {
		return err
	}
	err = r.restore(func() error { return state.Import(s, r.sharedParts(s.Resumed)...) })
	if s.err != nil {
		return s.err // the others have heard of it already
	}
	if err != nil {
		err = fmt.Errorf("train: taking over the state of rank 0: %w", err)
	}
	if err = s.finish(err, nil); err == nil {
		r.folder.resumed = s.Resumed
	}
	return err
}

func (r *run[A, B]) compareParams(err error) error {
	if err := r.job.meet(err); err != nil {
		return err
	}
	terms := []string{fmt.Sprintf("float%d parameters", 8*unsafe.Sizeof(A(0)))}
	for p := range r.params.All() {
		role := "frozen"
		if _, ok := r.cfg.Optimizer.Params().Lookup(p.Name()); ok {
			role = "trained"
		}
		terms = append(terms, fmt.Sprintf("the %s parameter %q of shape %v", role, p.Name(), p.Shape()))
	}
	return r.job.compare(grad.ErrParam, terms)
}

// transfer moves the catalog's tensors. On ranks other than 0 it is a state.Source.
type transfer struct {
	catalog
	job *job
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
	all, err := s.job.gather(err, []byte(want))
	if err != nil {
		return false, err
	}
	wanted := map[string]bool{}
	for _, name := range all {
		if len(name) > 0 {
			wanted[string(name)] = true
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		memory, ok := data[name]
		if !ok {
			memory = make([]byte, s.Tensors[name].Bytes)
		}
		if err := collective.Broadcast(context.WithoutCancel(s.job.ctx), s.job.peers, 0, memory); err != nil {
			return false, s.job.fail(err)
		}
	}
	return len(wanted) > 0, nil
}
