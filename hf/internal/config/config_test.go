package config

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
)

// The expected values are the defaults of the families' config classes in transformers.
func TestAbsentAndNullSettingsMeanWhatTheyDoInTransformers(t *testing.T) {
	for text, want := range map[string]struct{ keyHeads, headWidth, firstWindow, lastWindow int }{
		`{"model_type": "llama", "num_attention_heads": 16, "sliding_window": 9}`: {16, 256, 0, 0},
		`{"model_type": "mistral"}`: {8, 128, 4096, 4096},
		`{"model_type": "mistral", "sliding_window": null, "num_key_value_heads": null}`:               {32, 128, 0, 0},
		`{"model_type": "qwen2", "sliding_window": 9}`:                                                 {32, 128, 0, 0},
		`{"model_type": "qwen3", "hidden_size": 64, "use_sliding_window": true, "rope_scaling": null}`: {32, 128, 0, 4096},
	} {
		c, err := parse([]byte(text))
		require.NoError(t, err, text)
		require.Equal(t,
			[]int{want.keyHeads, want.headWidth, want.firstWindow, want.lastWindow},
			[]int{*c.KeyHeads, *c.HeadWidth, c.Window(27), c.Window(28)}, text)
	}
}

// FuzzParse checks that settings which are accepted give sound frequencies, and mean the same once they are saved.
func FuzzParse(f *testing.F) {
	f.Add(`{"model_type":"bert","architectures":["BertModel"],"id2label":{"0":"a"},"pad_token_id":-1,"classifier_dropout":0.5}`)
	f.Add(`{"model_type":"llama","head_dim":8,"eos_token_id":[1,2],"rope_scaling":{"type":"linear","factor":2},"auto_map":{}}`)
	f.Add(`{"model_type":"qwen3","num_hidden_layers":1,"layer_types":["full_attention"],"head_dim":8,"rope_parameters":` +
		`{"rope_type":"llama3","rope_theta":99,"factor":8,"low_freq_factor":1,"high_freq_factor":4}}`)
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse([]byte(text))
		if err != nil {
			return
		}
		task, _ := c.Task()
		saved, err := c.Encode(Saved{Task: task, Dtype: "float32"})
		require.NoError(t, err)
		if c.Family == BERT || *c.HeadWidth > 256 {
			return
		}
		for _, frequency := range c.Frequencies() {
			require.True(t, frequency >= 0 && frequency <= math.Nextafter(1, 2), frequency)
		}
		again, err := parse(saved)
		require.NoError(t, err)
		require.Equal(t, c.Frequencies(), again.Frequencies())
	})
}
