package hf

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"unsafe"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/hf/internal/output"
	"github.com/gradfold/gradfold/hf/internal/peft"
	"github.com/gradfold/gradfold/hf/internal/weights"
	"github.com/gradfold/gradfold/internal/safetensors"
)

// Save writes a folder for [Load], and for from_pretrained in transformers and sentence-transformers. It holds the weights in
// the type A with any adapters merged in, the config, and the tokenizer's and pooling's files. The Model does not change,
// and no optimizer may step during the call.
//
// The folder is made if need be, and may hold other things, such as a run's checkpoints. An earlier Save in it is replaced.
// Any other file that is in the way is fs.ErrExist, as is an adapter. A folder in Hugging Face's cache, or one that the
// model was loaded from, is fs.ErrPermission. Nothing there changes until all the new files are complete.
func (m *Model[A]) Save(dir string) error {
	if err := m.save(dir); err != nil {
		return fmt.Errorf("saving the model in %q: %w", dir, err)
	}
	return nil
}

func (m *Model[A]) save(dir string) (err error) {
	if err := m.check(); err != nil {
		return err
	}
	tensors := savedTensors[A]{}
	for _, w := range m.weights {
		tensors[w.name] = savedTensor[A]{weight: w}
	}
	for _, l := range m.linears {
		if l.adapter != nil {
			delete(tensors, l.adapter.down.name)
			delete(tensors, l.adapter.up.name)
			// For a tied head this adds a tensor, since the embedding does not change with it.
			tensors[l.name+".weight"] = savedTensor[A]{l.weight, l.adapter}
		}
	}
	s := tensors.into(weights.File, config.File, m.origin.paths)
	s.Rivals = append([]string{peft.ConfigFile, weights.IndexFile}, weights.Pickles...)
	s.Files = m.origin.files()
	maps.Copy(s.Files, m.origin.generation)
	s.Files[config.File], err = m.encodeConfig()
	if err != nil {
		return err
	}
	return s.To(dir)
}

func (m *Model[A]) encodeConfig() ([]byte, error) {
	_, dtype := elementType[A]()
	untied := m.Generates() && m.head.adapter != nil
	return m.config.Encode(config.Saved{Task: m.task, Dtype: dtype, Labels: m.labels, Untied: untied})
}

// SaveAdapter writes a folder for Options.Adapter, and for PeftModel.from_pretrained. It holds the adapters, the tokenizer's
// and pooling's files, and a classifier's head with a config.json for its labels. It treats dir as [Model.Save] does.
func (m *Model[A]) SaveAdapter(dir string) error {
	if err := m.saveAdapter(dir); err != nil {
		return fmt.Errorf("saving the adapter in %q: %w", dir, err)
	}
	return nil
}

var peftTasks = map[config.Task]string{
	config.NoHead: peft.FeatureExtraction, config.LanguageModel: peft.CausalLM, config.Classification: peft.Classification,
}

func (m *Model[A]) saveAdapter(dir string) (err error) {
	if err := m.check(); err != nil {
		return err
	}
	if !m.hasAdapters() {
		return fmt.Errorf("%w: the model has no adapters; use Save", grad.ErrConfig)
	}
	tensors := savedTensors[A]{}
	for _, w := range m.weights {
		if w.inAdapter != "" {
			tensors[peft.Prefix+w.inAdapter] = savedTensor[A]{weight: w}
		}
	}
	s := tensors.into(peft.WeightsFile, peft.ConfigFile, m.origin.paths)
	s.Rivals = append([]string{weights.File, weights.IndexFile}, weights.Pickles...)
	s.Files = m.origin.files()
	s.Files[peft.ConfigFile], err = m.describeAdapters().Encode()
	if err == nil && m.task == config.Classification {
		s.Files[config.File], err = m.encodeConfig()
	}
	if err != nil {
		return err
	}
	return s.To(dir)
}

func (m *Model[A]) describeAdapters() peft.Adapter {
	a := peft.Adapter{Base: m.origin.base, Task: peftTasks[m.task]}
	for _, l := range m.linears {
		if l.adapter != nil {
			a.Layers = append(a.Layers, peft.Layer{Name: l.name, Settings: l.adapter.Settings})
		} else {
			a.Others = append(a.Others, l.name)
		}
	}
	if m.config.Family == config.BERT && m.pooler == nil {
		a.Others = append(a.Others, poolerName) // BertModel has a pooler even if its file has none.
	}
	for _, w := range m.weights {
		if w.trained && w.name == w.module+".weight" && !slices.Contains(a.Saved, w.module) {
			a.Saved = append(a.Saved, w.module)
		}
	}
	return a
}

// savedTensors holds what goes into a file, by its name there.
type savedTensors[A grad.Float] map[string]savedTensor[A]

type savedTensor[A grad.Float] struct {
	weight *weight[A]
	merged *adapter[A]
}

// into describes a save with these tensors.
func (tensors savedTensors[A]) into(weightsFile, configFile string, loaded []string) *output.Save {
	s := &output.Save{Weights: weightsFile, Config: configFile, Loaded: loaded}
	dtype, _ := elementType[A]()
	for name, t := range tensors {
		header := safetensors.Tensor{Name: name, Dtype: dtype}
		for _, n := range t.weight.shape {
			header.Shape = append(header.Shape, int64(n))
		}
		s.Tensors = append(s.Tensors, header)
	}
	var writer weightWriter[A]
	s.Write = func(out io.Writer, name string) error {
		return writer.write(out, tensors[name].weight, tensors[name].merged)
	}
	return s
}

// elementType returns the names that safetensors and PyTorch have for A.
func elementType[A grad.Float]() (safetensors.Dtype, string) {
	if unsafe.Sizeof(A(0)) == 4 {
		return safetensors.F32, "float32"
	}
	return safetensors.F64, "float64"
}
