package peft

import (
	"testing"

	"github.com/stretchr/testify/require"
)

var modules = []string{
	"bert.encoder.layer.0.attention.output.dense", "bert.encoder.layer.0.output.dense",
	"bert.encoder.layer.10.attention.self.query", "bert.encoder.layer.10.output.dense", "bert.pooler.dense", "classifier",
}

func adapted(c *Config) (places []int) {
	for i, module := range modules {
		if c.Adapts(module) {
			places = append(places, i)
		}
	}
	return places
}

var selections = map[string][]int{
	`{"target_modules": ["output.dense"]}`:                                                                                   {0, 1, 3},
	`{"target_modules": ["ense", "bert"]}`:                                                                                   nil,
	`{"target_modules": "dense"}`:                                                                                            nil,
	`{"target_modules": ".*\\d\\.output.*|classifier"}`:                                                                      {1, 3, 5},
	`{"target_modules": "all-linear", "task_type": "SEQ_CLS"}`:                                                               {0, 1, 2, 3, 4},
	`{"target_modules": ["dense"], "modules_to_save": ["pooler"]}`:                                                           {0, 1, 3},
	`{"target_modules": ["dense"], "exclude_modules": ".*attention.*"}`:                                                      {1, 3, 4},
	`{"target_modules": ["dense", "query"], "layers_to_transform": 10}`:                                                      {2, 3},
	`{"target_modules": ["dense"], "layers_to_transform": [0], "layers_pattern": "h"}`:                                       nil,
	`{"target_modules": ["dense"], "rank_pattern": {"pooler.dense": 2, "dense": 3}, "alpha_pattern": {"0.output.dense": 1}}`: {0, 1, 3, 4},
}

func TestTargetsSelectByWholePartsOfNames(t *testing.T) {
	for text, want := range selections {
		c, err := parse([]byte(text))
		require.NoError(t, err, text)
		require.Equal(t, want, adapted(c), text)
	}
}

// FuzzParse checks that a config which is saved again gives each layer the adapter that it had.
func FuzzParse(f *testing.F) {
	for text := range selections {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		c, err := parse([]byte(text))
		if err != nil || adapted(c) == nil {
			return
		}
		a := Adapter{Task: FeatureExtraction}
		for _, module := range modules {
			if c.Adapts(module) {
				a.Layers = append(a.Layers, Layer{module, c.Settings(module)})
			} else {
				a.Others = append(a.Others, module)
			}
		}
		saved, err := a.Encode()
		require.NoError(t, err)
		again, err := parse(saved)
		require.NoError(t, err)
		require.Equal(t, adapted(c), adapted(again))
		for _, l := range a.Layers {
			require.Equal(t, l.Settings, again.Settings(l.Name))
		}
	})
}
