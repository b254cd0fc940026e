package hf

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/nn"
)

// A Model is a pretrained transformer, with its head and adapters if it has any. [Load] makes one.
//
// It keeps no state of a call, so any number of goroutines may use it, each with its own tape. A method that takes
// a tape reports its mistakes through the tape's Err.
type Model[A grad.Float] struct {
	config *config.Config
	parts[A]
	body      body[A]
	task      config.Task
	head      *linear[A] // nil under config.NoHead
	pooler    *linear[A] // BERT's layer before a classifier
	recompute bool

	labels     []string
	endTokens  []int
	pooling    config.Pooling
	poolingErr error // why Embed cannot work, for a classifier that was made of such a model

	origin origin

	params     grad.Params[A]
	makeParams sync.Once
}

// Params returns what can be trained: everything, or with adapters only those and a classifier's head.
//
// Under adapters the frozen base is the Model's own, and is in no checkpoint. Checkpoints keep a fingerprint of it,
// so resuming on a base with other values is checkpoint.ErrMismatch.
//
// Until the first call, all matrices stay in their file's element type, packed for products. So a model that only
// runs is smaller and faster if Params is never called. The results are the same.
func (m *Model[A]) Params() *grad.Params[A] {
	m.makeParams.Do(m.thaw)
	return &m.params
}

// largeModel is a number of weights whose memory is worth a collection.
const largeModel = 1 << 22

// thaw makes a parameter of each weight that is trained.
func (m *Model[A]) thaw() {
	held, unpacked := map[*weight[A]]*values[A]{}, 0
	for _, w := range m.weights {
		if !w.trained {
			continue
		}
		param, err := m.params.Add(w.name, w.data(), w.shape...)
		if err != nil {
			panic(err) // The names are distinct, and the set is new.
		}
		held[w] = &values[A]{param: param}
		if w.held.Load().packed != nil {
			unpacked += len(param.Data())
		}
	}
	if m.hasAdapters() {
		m.params.SetBase(m.fingerprint())
	}
	// Other goroutines may be running the model, so they get the parameters only once the set is complete.
	for w, v := range held {
		w.held.Store(v)
	}
	// Training makes little garbage, so the packed matrices would otherwise stay, and add a tenth to the peak.
	if unpacked >= largeModel {
		debug.FreeOSMemory()
	}
}

// fingerprint identifies the values of the frozen weights, whatever files and element type they came from.
func (m *Model[A]) fingerprint() string {
	all := sha256.New()
	var writer weightWriter[A]
	for _, w := range m.weights {
		if !w.trained {
			sum := crc32.NewIEEE()
			_ = writer.write(sum, w, nil) // A hash never fails.
			_, _ = fmt.Fprintln(all, w.name, w.shape, sum.Sum32())
		}
	}
	return hex.EncodeToString(all.Sum(nil)[:16])
}

// Labels returns the names of a classifier's classes, in the order of its logits. For any other model it is nil.
func (m *Model[A]) Labels() []string { return slices.Clone(m.labels) }

// Positions returns the most tokens in a sequence that the model was made for. BERT takes no more than that.
func (m *Model[A]) Positions() int {
	if m.config == nil {
		return 0
	}
	return m.config.Positions
}

// Generates reports whether the model is a language model, which [Model.Generate] needs.
func (m *Model[A]) Generates() bool { return m.task == config.LanguageModel }

// Hidden returns transformers' last_hidden_state, with a row for each token and the sequences end to end.
func (m *Model[A]) Hidden(t *nn.Tape[A], batch []Sequence) nn.Value[A] {
	in := m.tokens(t, batch)
	if in == nil {
		return nn.Value[A]{}
	}
	return m.run(t, m.body, in)
}

// ready reports whether the model can run on the tape.
func (m *Model[A]) ready(t *nn.Tape[A]) bool {
	if t == nil {
		return false
	}
	if err := m.check(); err != nil {
		t.Fail(err)
	}
	return t.Err() == nil
}

func (m *Model[A]) check() error {
	if m == nil || m.config == nil {
		return fmt.Errorf("%w: a Model must come from Load", grad.ErrConfig)
	}
	return nil
}

// tokens flattens a batch. After a mistake, which goes to the tape, it returns nil.
func (m *Model[A]) tokens(t *nn.Tape[A], batch []Sequence) *tokens {
	if !m.ready(t) {
		return nil
	}
	in, err := flatten(m.config, batch)
	if err != nil {
		t.Fail(err)
	}
	return in
}
