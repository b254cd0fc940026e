package hf_test

import (
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/checkpoint"
	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

func removeFile(t testing.TB, dir, name string) {
	t.Helper()
	require.NoError(t, os.Remove(filepath.Join(dir, name)))
}

// loadChanged loads a copy of a tiny model or adapter after change has had it.
func loadChanged(t *testing.T, m tiny, change func(dir string)) (*hf.Model[float32], error) {
	changed := m.copied(t)
	change(changed)
	dir, o := m.arguments()
	if o.Adapter != "" {
		return hf.Load[float32](dir, hf.Options{Adapter: changed})
	}
	return hf.Load[float32](changed, o)
}

func TestASettingThatDoesNotFitIsRefusedByName(t *testing.T) {
	const config, adapter = "config.json", "adapter_config.json"
	unbuilt, mismatch, invalid := hf.ErrUnsupported, checkpoint.ErrMismatch, grad.ErrConfig
	for _, c := range []struct {
		model        tiny
		file, fields string
		kind         error
		text         string
	}{
		{"llama", config, `"model_type": "gemma"`, unbuilt, "gemma"},
		{"llama", config, `"architectures": ["LlamaBidirectionalModel"]`, unbuilt, "LlamaBidirectionalModel"},
		{"llama", config, `"auto_map": {"AutoModel": "own.Model"}`, unbuilt, "auto_map"},
		{"llama", config, `"hidden_act": "relu2"`, unbuilt, "relu2"},
		{"llama", config, `"quantization_config": {"quant_method": "awq"}`, unbuilt, "quantization_config"},
		{"llama", config, `"rope_scaling": {"type": "yarn", "factor": 4}`, unbuilt, "yarn"},
		{"llama", config, `"partial_rotary_factor": 0.5`, unbuilt, "partial_rotary_factor"},
		{"llama", config, `"is_causal": false`, unbuilt, "is_causal"},
		{"v5-llama", config, `"rope_parameters": {"rope_type": "dynamic"}`, unbuilt, "dynamic"},
		{"v5-llama", config, `"rope_parameters": {"partial_rotary_factor": 0.5}`, unbuilt, "partial_rotary_factor"},
		{"v5-qwen3", config, `"rope_parameters": {"full_attention": {"rope_theta": 9}}`, unbuilt, "rope_parameters"},
		{"qwen2", config, `"layer_types": ["full_attention", "linear_attention"]`, unbuilt, "linear_attention"},
		{"bert-masked", config, `"position_embedding_type": "relative_key"`, unbuilt, "position_embedding_type"},
		{"bert-masked", config, `"is_decoder": true`, unbuilt, "is_decoder"},
		{"bert-masked", config, `"pruned_heads": {"0": [1]}`, unbuilt, "pruned_heads"},
		{"bert-sentence", "1_Pooling/config.json", `"include_prompt": false`, unbuilt, "include_prompt"},
		{"bert-sentence", "config_sentence_transformers.json", `"default_prompt_name": "query"`, unbuilt, "default_prompt_name"},
		{"bert-sentence", "sentence_bert_config.json", `"tokenizer_args": {"model_max_length": 9}`, unbuilt, "tokenizer_args"},
		{"llama/lora", adapter, `"peft_type": "IA3"`, unbuilt, "IA3"},
		{"llama/lora", adapter, `"use_dora": true`, unbuilt, "use_dora"},
		{"llama/lora", adapter, `"bias": "all"`, unbuilt, "bias"},
		{"llama/lora", adapter, `"init_lora_weights": "pissa"`, unbuilt, "pissa"},
		{"llama/lora", adapter, `"layer_replication": [[0, 2]]`, unbuilt, "layer_replication"},
		{"llama/lora", adapter, `"use_a_later_variant": true`, unbuilt, "use_a_later_variant"},
		{"llama/lora", adapter, `"task_type": "TOKEN_CLS"`, unbuilt, "TOKEN_CLS"},
		{"llama/lora", adapter, `"modules_to_save": ["lm_head"]`, unbuilt, "tied"},

		{"llama", config, `"model_type": null`, invalid, "model_type"},
		{"llama", config, `"num_attention_heads": 0`, invalid, "num_attention_heads"},
		{"llama", config, `"num_key_value_heads": 3`, invalid, "num_key_value_heads"},
		{"llama", config, `"head_dim": 7`, invalid, "head_dim"},
		{"llama", config, `"vocab_size": 2000000000`, invalid, "vocab_size"},
		{"llama", config, `"pad_token_id": 512`, invalid, "pad_token_id"},
		{"llama", config, `"rms_norm_eps": -1`, invalid, "rms_norm_eps"},
		{"llama", config, `"rope_scaling": {"rope_type": "llama3", "factor": 8}`, invalid, "low_freq_factor"},
		{"mistral", config, `"sliding_window": 0`, invalid, "sliding_window"},
		{"bert-masked", config, `"hidden_dropout_prob": 2`, invalid, "hidden_dropout_prob"},
		{"llama/lora", adapter, `"r": 0`, invalid, "rank"},

		{"llama", config, `"vocab_size": 16000000, "hidden_size": 16000000`, mismatch, "model.embed_tokens.weight"},
		{"llama", config, `"num_hidden_layers": 16000000`, mismatch, "num_hidden_layers"},
		{"llama", config, `"num_hidden_layers": 3`, mismatch, "model.layers.2."},
		{"llama", config, `"num_hidden_layers": 1`, mismatch, "model.layers.1."},
		{"llama", config, `"tie_word_embeddings": false`, mismatch, "lm_head.weight"},
		{"qwen3", config, `"tie_word_embeddings": true`, mismatch, "differs"},
		{"qwen3", config, `"model_type": "llama"`, mismatch, "k_norm"},
		{"llama-classifier", config, `"mlp_bias": false`, mismatch, "down_proj.bias"},
		{"bert-classifier", config, `"id2label": {"0": "a", "1": "b"}`, mismatch, "classifier.weight"},
		{"llama/lora", adapter, `"r": 3`, mismatch, "lora_A"},
		{"llama/lora", adapter, `"target_modules": ["c_attn"]`, mismatch, "target_modules"},
		{"llama/lora", adapter, `"target_modules": ["q_proj"]`, mismatch, "no place"},
		{"mistral/lora", adapter, `"target_modules": "all-linear"`, mismatch, "k_proj.lora_A"},
	} {
		var before, after runtime.MemStats
		_, err := loadChanged(t, c.model, func(dir string) {
			setFields(t, dir, c.file, c.fields)
			runtime.ReadMemStats(&before)
		})
		runtime.ReadMemStats(&after)
		assert.ErrorIs(t, err, c.kind, c.fields)
		assert.ErrorContains(t, err, c.text, c.fields)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(4<<20), c.fields)
	}
}

