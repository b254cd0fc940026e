// Package peft reads and writes adapter_config.json, and holds PEFT's rules for which layers a name selects.
package peft

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/internal/check"
)

// The files of an adapter, and what PEFT puts before the name of each tensor.
const (
	ConfigFile  = "adapter_config.json"
	WeightsFile = "adapter_model.safetensors"
	Prefix      = "base_model.model."
)

// The values of task_type that are built.
const (
	CausalLM          = "CAUSAL_LM"
	Classification    = "SEQ_CLS"
	FeatureExtraction = "FEATURE_EXTRACTION"
)

// Settings are those of one layer's adapter.
type Settings struct {
	Rank           int
	Alpha, Dropout float64
	Stabilized     bool // use_rslora
}

// Scale returns the factor on the adapter's product.
func (s Settings) Scale() float64 {
	if s.Stabilized {
		return s.Alpha / math.Sqrt(float64(s.Rank))
	}
	return s.Alpha / float64(s.Rank)
}

// Check refuses settings that describe no adapter.
func (s Settings) Check() error {
	const maxRank = 1 << 14
	switch {
	case s.Rank < 1 || s.Rank > maxRank:
		return fmt.Errorf("%w: LoRA's rank is %d, and must be from 1 to %d", check.ErrConfig, s.Rank, maxRank)
	case !(s.Dropout >= 0 && s.Dropout < 1):
		return fmt.Errorf("%w: LoRA's dropout is %g, and must be at least 0 and below 1", check.ErrConfig, s.Dropout)
	}
	return check.Amount("LoRA's alpha", s.Alpha)
}

// Config is adapter_config.json.
type Config struct {
	Base          string              `json:"base_model_name_or_path"`
	Task          string              `json:"task_type"`
	Rank          int                 `json:"r"`
	Alpha         float64             `json:"lora_alpha"`
	Dropout       float64             `json:"lora_dropout"`
	Stabilized    bool                `json:"use_rslora"`
	Targets       selector            `json:"target_modules"`
	Excluded      selector            `json:"exclude_modules"`
	Layers        folder.List[int]    `json:"layers_to_transform"`
	LayersPattern folder.List[string] `json:"layers_pattern"`
	Ranks         overrides           `json:"rank_pattern"`
	Alphas        overrides           `json:"alpha_pattern"`
	Saved         []string            `json:"modules_to_save"`
}

// read lists the fields that are built or harmless. The harmless ones describe the adapter's origin or
// its first values, or matter only beside a setting that is refused.
var read = []string{
	"base_model_name_or_path", "task_type", "r", "lora_alpha", "lora_dropout", "use_rslora", "target_modules",
	"exclude_modules", "layers_to_transform", "layers_pattern", "rank_pattern", "alpha_pattern", "modules_to_save",

	"auto_mapping", "revision", "peft_version", "inference_mode", "runtime_config", "megatron_core", "qalora_group_size",
	"eva_config", "ensure_weight_tying", "fan_in_fan_out",
}

// Read reads and checks a folder's adapter_config.json.
func Read(f folder.Folder) (*Config, error) {
	text, err := f.ReadText(ConfigFile, maxConfig)
	if err != nil {
		return nil, err
	}
	c, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path(ConfigFile), err)
	}
	return c, nil
}

// maxConfig is the most bytes of adapter_config.json. One that lists each layer of a large model has a tenth of it.
const maxConfig = 1 << 20

func parse(text []byte) (*Config, error) {
	var fields folder.Fields
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, err
	}
	if err := fields.Allow(map[string][]string{"peft_type": {`"LORA"`}}); err != nil {
		return nil, err
	}
	// PEFT gains variants of LoRA with each release, so any field that is not known must be off.
	allowed := map[string][]string{}
	for name := range fields {
		if !slices.Contains(read, name) && name != "peft_type" {
			allowed[name] = []string{"false", "{}", "[]"}
		}
	}
	allowed["bias"] = []string{`"none"`}
	allowed["task_type"] = []string{strconv.Quote(CausalLM), strconv.Quote(Classification), strconv.Quote(FeatureExtraction)}
	// The other ways to start, such as PiSSA, also change the base.
	allowed["init_lora_weights"] = []string{"true", "false", `"gaussian"`, `"eva"`, `"orthogonal"`}
	if err := fields.Allow(allowed); err != nil {
		return nil, err
	}
	c := &Config{Rank: 8, Alpha: 8}
	if err := json.Unmarshal(text, c); err != nil {
		return nil, err
	}
	if c.Task == Classification {
		c.Saved = append(c.Saved, "classifier", "score")
	}
	return c, nil
}

// Adapts reports whether the linear layer of this name has an adapter.
func (c *Config) Adapts(module string) bool {
	switch {
	case c.Excluded.selects(module) || c.Saves(module):
		return false
	case c.Targets.allLinear:
		return module != "lm_head"
	case len(c.Layers) == 0 || slices.Contains(c.Targets.names, module):
		return c.Targets.selects(module)
	}
	place := layerPattern.FindStringSubmatch(module)
	if place == nil || len(c.LayersPattern) > 0 && !slices.Contains(c.LayersPattern, place[1]) {
		return false
	}
	layer, _ := strconv.Atoi(place[2])
	return slices.Contains(c.Layers, layer) && c.Targets.selects(module)
}

// layerPattern finds the name of the list of blocks in a module's name, and the block's number.
var layerPattern = regexp.MustCompile(`([^.]*)\.(\d+)\.`)

// Saves reports whether a module is trained in full, and so stored with the adapter.
func (c *Config) Saves(module string) bool {
	return slices.ContainsFunc(c.Saved, func(name string) bool { return strings.Contains(module+".", name+".") })
}

// Settings returns those of a module's adapter.
func (c *Config) Settings(module string) Settings {
	rank := c.Ranks.value(module, float64(c.Rank))
	return Settings{int(max(0, min(rank, math.MaxInt32))), c.Alphas.value(module, c.Alpha), c.Dropout, c.Stabilized}
}
