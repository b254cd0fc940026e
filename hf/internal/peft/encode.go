package peft

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
)

// Adapter describes a model's adapters, to be saved.
type Adapter struct {
	Base, Task string
	Layers     []Layer  // at least one
	Others     []string // the linear layers that have no adapter
	Saved      []string // the modules that are trained in full
}

// Layer is a linear layer with an adapter.
type Layer struct {
	Name string
	Settings
}

// Encode returns adapter_config.json.
func (a Adapter) Encode() ([]byte, error) {
	first := a.Layers[0]
	ranks, alphas := map[string]int{}, map[string]float64{}
	for _, l := range a.Layers {
		if l.Rank != first.Rank {
			ranks[regexp.QuoteMeta(l.Name)] = l.Rank
		}
		if l.Alpha != first.Alpha {
			alphas[regexp.QuoteMeta(l.Name)] = l.Alpha
		}
	}
	text, err := json.MarshalIndent(map[string]any{
		"peft_type": "LORA", "task_type": a.Task, "base_model_name_or_path": a.Base, "inference_mode": true,
		"r": first.Rank, "lora_alpha": first.Alpha, "lora_dropout": first.Dropout, "use_rslora": first.Stabilized,
		"rank_pattern": ranks, "alpha_pattern": alphas, "bias": "none",
		"target_modules": a.targets(), "modules_to_save": a.Saved,
	}, "", "  ")
	return append(text, '\n'), err
}

// targets names each layer by the last part of its name, as is usual, unless that would select one without an adapter.
func (a Adapter) targets() []string {
	var targets []string
	for _, l := range a.Layers {
		target := l.Name[strings.LastIndex(l.Name, ".")+1:]
		if slices.ContainsFunc(a.Others, func(other string) bool { return Selects(target, other) }) {
			target = l.Name
		}
		targets = append(targets, target)
	}
	slices.Sort(targets)
	return slices.Compact(targets)
}