func TestDamagedAndMissingFilesAreNamed(t *testing.T) {
	for _, c := range []struct {
		model tiny
		file  string
	}{
		{"llama", "config.json"}, {"llama", "model.safetensors"}, {"llama", "generation_config.json"},
		{"mistral", "model.safetensors.index.json"}, {"mistral", "model-00002-of-00003.safetensors"},
		{"bert-sentence", "modules.json"}, {"bert-sentence", "1_Pooling/config.json"},
		{"llama/lora", "adapter_config.json"}, {"llama/lora", "adapter_model.safetensors"},
	} {
		whole := string(fileBytes(t, filepath.Join(c.model.dir(), c.file)))
		for _, text := range []string{"", whole[:len(whole)/2], whole[:len(whole)-3], "version https://git-lfs.github.com/spec/v1\n"} {
			_, err := loadChanged(t, c.model, func(dir string) { putFile(t, dir, c.file, text) })
			require.ErrorContains(t, err, filepath.FromSlash(c.file))
			if strings.Contains(c.file, "safetensors") {
				require.ErrorIs(t, err, checkpoint.ErrCorrupt)
			}
		}
		_, err := loadChanged(t, c.model, func(dir string) { removeFile(t, dir, c.file) })
		if c.file != "generation_config.json" && c.file != "modules.json" {
			require.ErrorIs(t, err, fs.ErrNotExist, c.file)
		}
	}
}

