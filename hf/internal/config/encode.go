package config

import (
	"encoding/json"
)

// Saved is what may differ between the model that was loaded and the one that is saved.
type Saved struct {
	Task   Task
	Dtype  string // as PyTorch names it
	Labels []string
	Untied bool
}

// Encode returns config.json for a saved model. Settings that gradfold does not read stay as they were.
func (c *Config) Encode(s Saved) ([]byte, error) {
	fields := map[string]any{}
	for name, value := range c.fields {
		fields[name] = value
	}
	delete(fields, "_name_or_path")
	fields["architectures"] = []string{c.Family.Class(s.Task)}
	fields["dtype"], fields["torch_dtype"] = s.Dtype, s.Dtype // for transformers 5 and 4
	if _, ok := c.fields["rope_parameters"]; ok && c.Family != BERT {
		// Transformers 4 passes over rope_parameters in silence, so the same goes where it looks.
		fields["rope_theta"], fields["rope_scaling"] = c.Rope.Theta, c.Rope.scaling()
	}
	if s.Untied {
		fields["tie_word_embeddings"] = false
	}
	if s.Task == Classification {
		names, ids := map[int]string{}, map[string]int{}
		for id, name := range s.Labels {
			names[id], ids[name] = name, id
		}
		fields["id2label"], fields["label2id"] = names, ids
		delete(fields, "num_labels")
		delete(fields, "problem_type")
		if c.ProblemType != "" {
			fields["problem_type"] = c.ProblemType
		}
	}
	text, err := json.MarshalIndent(fields, "", "  ")
	return append(text, '\n'), err
}

// scaling returns rope_scaling as transformers 4 has it.
func (r *rope) scaling() map[string]any {
	if r.Type == "default" {
		return nil
	}
	scaling := map[string]any{"rope_type": r.Type, "factor": r.Factor}
	if r.Type == "llama3" {
		scaling["low_freq_factor"], scaling["high_freq_factor"] = r.LowFactor, r.HighFactor
		scaling["original_max_position_embeddings"] = r.OriginalPositions
	}
	return scaling
}
