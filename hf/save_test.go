package hf_test

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
)

// tree returns the contents of all files below a folder, by their names in it.
func tree(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files[name] = string(fileBytes(t, filepath.Join(dir, name)))
		}
		return err
	}))
	return files
}

func widened(rows [][]float32) (flat []float64) {
	for _, v := range slices.Concat(rows...) {
		flat = append(flat, float64(v))
	}
	return flat
}

func TestWhatIsSavedLoadsWithTheSameOutputs(t *testing.T) {
	for _, m := range tinyModels[1:] {
		t.Run(string(m), func(t *testing.T) {
			model, batches := m.load(t), m.expected(t).Batches
			tune(t, model, batches...)
			want := infer(t, model.Logits, batches[0])

			dir := filepath.Join(t.TempDir(), "new", "model")
			require.NoError(t, model.Save(dir))
			require.Equal(t, want, infer(t, model.Logits, batches[0]), "saving changes nothing")
			saved := loadModel(t, dir, hf.Options{})
			require.Equal(t, model.Labels(), saved.Labels())
			base, o := m.arguments()
			if o.Adapter == "" {
				require.Equal(t, want, infer(t, saved.Logits, batches[0]))
				require.ErrorIs(t, model.SaveAdapter(t.TempDir()), grad.ErrConfig)
				return
			}
			requireClose(t, widened(want), infer(t, saved.Logits, batches[0]), 1e-5)

			o.Adapter = t.TempDir()
			require.NoError(t, model.SaveAdapter(o.Adapter))
			again := loadModel(t, base, o)
			require.Equal(t, want, infer(t, again.Logits, batches[0]))
			require.Equal(t, valuesOf(model), valuesOf(again))
		})
	}
}

func TestLabelsAndANewPoolerAreSavedWithAnAdapter(t *testing.T) {
	base, labels, batch := tiny("bert-masked").dir(), []string{"<b>", "grün", "a \"b\""}, longBatch(3, 9, 3)
	model := loadModel(t, base, hf.Options{Labels: labels, LoRA: hf.LoRA{Rank: 2}, Seed: 5})
	tune(t, model, batch, batch)
	dir := t.TempDir()
	require.NoError(t, model.SaveAdapter(dir))
	for _, classes := range []int{0, 3} {
		again := loadModel(t, base, hf.Options{Adapter: dir, Classes: classes})
		require.Equal(t, labels, again.Labels())
		require.Equal(t, infer(t, model.Logits, batch), infer(t, again.Logits, batch))
	}
	require.Equal(t, []string{"red", "green", "blue"}, tiny("bert-classifier").load(t).Labels())
	require.Equal(t, []string{"LABEL_0", "LABEL_1", "LABEL_2"}, loadModel(t, tiny("bert-classifier").dir(), hf.Options{Classes: 3}).Labels())
}

func TestASaveNeedsNothingOfTheFolderThatWasLoaded(t *testing.T) {
	const m tiny = "bert-sentence"
	source, dir := m.copied(t), t.TempDir()
	model := loadModel(t, source, hf.Options{})
	require.NoError(t, os.RemoveAll(source))
	require.NoError(t, model.Save(dir))
	want, got := tree(t, m.dir()), tree(t, dir)
	for _, name := range []string{"tokenizer.json", "tokenizer_config.json", "modules.json", "1_Pooling/config.json", "sentence_bert_config.json"} {
		require.NotEmpty(t, got[name])
		require.Equal(t, want[name], got[name])
	}
}

func TestASaveReplacesAnEarlierOneAndKeepsAllElse(t *testing.T) {
	others := map[string]string{"checkpoints/step-1.safetensors": "run", "logs/events": "log", "README.md": "mine", "merges.txt": "mine too"}
	for _, c := range []struct {
		save   func(*hf.Model[float32], string) error
		models []tiny
	}{
		{(*hf.Model[float32]).Save, []tiny{"bert-sentence", "bert-sentence", "bert-sentence/lora-classifier", "llama", "llama/lora"}},
		{(*hf.Model[float32]).SaveAdapter, []tiny{"bert-sentence/lora-classifier", "llama/lora", "llama/lora", "qwen3/lora"}},
	} {
		dir := t.TempDir()
		for name, text := range others {
			putFile(t, dir, name, text)
		}
		putFile(t, dir, ".gradfold-saving-KILLED/model.safetensors", "half")
		for _, m := range c.models {
			alone := filepath.Join(t.TempDir(), "alone")
			require.NoError(t, c.save(m.load(t), alone))
			require.NoError(t, c.save(m.load(t), dir))
			want := tree(t, alone)
			maps.Copy(want, others)
			require.Equal(t, want, tree(t, dir), m)
		}
	}
}