func TestAFolderOfAnotherKindSaysWhatToDo(t *testing.T) {
	for m, names := range map[tiny][2]string{
		"llama": {"model.safetensors", "pytorch_model.bin"}, "llama/lora": {"adapter_model.safetensors", "adapter_model.bin"},
	} {
		_, err := loadChanged(t, m, func(dir string) {
			require.NoError(t, os.Rename(filepath.Join(dir, names[0]), filepath.Join(dir, names[1])))
		})
		require.ErrorIs(t, err, hf.ErrUnsupported)
		require.ErrorContains(t, err, "save_pretrained")
	}

	_, err := hf.Load[float32](tiny("llama/lora").dir(), hf.Options{})
	require.ErrorContains(t, err, "Options.Adapter")
	_, err = hf.Load[float32](tiny("bert-masked").dir(), hf.Options{Adapter: tiny("llama/lora").dir()})
	require.ErrorIs(t, err, checkpoint.ErrMismatch)

	dense := tiny("bert-sentence").copied(t)
	modules := string(fileBytes(t, filepath.Join(dense, "modules.json")))
	putFile(t, dense, "modules.json", strings.ReplaceAll(modules, "Normalize", "Dense"))
	_, err = hf.Load[float32](dense, hf.Options{})
	require.ErrorIs(t, err, hf.ErrUnsupported)
	require.ErrorContains(t, err, "models.Dense")
	tape := nn.NewTape[float32](nil)
	loadModel(t, dense, hf.Options{Classes: 2}).Embed(tape, longBatch(1, 3, 0))
	require.ErrorIs(t, tape.Err(), hf.ErrUnsupported)
}

func TestOtherFormsOfTheSameFilesLoadAlike(t *testing.T) {
	tensors := func(edit func(map[string]storedTensor)) func(string) {
		return func(dir string) { editTensors(t, filepath.Join(dir, "model.safetensors"), edit) }
	}
	renamed := func(pairs ...string) func(string) {
		return tensors(func(all map[string]storedTensor) {
			for _, name := range slices.Collect(maps.Keys(all)) {
				tensor := all[name]
				delete(all, name)
				all[strings.NewReplacer(pairs...).Replace(name)] = tensor
			}
		})
	}
	asWindowsSavesThem := func(dir string) {
		names, err := filepath.Glob(filepath.Join(dir, "*.json"))
		require.NoError(t, err)
		for _, name := range names {
			putFile(t, "", name, "\ufeff"+strings.ReplaceAll(string(fileBytes(t, name)), "\n", "\r\n")+"\r\n")
		}
	}
	noClass := func(dir string) { setFields(t, dir, "config.json", `"architectures": null`) }
	for i, c := range []struct {
		model  tiny
		change func(dir string)
	}{
		{"mistral", asWindowsSavesThem},
		{"mistral/lora", asWindowsSavesThem},
		{"llama", noClass},
		{"bert-classifier", noClass},
		{"bert-classifier", renamed("LayerNorm.weight", "LayerNorm.gamma", "LayerNorm.bias", "LayerNorm.beta")},
		{"llama", renamed("model.", "")},
		{"llama", renamed("model.embed_tokens", "lm_head")},
		{"llama", tensors(func(all map[string]storedTensor) {
			words := all["model.embed_tokens.weight"]
			all["lm_head.weight"] = storedTensor{slices.Clone(words.data), words.shape}
			all["model.layers.0.self_attn.rotary_emb.inv_freq"] = storedTensor{[]float32{1}, []int{1}}
		})},
	} {
		model, err := loadChanged(t, c.model, c.change)
		require.NoError(t, err, i)
		batch := longBatch(2, 9, 0)
		require.Equal(t, infer(t, c.model.load(t).Logits, batch), infer(t, model.Logits, batch), i)
	}

	_, err := loadChanged(t, "llama", tensors(func(all map[string]storedTensor) {
		all["lm_head.bias"] = storedTensor{make([]float32, 512), []int{512}}
	}))
	require.ErrorContains(t, err, "lm_head.bias", "a head that is in use must have a place for all its tensors")
}

