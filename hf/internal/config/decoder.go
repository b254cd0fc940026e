package config

import (
	"cmp"
	"math"

	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/unsupported"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/internal/exact"
)

// Decoder holds the settings of Llama and its relatives. In a decoder's Config, KeyHeads and HeadWidth are never nil.
type Decoder struct {
	KeyHeads         *int             `json:"num_key_value_heads"`
	HeadWidth        *int             `json:"head_dim"`
	RMSNormEps       float64          `json:"rms_norm_eps"`
	AttentionDropout float64          `json:"attention_dropout"`
	Tied             bool             `json:"tie_word_embeddings"`
	EndTokens        folder.List[int] `json:"eos_token_id"`

	QKVBias    bool `json:"-"`
	OutputBias bool `json:"attention_bias"`
	MLPBias    bool `json:"mlp_bias"`

	SlidingWindow *int     `json:"sliding_window"`
	UseWindow     bool     `json:"use_sliding_window"`
	FullLayers    int      `json:"max_window_layers"`
	LayerTypes    []string `json:"layer_types"`

	// Transformers 4 writes rope_theta and rope_scaling, and transformers 5 puts both in rope_parameters.
	RopeTheta   float64 `json:"rope_theta"`
	RopeScaling rope    `json:"rope_scaling"`
	Rope        rope    `json:"rope_parameters"`

	OriginalPositions float64 `json:"original_max_position_embeddings"`
}

// rope holds the settings of rotary position embeddings.
type rope struct {
	Type              string   `json:"rope_type"`
	OldType           string   `json:"type"`
	Theta             float64  `json:"rope_theta"`
	Factor            float64  `json:"factor"`
	LowFactor         float64  `json:"low_freq_factor"`
	HighFactor        float64  `json:"high_freq_factor"`
	OriginalPositions float64  `json:"original_max_position_embeddings"`
	Partial           *float64 `json:"partial_rotary_factor"`

	// These are there if the settings differ by the type of layer.
	Full    *struct{} `json:"full_attention"`
	Sliding *struct{} `json:"sliding_attention"`
}

// completeDecoder works out the settings that follow from others, and checks them all.
func (c *Config) completeDecoder() error {
	c.KeyHeads = cmp.Or(c.KeyHeads, &c.Heads)
	c.HeadWidth = cmp.Or(c.HeadWidth, new(c.Width/c.Heads))
	if err := cmp.Or(checkSize("num_key_value_heads", *c.KeyHeads), checkSize("head_dim", *c.HeadWidth)); err != nil {
		return err
	}
	if c.Heads%*c.KeyHeads != 0 {
		return invalid("num_attention_heads %d is no multiple of num_key_value_heads %d", c.Heads, *c.KeyHeads)
	}
	if *c.HeadWidth%2 != 0 || *c.HeadWidth > maxSize/c.Heads {
		return invalid("head_dim is %d, and must be even and at most %d", *c.HeadWidth, maxSize/c.Heads)
	}

	// A family ignores the settings of biases that it does not have.
	c.MLPBias = c.MLPBias && c.Family == Llama
	c.OutputBias = c.OutputBias && (c.Family == Llama || c.Family == Qwen3)
	c.QKVBias = c.OutputBias || c.Family == Qwen2

	return cmp.Or(
		check.Amount("rms_norm_eps", c.RMSNormEps), checkRate("attention_dropout", c.AttentionDropout),
		c.completeWindows(), c.completeRope(),
	)
}

func (c *Config) completeWindows() error {
	if c.Family == Llama || c.Family != Mistral && !c.UseWindow {
		c.SlidingWindow = nil
	}
	if c.Family == Mistral {
		c.FullLayers = 0
	}
	if c.SlidingWindow != nil && *c.SlidingWindow < 1 {
		return invalid("sliding_window is %d", *c.SlidingWindow)
	}
	if c.LayerTypes != nil && len(c.LayerTypes) != c.Layers {
		return invalid("there are %d layer_types, and num_hidden_layers is %d", len(c.LayerTypes), c.Layers)
	}
	for _, kind := range c.LayerTypes {
		switch {
		case kind == "sliding_attention" && c.SlidingWindow == nil:
			return invalid("layer_types has sliding_attention, but no sliding_window is in use")
		case kind != "sliding_attention" && kind != "full_attention":
			return unsupported.Errorf("%.60q in layer_types", kind)
		}
	}
	return nil
}

