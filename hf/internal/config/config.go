// Package config reads the settings that transformers and sentence-transformers keep beside a model's weights.
//
// A setting is built, harmless or refused. Harmless ones are not named here: they say how Python runs a model
// (use_cache, pretraining_tp, chunk_size_feed_forward, gradient_checkpointing, the output_* flags, the dtype), or
// transformers itself never reads them.
package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/gradfold/gradfold/hf/internal/folder"
	"github.com/gradfold/gradfold/hf/internal/unsupported"
	"github.com/gradfold/gradfold/internal/check"
	"github.com/gradfold/gradfold/nn"
)

// File is the name of a model's settings.
const File = "config.json"

// maxSize bounds each size, so that arithmetic on it cannot overflow before the weights confirm it.
const maxSize = 1 << 24

// Config is config.json, with the family's defaults for what the file leaves out.
type Config struct {
	Family     Family        `json:"-"`
	Activation nn.Activation `json:"-"`

	Architectures []string `json:"architectures"`
	Vocabulary    int      `json:"vocab_size"`
	Width         int      `json:"hidden_size"`
	Inner         int      `json:"intermediate_size"`
	Layers        int      `json:"num_hidden_layers"`
	Heads         int      `json:"num_attention_heads"`
	Positions     int      `json:"max_position_embeddings"`
	Act           string   `json:"hidden_act"`
	InitStd       float64  `json:"initializer_range"`
	Padding       *int     `json:"pad_token_id"`

	Classifier
	Encoder
	Decoder

	fields folder.Fields // the whole file, to be saved again
}

// Encoder holds the settings that only BERT has.
type Encoder struct {
	Types             int      `json:"type_vocab_size"`
	LayerNormEps      float64  `json:"layer_norm_eps"`
	HiddenDropout     float64  `json:"hidden_dropout_prob"`
	ProbsDropout      float64  `json:"attention_probs_dropout_prob"`
	ClassifierDropout *float64 `json:"classifier_dropout"`
}

// Family is a model_type.
type Family string

// The families that are built.
const (
	BERT    Family = "bert"
	Llama   Family = "llama"
	Mistral Family = "mistral"
	Qwen2   Family = "qwen2"
	Qwen3   Family = "qwen3"
)

// Class returns the name of the family's class in transformers for a task.
func (f Family) Class(task Task) string {
	return strings.ToUpper(string(f[:1])) + string(f[1:]) + string(task)
}

// Prefix returns what a model with a head puts before the names of its body's tensors.
func (f Family) Prefix() string {
	if f == BERT {
		return "bert."
	}
	return "model."
}

// ClassifierName returns the name of the layer that gives a classifier's logits.
func (f Family) ClassifierName() string {
	if f == BERT {
		return "classifier"
	}
	return "score"
}

// Task says which head a model has. It is the end of the name of its class in transformers.
type Task string

// The tasks that are built. A model with any other head is loaded without it.
const (
	NoHead         Task = "Model"
	LanguageModel  Task = "ForCausalLM"
	Classification Task = "ForSequenceClassification"
)

var architecturePattern = regexp.MustCompile(`^(?i:bert|llama|mistral|qwen2|qwen3)(Model|For(?:CausalLM|MaskedLM|` +
	`PreTraining|NextSentencePrediction|MultipleChoice|QuestionAnswering|(?:Sequence|Token)Classification))$`)

// Task returns the task that the file names, if it names one.
func (c *Config) Task() (task Task, named bool) {
	if len(c.Architectures) == 0 {
		return NoHead, false
	}
	task = Task(architecturePattern.FindStringSubmatch(c.Architectures[0])[1])
	if task == Classification || task == LanguageModel && c.Family != BERT {
		return task, true
	}
	return NoHead, true
}

var activations = map[string]nn.Activation{
	"gelu": nn.ActivationGELU, "gelu_python": nn.ActivationGELU,
	"gelu_new": nn.ActivationGELUTanh, "gelu_fast": nn.ActivationGELUTanh, "gelu_pytorch_tanh": nn.ActivationGELUTanh,
	"silu": nn.ActivationSiLU, "swish": nn.ActivationSiLU,
	"relu": nn.ActivationReLU, "tanh": nn.ActivationTanh, "sigmoid": nn.ActivationSigmoid,
}

// Read reads and checks a folder's config.json.
func Read(f folder.Folder) (*Config, error) {
	text, err := f.ReadText(File, folder.ConfigLimit)
	if err != nil {
		return nil, err
	}
	c, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path(File), err)
	}
	return c, nil
}

func parse(text []byte) (*Config, error) {
	var fields folder.Fields
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, err
	}
	var family Family
	if json.Unmarshal(fields["model_type"], &family) != nil || family == "" {
		return nil, invalid("it names no model_type")
	}
	c := defaults(family)
	if c == nil {
		return nil, unsupported.Errorf("the model_type %.60q (there are bert, llama, mistral, qwen2 and qwen3)", family)
	}
	if err := refuseUnbuilt(family, fields); err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, c); err != nil {
		return nil, err
	}
	c.Family, c.Activation, c.fields = family, activations[c.Act], fields
	if err := c.check(); err != nil {
		return nil, err
	}
	if family == BERT {
		return c, c.checkEncoder()
	}
	return c, c.completeDecoder()
}