func TestBadOptionsAreRefused(t *testing.T) {
	for text, o := range map[string]hf.Options{
		"-1 Classes":     {Classes: -1},
		"2 Labels for 3": {Classes: 3, Labels: []string{"a", "b"}},
		"the same":       {Labels: []string{"a", "b", "a"}},
		"both set":       {LoRA: hf.LoRA{Rank: 1}, Adapter: "x"},
		"rank is -2":     {LoRA: hf.LoRA{Rank: -2}},
		"alpha":          {LoRA: hf.LoRA{Rank: 2, Alpha: math.NaN()}},
		"dropout":        {LoRA: hf.LoRA{Rank: 2, Dropout: 1}},
		`"proj"`:         {LoRA: hf.LoRA{Rank: 2, Targets: []string{"q_proj", "proj"}}},
		"in full":        {Classes: 2, LoRA: hf.LoRA{Rank: 2, Targets: []string{"score"}}},
	} {
		_, err := hf.Load[float32](tiny("llama").dir(), o)
		assert.ErrorIs(t, err, grad.ErrConfig, text)
		assert.ErrorContains(t, err, text)
	}
	_, err := hf.Load[float32](tiny("llama").dir(), hf.Options{LoRA: hf.LoRA{Rank: 2, Targets: []string{"embed_tokens"}}})
	require.ErrorIs(t, err, hf.ErrUnsupported)
	_, err = hf.Load[float32](tiny("qwen2").dir(), hf.Options{Classes: 3, Adapter: tiny("qwen2/lora-classifier").dir()})
	require.ErrorContains(t, err, "has 4 classes, not 3")
}

func TestNewAdaptersStartAsPEFTsDo(t *testing.T) {
	dir, batch := tiny("llama").dir(), longBatch(2, 9, 0)
	model := loadModel(t, dir, hf.Options{LoRA: hf.LoRA{Rank: 8}, Seed: 1})
	require.Equal(t, infer(t, tiny("llama").load(t).Logits, batch), infer(t, model.Logits, batch))
	values := valuesOf(model)
	require.ElementsMatch(t, slices.Collect(maps.Keys(tiny("llama/lora").expected(t).Norms)), slices.Collect(maps.Keys(values)))
	a := values["model.layers.0.self_attn.q_proj.lora_A.weight"]
	require.InDelta(t, 0.24, slices.Max(a), 0.01, "the bound is 1/√16")
	require.InDelta(t, -0.24, slices.Min(a), 0.01)

	require.Equal(t, values, valuesOf(loadModel(t, dir, hf.Options{LoRA: hf.LoRA{Rank: 8}, Seed: 1})))
	require.NotEqual(t, values, valuesOf(loadModel(t, dir, hf.Options{LoRA: hf.LoRA{Rank: 8}, Seed: 2})))
}

func TestNewAdaptersTrainAsPEFTsDoFromTheSameValues(t *testing.T) {
	const m tiny = "llama/lora"
	model := loadModel(t, tiny("llama").dir(), hf.Options{LoRA: hf.LoRA{Rank: 2, Alpha: 4}})
	for name, values := range valuesOf(m.load(t)) {
		p, _ := model.Params().Lookup(name)
		copy(p.Data(), values)
	}
	want := m.expected(t)
	trainsAsPythonDoes(t, model, want, func(tape *nn.Tape[float32], i int) nn.Loss[float32] { return model.Loss(tape, want.Batches[i]) })
}

func TestResumingOnAnotherBaseIsRefused(t *testing.T) {
	lora := hf.Options{LoRA: hf.LoRA{Rank: 2}}
	path := filepath.Join(t.TempDir(), "run.safetensors")
	require.NoError(t, checkpoint.Save(path, loadModel(t, tiny("llama").dir(), lora).Params()))

	dir := tiny("llama").copied(t)
	weights := filepath.Join(dir, "model.safetensors")
	editTensors(t, weights, func(map[string]storedTensor) {})
	require.NoError(t, checkpoint.Load(path, loadModel(t, dir, lora).Params()), "the same values in float32")
	editTensors(t, weights, func(all map[string]storedTensor) { all["model.embed_tokens.weight"].data[8000] += 1e-3 })
	require.ErrorIs(t, checkpoint.Load(path, loadModel(t, dir, lora).Params()), checkpoint.ErrMismatch)
}