func TestASaveThatWouldDestroySomethingChangesNothing(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HF_HUB_CACHE", filepath.Join(root, "hub"))
	at := func(name string) string { return filepath.Join(root, name) }
	snapshot := "hub/models--owner--tiny/snapshots/" + strings.Repeat("a", 40)
	putFile(t, root, "hub/models--owner--tiny/refs/main", strings.Repeat("a", 40))
	for name, m := range map[string]tiny{snapshot: "llama", "base": "llama", "theirs": "qwen3", "their-adapter": "qwen3/lora", "shards": "mistral"} {
		require.NoError(t, os.CopyFS(at(name), os.DirFS(m.dir())))
	}
	putFile(t, root, "other-hub/models--a--b/snapshots/x/config.json", "{}")
	putFile(t, root, "app/config.json", `{"port": 80}`)
	putFile(t, root, "odd/config.json/inside", "")
	require.NoError(t, os.Symlink(at("base"), at("link")))
	require.NoError(t, os.Symlink(at(snapshot), at("cached")))

	model := loadModel(t, at("base"), hf.Options{Adapter: at("base/lora")})
	require.NoError(t, model.Save(at("merged")))
	require.NoError(t, model.SaveAdapter(at("adapter")))
	named := loadModel(t, "owner/tiny", hf.Options{LoRA: hf.LoRA{Rank: 1}})
	require.NoError(t, named.SaveAdapter(at("named")))
	require.Contains(t, tree(t, at("named"))["adapter_config.json"], `"owner/tiny"`)
	ownModel, ownAdapter := loadModel(t, at("merged"), hf.Options{}), loadModel(t, at("base"), hf.Options{Adapter: at("adapter")})

	before := tree(t, root)
	for i, c := range []struct {
		save func(string) error
		dir  string
		kind error
	}{
		{model.Save, "base", fs.ErrPermission},
		{model.Save, "link", fs.ErrPermission},
		{ownModel.Save, "merged", fs.ErrPermission},
		{ownAdapter.SaveAdapter, "adapter", fs.ErrPermission},
		{named.Save, snapshot, fs.ErrPermission},
		{model.Save, "hub/new", fs.ErrPermission},
		{model.SaveAdapter, "cached/new/deeper", fs.ErrPermission},
		{model.Save, "other-hub/models--a--b/snapshots/y", fs.ErrPermission},
		{model.Save, "theirs", fs.ErrExist},
		{model.Save, "shards", fs.ErrExist},
		{model.Save, "app", fs.ErrExist},
		{model.Save, "odd", fs.ErrExist},
		{model.Save, "adapter", fs.ErrExist},
		{model.SaveAdapter, "merged", fs.ErrExist},
		{model.SaveAdapter, "their-adapter", fs.ErrExist},
	} {
		require.ErrorIs(t, c.save(at(c.dir)), c.kind, "%d: %s", i, c.dir)
	}
	require.ErrorContains(t, model.Save(at("app/config.json")), "not a folder")
	require.Error(t, model.Save(""))
	require.Equal(t, before, tree(t, root))
	require.NoDirExists(t, at("hub/new"))
}

func TestAnAdaptersOwnPoolingComesFirstAndIsSavedAgain(t *testing.T) {
	const m tiny = "bert-sentence"
	want, adapter, merged := m.expected(t), t.TempDir(), t.TempDir()
	require.NoError(t, loadModel(t, m.dir(), hf.Options{LoRA: hf.LoRA{Rank: 1}}).SaveAdapter(adapter))
	require.Equal(t, tree(t, m.dir())["modules.json"], tree(t, adapter)["modules.json"])
	putFile(t, adapter, "modules.json", poolingModules)
	putFile(t, adapter, "1_Pooling/config.json", `{"pooling_mode": "cls"}`)

	model := loadModel(t, m.dir(), hf.Options{Adapter: adapter})
	require.NoError(t, model.Save(merged))
	for _, model := range []*hf.Model[float32]{model, loadModel(t, merged, hf.Options{})} {
		requireClose(t, want.Pooled["cls"], infer(t, model.Embed, want.Batches[0]), 1e-5)
	}
}

func TestADecoderInASentenceTransformersFolderHasNoHead(t *testing.T) {
	for _, tied := range []string{"true", "false"} {
		dir, adapter := tiny("llama").copied(t), t.TempDir()
		setFields(t, dir, "config.json", `"tie_word_embeddings": `+tied)
		putFile(t, dir, "modules.json", poolingModules)
		putFile(t, dir, "1_Pooling/config.json", `{"pooling_mode": "lasttoken"}`)
		model, batch := loadModel(t, dir, hf.Options{LoRA: hf.LoRA{Rank: 1}}), longBatch(1, 9, 0)
		require.False(t, model.Generates())
		require.Equal(t, infer(t, tiny("llama").load(t).Hidden, batch)[8:], infer(t, model.Embed, batch))
		require.NoError(t, model.SaveAdapter(adapter))
		require.Contains(t, tree(t, adapter)["adapter_model.safetensors"], `"base_model.model.layers.0.`, "AutoModel's names")
	}
}