// defaults returns the values that transformers gives to absent settings, or nil for an unknown family.
func defaults(family Family) *Config {
	c := &Config{Vocabulary: 32000, Width: 4096, Layers: 32, Heads: 32, Act: "silu", InitStd: 0.02}
	c.Decoder = Decoder{RMSNormEps: 1e-6, RopeTheta: 1e4, FullLayers: 28}
	switch family {
	case BERT:
		c.Vocabulary, c.Width, c.Inner, c.Layers, c.Heads, c.Positions = 30522, 768, 3072, 12, 12, 512
		c.Act, c.Padding = "gelu", new(0)
		c.Encoder = Encoder{Types: 2, LayerNormEps: 1e-12, HiddenDropout: 0.1, ProbsDropout: 0.1}
	case Llama:
		c.Inner, c.Positions, c.EndTokens = 11008, 2048, []int{2}
	case Mistral:
		c.Inner, c.Positions, c.EndTokens = 14336, 131072, []int{2}
		c.KeyHeads, c.SlidingWindow = new(8), new(4096)
	case Qwen2, Qwen3:
		c.Vocabulary, c.Inner, c.Positions = 151936, 22016, 32768
		c.KeyHeads, c.SlidingWindow = new(32), new(4096)
		if family == Qwen3 {
			c.HeadWidth = new(128)
		}
	default:
		return nil
	}
	return c
}

// refuseUnbuilt refuses the settings that change the computation in a way that is not built.
func refuseUnbuilt(family Family, fields folder.Fields) error {
	allowed := map[string][]string{
		"quantization_config": nil, "transformers_weights": nil, "pruned_heads": {"{}"}, "is_encoder_decoder": {"false"},
	}
	if family == BERT {
		allowed["position_embedding_type"] = []string{`"absolute"`}
		allowed["is_decoder"] = []string{"false"}
		allowed["is_causal"] = []string{"false"}
		allowed["add_cross_attention"] = []string{"false"}
	} else {
		allowed["is_causal"] = []string{"true"}
		allowed["use_bidirectional_attention"] = []string{"false"}
		allowed["partial_rotary_factor"] = []string{"1", "1.0"}
		allowed["rope_interleaved"] = []string{"false"}
		allowed["attention_chunk_size"] = nil
		allowed["dual_chunk_attention_config"] = nil
	}
	if err := fields.Allow(allowed); err != nil {
		return err
	}
	var classes folder.Fields
	_ = json.Unmarshal(fields["auto_map"], &classes) // Only an object can name a model's class.
	for _, class := range slices.Sorted(maps.Keys(classes)) {
		if strings.HasPrefix(class, "AutoModel") {
			return unsupported.Errorf("auto_map, which runs Python code of the model's own for %.60s,", class)
		}
	}
	return nil
}

func (c *Config) check() error {
	if len(c.Architectures) > 0 && !architecturePattern.MatchString(c.Architectures[0]) {
		return unsupported.Errorf("the architecture %.60q", c.Architectures[0])
	}
	if _, ok := activations[c.Act]; !ok {
		return unsupported.Errorf("the hidden_act %.60q", c.Act)
	}
	if c.Padding != nil && (*c.Padding < -c.Vocabulary || *c.Padding >= c.Vocabulary) {
		return invalid("pad_token_id is %d, and vocab_size only %d", *c.Padding, c.Vocabulary)
	}
	if c.Positions < 1 {
		return invalid("max_position_embeddings is %d", c.Positions)
	}
	return cmp.Or(
		checkSize("vocab_size", c.Vocabulary), checkSize("hidden_size", c.Width), checkSize("intermediate_size", c.Inner),
		checkSize("num_hidden_layers", c.Layers), checkSize("num_attention_heads", c.Heads),
		check.Amount("initializer_range", c.InitStd),
	)
}

func (c *Config) checkEncoder() error {
	if c.Width%c.Heads != 0 {
		return invalid("hidden_size %d is no multiple of num_attention_heads %d", c.Width, c.Heads)
	}
	if c.ClassifierDropout == nil {
		c.ClassifierDropout = &c.HiddenDropout
	}
	return cmp.Or(
		checkSize("type_vocab_size", c.Types), check.Amount("layer_norm_eps", c.LayerNormEps),
		checkRate("hidden_dropout_prob", c.HiddenDropout), checkRate("attention_probs_dropout_prob", c.ProbsDropout),
		checkRate("classifier_dropout", *c.ClassifierDropout),
	)
}

func checkSize(name string, n int) error {
	if n < 1 || n > maxSize {
		return invalid("%s is %d, and must be from 1 to %d", name, n, maxSize)
	}
	return nil
}

func checkRate(name string, rate float64) error {
	if rate < 0 || rate > 1 {
		return invalid("%s is %g, and must be from 0 to 1", name, rate)
	}
	return nil
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("%w: %s", check.ErrConfig, fmt.Sprintf(format, args...))
}