// Window returns how many keys a query of a layer sees, or 0 if it sees all earlier ones.
func (c *Config) Window(layer int) int {
	slides := layer >= c.FullLayers
	if c.LayerTypes != nil {
		slides = c.LayerTypes[layer] == "sliding_attention"
	}
	if !slides || c.SlidingWindow == nil {
		return 0
	}
	return *c.SlidingWindow
}

func (c *Config) completeRope() error {
	c.Rope = cmp.Or(c.RopeScaling, c.Rope)
	r := &c.Rope
	r.Type = cmp.Or(r.Type, r.OldType, "default")
	r.Theta = cmp.Or(r.Theta, c.RopeTheta)
	r.OriginalPositions = cmp.Or(c.OriginalPositions, r.OriginalPositions, float64(c.Positions))
	switch {
	case r.Type != "default" && r.Type != "linear" && r.Type != "llama3":
		return unsupported.Errorf("the rope_type %.60q of rope_scaling or rope_parameters", r.Type)
	case r.Full != nil || r.Sliding != nil:
		return unsupported.Errorf("rope_parameters for each type of layer")
	case r.Partial != nil && *r.Partial != 1:
		return unsupported.Errorf("partial_rotary_factor = %g", *r.Partial)
	case r.Theta < 1:
		return invalid("rope_theta is %g, and must be at least 1", r.Theta)
	case r.Type != "default" && r.Factor < 1:
		return invalid("the rope's factor is %g, and must be at least 1", r.Factor)
	case r.Type == "llama3" && (r.LowFactor <= 0 || r.HighFactor < r.LowFactor || r.OriginalPositions < 1):
		return invalid("llama3's rope needs 0 < low_freq_factor <= high_freq_factor, and original_max_position_embeddings")
	}
	return nil
}

// Frequencies returns the angle by which each pair of a head's columns turns from one position to the next.
func (c *Config) Frequencies() []float64 {
	frequencies := make([]float64, *c.HeadWidth/2)
	for i := range frequencies {
		frequencies[i] = c.Rope.scaled(1 / exact.Power(c.Rope.Theta, float64(i)/float64(len(frequencies))))
	}
	return frequencies
}

// scaled slows a frequency for a longer context. Llama 3 slows those that made few turns in the
// original context, keeps those that made many, and blends the two in between.
func (r *rope) scaled(frequency float64) float64 {
	turns := r.OriginalPositions * frequency / (2 * math.Pi)
	switch {
	case r.Type == "default" || r.Type == "llama3" && turns >= r.HighFactor:
		return frequency
	case r.Type == "linear" || turns <= r.LowFactor:
		return frequency / r.Factor
	}
	kept := (turns - r.LowFactor) / (r.HighFactor - r.LowFactor)
	return frequency * (kept + (1-kept)/r.Factor)
}

// GenerationFile is the name of a language model's settings for generating.
const GenerationFile = "generation_config.json"

// ReadEndTokens returns the tokens that end a reply: those of generation_config.json, or else of config.json.
func (c *Config) ReadEndTokens(f folder.Folder) ([]int, error) {
	var generation struct {
		EndTokens folder.List[int] `json:"eos_token_id"`
	}
	if f.Has(GenerationFile) {
		if err := f.ReadJSON(GenerationFile, folder.ConfigLimit, &generation); err != nil {
			return nil, err
		}
	}
	if len(generation.EndTokens) == 0 {
		return c.EndTokens, nil
	}
	return generation.EndTokens, nil
}
