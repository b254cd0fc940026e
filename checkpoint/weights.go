package checkpoint

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/state"
)

// WeightOptions says how a file's tensors correspond to a part's.
type WeightOptions struct {
	_ [0]func()

	// Rename turns one of the part's names into the file's. Nil keeps the names.
	Rename func(name string) string

	// Transpose reports, by the part's name, whether the file holds a matrix
	// transposed. PyTorch stores a Linear weight as [out, in]. It has no effect on
	// a vector, and is an error for more than two axes.
	Transpose func(name string) bool

	// Partial leaves alone what the file lacks or has in another shape, such as a new head.
	Partial bool

	// Strict makes it [ErrMismatch] if the file has a tensor that no name of the part leads to.
	Strict bool
}

// Report says what [LoadWeights] found. Each list is sorted.
type Report struct {
	_ [0]func()

	// These hold the part's names: those that were loaded, those that the file
	// lacks, and those that it has in another shape.
	Loaded, Missing, Mismatched []string

	// Unused holds the names of the file's tensors that were not loaded because no
	// name of the part leads to them.
	Unused []string
}

// LoadWeights fills a part, such as a *grad.Params, from weights that any program
// wrote. The path is that of a safetensors file, or of a *.index.json, which names
// shards in its own folder.
//
// F64, F32, F16 and BF16 are converted to the part's float type, and a stored
// scalar fills the shape [1]. A tied weight that safetensors stored only once is
// found under each of its names.
//
// A name that is missing or has another shape is [ErrMismatch], unless o.Partial is
// set. Loading nothing at all always is. The report then still lists what is
// missing, mismatched and unused. As with [Load], every file is checked before the
// part changes, and no second copy of the weights is made.
func LoadWeights(path string, part state.Part, o WeightOptions) (Report, error) {
	var model shardSet
	defer model.close()
	if err := model.open(path); err != nil {
		return Report{}, loadError(path, err)
	}
	report, err := loadWeights(&model, part, o)
	return report, loadError(path, err)
}

func loadWeights(model *shardSet, part state.Part, o WeightOptions) (Report, error) {
	w := &weightSource{model: model, options: o, matches: map[string]match{}}
	// A save lists the part's names and shapes, and changes nothing.
	if err := state.Export(w.match, part); err != nil {
		return Report{}, err
	}
	switch {
	case w.misfit != nil && !o.Partial:
		return w.report, fmt.Errorf("%w: %w (%s; Partial would leave those alone)", ErrMismatch, w.misfit, w.counts())
	case len(w.report.Unused) > 0 && o.Strict:
		return w.report, fmt.Errorf("%w: Strict is set, and the part has no place for these tensors of the file: %q", ErrMismatch, w.report.Unused)
	case len(w.matches) == 0:
		return w.report, fmt.Errorf("%w: nothing could be loaded: %w", ErrMismatch, cmp.Or(w.misfit, errors.New("the part has no tensors")))
	}
	unmatched := func(name string) bool { return w.matches[name].holder == nil }
	if err := state.Import(w, state.OptionalNames(part, unmatched)); err != nil {
		return w.report, cmp.Or(w.readErr, err)
	}
	w.report.Loaded = slices.Sorted(maps.Keys(w.matches))
	return w.report, nil
}

// weightSource is a [state.Source] that shows a model's tensors under the part's names and shapes.
type weightSource struct {
	model   *shardSet
	options WeightOptions
	matches map[string]match // by the part's name
	report  Report
	misfit  error // describes the part's first tensor that is missing or has another shape
	readErr error // is an I/O error inside Shape, which Import takes for a mismatch
}

// match is a stored tensor that fits one of the part's.
type match struct {
	holder     *source
	name       string // in the file
	shape      []int  // in the part
	transposed bool
}

// match finds each of the part's tensors in the model, and fills in all of the report but Loaded.
func (w *weightSource) match(items []state.Item, _ map[string]string) error {
	unused := maps.Clone(w.model.holders)
	for _, item := range items {
		transposed, err := transposes(w.options.Transpose, item)
		if err != nil {
			return fmt.Errorf("%w: %w", ErrMismatch, err)
		}
		wanted := renamed(w.options.Rename, item.Name)
		name, holder := w.model.find(wanted)
		if holder == nil {
			w.report.Missing = append(w.report.Missing, item.Name)
			w.noteMisfit(item.Name, wanted, missingError{wanted, w.candidates})
			continue
		}
		delete(unused, name)
		stored, shape := holder.tensor(name).Shape, storedShape(item, transposed)
		if slices.Equal(stored, shape) || len(stored) == 0 && slices.Equal(shape, []int64{1}) {
			w.matches[item.Name] = match{holder, name, item.Shape, transposed}
			continue
		}
		w.report.Mismatched = append(w.report.Mismatched, item.Name)
		err = fmt.Errorf("%q should have the shape %v, and has %v in the file", wanted, shape, stored)
		if len(shape) == 2 && slices.Equal(stored, []int64{shape[1], shape[0]}) {
			err = fmt.Errorf("%w: see Transpose", err)
		}
		w.noteMisfit(item.Name, wanted, err)
	}
	slices.Sort(w.report.Missing)
	slices.Sort(w.report.Mismatched)
	w.report.Unused = slices.Sorted(maps.Keys(unused))
	return nil
}

func renamed(rename func(string) string, name string) string {
	if rename == nil {
		return name
	}
	return rename(name)
}

// renamedError says whose name in the file an error is about. Unlike fmt.Errorf
// it leaves the error's text until it is wanted.
type renamedError struct {
	ours string
	error
}

func (e renamedError) Error() string { return fmt.Sprintf("for %q, %v", e.ours, e.error) }

func (w *weightSource) noteMisfit(ours, theirs string, err error) {
	if ours != theirs {
		err = renamedError{ours, err}
	}
	if w.misfit == nil {
		w.misfit = err
	}
}

// candidates yields the names that a missing one may have been meant for: the unused ones, if there are any.
func (w *weightSource) candidates(yield func(string) bool) {
	if len(w.report.Unused) > 0 {
		slices.Values(w.report.Unused)(yield)
	} else {
		maps.Keys(w.model.holders)(yield)
	}
}

func (w *weightSource) counts() string {
	return fmt.Sprintf("%d missing and %d of another shape", len(w.report.Missing), len(w.report.Mismatched))
}

var errUnmatched = errors.New("it has no counterpart in the file")

func (w *weightSource) Shape(name string, t state.Type) ([]int, error) {
	m, ok := w.matches[name]
	if !ok {
		return nil, errUnmatched
	}
	_, err := m.holder.Shape(m.name, t)
	w.readErr = cmp.Or(w.readErr, m.holder.shapeErr)
	return m.shape, err
}

func (w *weightSource) Read(item state.Item) error {
	m := w.matches[item.Name]
	item.Name = m.name
	if m.transposed {
		return m.holder.readTransposed(item)
	}
	return m.holder.Read(item)
}

// Tag hides the fingerprint of a frozen base, because weights may move to another base.
func (w *weightSource) Tag(name string) (string, bool) {
	if strings.Contains(name, "gradfold.frozen_base.") {
		return "", false
	}
	value, ok := w.model.metadata[tagPrefix+name]
	return value, ok
}