func TestABadBatchIsTheTapesError(t *testing.T) {
	bert, llama := tiny("bert-classifier").load(t), tiny("llama").load(t)
	regression := loadModel(t, tiny("bert-masked").dir(), hf.Options{Classes: 1})
	multiLabel, err := loadChanged(t, "bert-classifier", func(dir string) {
		setFields(t, dir, "config.json", `"problem_type": "multi_label_classification"`)
	})
	require.NoError(t, err)
	one := []int{1}
	for _, c := range []struct {
		model *hf.Model[float32]
		bad   hf.Sequence
		kind  error
		text  string
	}{
		{bert, hf.Sequence{IDs: []int{64}, Labels: one}, grad.ErrShape, "sequence 1 of the batch has the token 64"},
		{bert, hf.Sequence{IDs: make([]int, 65), Labels: one}, grad.ErrShape, "65 tokens"},
		{bert, hf.Sequence{IDs: one, Types: []int{0, 0}, Labels: one}, grad.ErrShape, "2 Types"},
		{bert, hf.Sequence{IDs: one, Types: []int{2}, Labels: one}, grad.ErrShape, "the type 2"},
		{bert, hf.Sequence{IDs: one}, grad.ErrShape, "0 Labels"},
		{bert, hf.Sequence{IDs: one, Labels: []int{3}}, grad.ErrShape, "3"},
		{bert, hf.Sequence{Labels: one}, grad.ErrShape, "no token"},
		{llama, hf.Sequence{IDs: []int{-1}}, grad.ErrShape, "token -1"},
		{llama, hf.Sequence{IDs: []int{1, 2}, Labels: one}, grad.ErrShape, "Options.Classes"},
		{llama, hf.Sequence{IDs: []int{1, 2}, Labels: []int{1, 512}}, grad.ErrShape, "512"},
		{regression, hf.Sequence{IDs: one, Labels: one}, hf.ErrUnsupported, "regression"},
		{multiLabel, hf.Sequence{IDs: one, Labels: one}, hf.ErrUnsupported, "multi_label_classification"},
		{tiny("bert-masked").load(t), hf.Sequence{IDs: one}, grad.ErrConfig, "no head"},
		{new(hf.Model[float32]), hf.Sequence{}, grad.ErrConfig, "Load"},
	} {
		tape := nn.NewTape(c.model.Params())
		_, err := tape.Backward(c.model.Loss(tape, []hf.Sequence{{IDs: one, Labels: one}, c.bad}))
		assert.ErrorIs(t, err, c.kind, c.text)
		assert.ErrorContains(t, err, c.text)
	}

	tape := nn.NewTape[float32](nil)
	bert.ContrastiveLoss(tape, []hf.Pair{{}, {Negatives: []hf.Sequence{{IDs: []int{99}}}}})
	require.ErrorContains(t, tape.Err(), "pair 1")
}

func TestABatchWithNothingToLearnHasNoWeight(t *testing.T) {
	for _, m := range []tiny{"bert-classifier", "qwen3", "llama/lora"} {
		model := m.load(t)
		tape := nn.NewTape(model.Params())
		losses := []func() nn.Loss[float32]{
			func() nn.Loss[float32] { return model.Loss(tape, nil) },
			func() nn.Loss[float32] { return model.ContrastiveLoss(tape, nil) },
			func() nn.Loss[float32] {
				return model.Loss(tape, []hf.Sequence{{IDs: []int{3}, Labels: []int{nn.Ignore}}})
			},
		}
		for _, forward := range losses {
			tape.Reset(0)
			loss := forward()
			_, err := tape.Backward(loss)
			require.NoError(t, err, m)
			require.Zero(t, loss.Weight, m)
		}
	}
}

// FuzzLoad puts other text in the place of each file of settings. What still loads must run.
func FuzzLoad(f *testing.F) {
	files := []struct {
		model tiny
		name  string
	}{
		{"llama", "config.json"}, {"v5-qwen3", "config.json"}, {"bert-classifier", "config.json"},
		{"mistral", "model.safetensors.index.json"}, {"qwen3/lora", "adapter_config.json"}, {"qwen2/lora-classifier", "adapter_config.json"},
		{"bert-sentence", "modules.json"}, {"bert-sentence", "1_Pooling/config.json"}, {"qwen2", "generation_config.json"},
	}
	var dirs []string
	for i, file := range files {
		dirs = append(dirs, file.model.copied(f))
		f.Add(uint8(i), fileBytes(f, filepath.Join(dirs[i], file.name)))
	}
	f.Fuzz(func(t *testing.T, which uint8, text []byte) {
		i := int(which) % len(files)
		putFile(t, dirs[i], files[i].name, string(text))
		dir, o := files[i].model.arguments()
		if o.Adapter != "" {
			o.Adapter = dirs[i]
		} else {
			dir = dirs[i]
		}
		if model, err := hf.Load[float32](dir, o); err == nil {
			require.Len(t, infer(t, model.Embed, longBatch(2, 5, 0)), 2)
		}
	})
}
