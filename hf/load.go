package hf

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gradfold/gradfold/grad"
)

// Options says what [Load] adds to a model. The zero value loads it as it is.
type Options struct {
	_ [0]func()

	// Classes puts a new head on the model, which classifies sequences. With 0 it keeps the head that it has,
	// so leave this and Labels empty to train a classifier further.
	// If the Adapter holds a head, that one is used, and must have so many classes.
	Classes int

	// Labels is Classes with a name for each class. The names are saved with the model.
	Labels []string

	// LoRA adds new adapters, if its Rank is set.
	LoRA LoRA

	// Adapter loads the adapters of a PEFT folder, or of that name in Hugging Face's cache.
	Adapter string

	// Seed decides the first values of a new head and of new adapters.
	Seed uint64

	// Recompute keeps only each block's input for the backward pass, which takes less memory and more time.
	Recompute bool
}

const maxClasses = 1 << 20

func (o *Options) check() error {
	switch {
	case o.Classes < 0 || max(o.Classes, len(o.Labels)) > maxClasses:
		return fmt.Errorf("%w: there are %d Classes, and the limit is %d", grad.ErrConfig, cmp.Or(o.Classes, len(o.Labels)), maxClasses)
	case o.Classes > 0 && len(o.Labels) > 0 && o.Classes != len(o.Labels):
		return fmt.Errorf("%w: there are %d Labels for %d Classes", grad.ErrConfig, len(o.Labels), o.Classes)
	case len(slices.Compact(slices.Sorted(slices.Values(o.Labels)))) != len(o.Labels):
		return fmt.Errorf("%w: two Labels are the same", grad.ErrConfig)
	case o.LoRA.Rank != 0 && o.Adapter != "":
		return fmt.Errorf("%w: LoRA and Adapter are both set; a loaded Adapter can be trained as it is", grad.ErrConfig)
	}
	return nil
}

// Load reads a folder that transformers or sentence-transformers saved, or the model of that name in Hugging Face's cache.
// It never uses the network: for a name that is not there, the error gives the command that downloads it.
//
// The families are BERT, Llama, Mistral, Qwen2 and Qwen3. The weights are safetensors, in one file or in shards, of any float type.
// Sizes are checked against the files before memory is allocated, and the files are not needed afterwards.
//
// A missing file matches fs.ErrNotExist, damaged weights checkpoint.ErrCorrupt, and a setting that is not built [ErrUnsupported].
// A tensor that is missing or has another shape is checkpoint.ErrMismatch. So is one that the config has no place for,
// but for an unused head or pooler, and buffers such as position_ids.
func Load[A grad.Float](folderOrName string, o Options) (*Model[A], error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	s := new(source)
	defer s.close()
	if err := s.open(folderOrName, o.Adapter); err != nil {
		return nil, err
	}
	m := &Model[A]{config: s.config, recompute: o.Recompute}
	if err := m.declare(s, &o); err != nil {
		return nil, err
	}
	if err := m.bind(s); err != nil {
		return nil, err
	}
	if err := m.readSettings(s); err != nil {
		return nil, err
	}
	for _, w := range m.weights {
		if err := w.load(o.Seed); err != nil {
			return nil, err
		}
	}
	if d, ok := m.body.(*decoder[A]); ok {
		d.frequencies = s.config.Frequencies()
	}
	return m, nil
}
