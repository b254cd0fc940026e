package hf_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
)

func TestTheCacheGivesTheTokensOfLogits(t *testing.T) {
	for _, m := range []tiny{"llama", "mistral", "qwen2", "v5-qwen3"} {
		dir := m.copied(t)
		setFields(t, dir, "config.json", `"max_position_embeddings": 280, "eos_token_id": null`)
		removeFile(t, dir, "generation_config.json")
		model := loadModel(t, dir, hf.Options{})
		for _, length := range []int{1, 257, 270} { // The last two are read in parts.
			prompt := longBatch(1, length, 0)[0].IDs
			reply := generated(t, model, prompt, hf.GenerateOptions{MaxTokens: 20})
			require.Len(t, reply, min(20, 280-length), "MaxTokens or the context is the limit")
			logits := infer(t, model.Logits, []hf.Sequence{{IDs: slices.Concat(prompt, reply)}})
			for i, token := range reply {
				row := logits[length-1+i]
				require.Equal(t, slices.Index(row, slices.Max(row)), token, "%s after %d tokens", m, length+i)
			}
		}
	}
}

func TestGenerateEndsWithAnEndToken(t *testing.T) {
	const m tiny = "qwen3"
	want, dir := m.expected(t), m.copied(t)
	reply := func() []int {
		return generated(t, loadModel(t, dir, hf.Options{}), want.Batches[0][1].IDs, hf.GenerateOptions{})
	}
	upTo := func(token int) []int { return want.Generated[:slices.Index(want.Generated, token)+1] }
	early, late := want.Generated[0], want.Generated[3]
	require.NotEqual(t, early, late)

	setFields(t, dir, "config.json", fmt.Sprintf(`"eos_token_id": %d`, early))
	putFile(t, dir, "generation_config.json", fmt.Sprintf(`{"eos_token_id": [1000, %d]}`, late))
	require.Equal(t, upTo(late), reply())
	putFile(t, dir, "generation_config.json", `{}`)
	require.Equal(t, upTo(early), reply())
}

func TestGenerateFollowsItsSeedAndCanBeStopped(t *testing.T) {
	model, prompt := tiny("llama").load(t), []int{4, 5}
	o := hf.GenerateOptions{MaxTokens: 12, Temperature: 1, Seed: 1}
	first := generated(t, model, prompt, o)
	require.Equal(t, first, generated(t, model, prompt, o))
	o.Seed = 2
	require.NotEqual(t, first, generated(t, model, prompt, o))

	for range model.Generate(t.Context(), prompt, o) {
		break // Yielding again would panic.
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var errs []error
	for _, err := range model.Generate(ctx, prompt, o) {
		errs = append(errs, err)
		cancel()
	}
	require.Equal(t, []error{nil, context.Canceled}, errs)
}

func TestGenerateRefusesMistakes(t *testing.T) {
	llama := tiny("llama").load(t)
	for _, c := range []struct {
		model   *hf.Model[float32]
		prompt  []int
		options hf.GenerateOptions
		kind    error
		text    string
	}{
		{llama, nil, hf.GenerateOptions{}, grad.ErrShape, "0 tokens"},
		{llama, make([]int, 65), hf.GenerateOptions{}, grad.ErrShape, "65 tokens"},
		{llama, []int{512}, hf.GenerateOptions{}, grad.ErrShape, "token 512"},
		{llama, []int{1}, hf.GenerateOptions{MaxTokens: -1}, grad.ErrConfig, "MaxTokens"},
		{llama, []int{1}, hf.GenerateOptions{Temperature: -1}, grad.ErrConfig, "Temperature"},
		{llama, []int{1}, hf.GenerateOptions{TopP: 1.5}, grad.ErrConfig, "TopP"},
		{tiny("llama-classifier").load(t), []int{1}, hf.GenerateOptions{}, grad.ErrConfig, "LlamaForSequenceClassification"},
		{new(hf.Model[float32]), []int{1}, hf.GenerateOptions{}, grad.ErrConfig, "Load"},
	} {
		var errs []error
		for _, err := range c.model.Generate(t.Context(), c.prompt, c.options) {
			errs = append(errs, err)
		}
		require.Len(t, errs, 1)
		require.ErrorIs(t, errs[0], c.kind)
		require.ErrorContains(t, errs[0], c.text)
	}
}
