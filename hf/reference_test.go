package hf_test

import (
	"maps"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

func TestModelsAgreeWithTransformersAndPEFT(t *testing.T) {
	for _, m := range tinyModels {
		t.Run(string(m), func(t *testing.T) {
			agrees[float32](t, m, false)
			agrees[float64](t, m, true)
		})
	}
}

func agrees[A grad.Float](t *testing.T, m tiny, recompute bool) {
	dir, o := m.arguments()
	o.Recompute = recompute
	model, err := hf.Load[A](dir, o)
	require.NoError(t, err)
	want := m.expected(t)

	requireClose(t, want.Hidden, infer(t, model.Hidden, want.Batches[0]), 1e-4)
	if m == "bert-masked" {
		return // Its head is not built.
	}
	requireClose(t, want.Logits, infer(t, model.Logits, want.Batches[0]), 1e-4)
	if model.Generates() {
		require.Equal(t, want.Generated, generated(t, model, want.Batches[0][1].IDs, hf.GenerateOptions{MaxTokens: 16}))
	}
	trainsAsPythonDoes(t, model, want, func(tape *nn.Tape[A], i int) nn.Loss[A] { return model.Loss(tape, want.Batches[i]) })
}

// trainsAsPythonDoes compares the names of the parameters, the norms of their first gradients, and each step's loss.
func trainsAsPythonDoes[A grad.Float](t *testing.T, model *hf.Model[A], want reference, loss func(*nn.Tape[A], int) nn.Loss[A]) {
	before := valuesOf(model)
	require.Equal(t, slices.Sorted(maps.Keys(want.Norms)), slices.Sorted(maps.Keys(before)))
	d := newDescent(t, model, 1)
	require.Len(t, want.Losses, 4)
	for step, wantLoss := range want.Losses {
		got := d.add(t, func(tape *nn.Tape[A]) nn.Loss[A] { return loss(tape, step%2) })
		require.InDelta(t, wantLoss, got, 1e-4, "step %d", step)
		if step > 0 {
			continue
		}
		for name, after := range valuesOf(model) {
			var squares float64
			for i := range after {
				squares += math.Pow(float64(after[i]-before[name][i]), 2)
			}
			require.InDelta(t, want.Norms[name], math.Sqrt(squares)/0.05, 1e-4, name)
		}
	}
}

func TestEmbeddingsAndTheirLossAgreeWithSentenceTransformers(t *testing.T) {
	const m tiny = "bert-sentence"
	want := m.expected(t)
	for _, recompute := range []bool{false, true} {
		model := loadModel(t, m.dir(), hf.Options{Recompute: recompute})
		requireClose(t, want.Embeddings, infer(t, model.Embed, want.Batches[0]), 1e-5)
		trainsAsPythonDoes(t, model, want, func(tape *nn.Tape[float32], i int) nn.Loss[float32] {
			return model.ContrastiveLoss(tape, want.Pairs[i])
		})
	}
}

// poolingModules is modules.json for a model that pools and does not normalize.
const poolingModules = `[{"path": "", "type": "sentence_transformers.models.Transformer"},
	{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]`

func TestEachPoolingAgreesWithSentenceTransformers(t *testing.T) {
	const m tiny = "bert-sentence"
	want, dir := m.expected(t), m.copied(t)
	putFile(t, dir, "modules.json", poolingModules)
	pooled := func(config string) [][]float32 {
		putFile(t, dir, "1_Pooling/config.json", config)
		rows := infer(t, loadModel(t, dir, hf.Options{}).Embed, slices.Insert(slices.Clone(want.Batches[0]), 1, hf.Sequence{}))
		require.Equal(t, make([]float32, len(rows[0])), rows[1], "an empty sequence")
		return slices.Delete(rows, 1, 2)
	}
	for mode, flag := range map[string]string{
		"cls": "cls_token", "max": "max_tokens", "mean": "mean_tokens", "lasttoken": "lasttoken",
		"mean_sqrt_len_tokens": "mean_sqrt_len_tokens", "weightedmean": "weightedmean_tokens",
	} {
		requireClose(t, want.Pooled[mode], pooled(`{"pooling_mode": "`+mode+`"}`), 1e-5)
		requireClose(t, want.Pooled[mode], pooled(`{"pooling_mode_mean_tokens": false, "pooling_mode_`+flag+`": true}`), 1e-5)
	}

	both := pooled(`{"pooling_mode_cls_token": true}`) // The mean is on unless it is turned off.
	requireClose(t, want.Pooled["cls"], both, 1e-5)
	for i := range both {
		both[i] = both[i][16:]
	}
	requireClose(t, want.Pooled["mean"], both, 1e-5)
}

func TestAPlainFolderPoolsByTheMean(t *testing.T) {
	const m tiny = "bert-sentence"
	want, dir := m.expected(t), m.copied(t)
	removeFile(t, dir, "modules.json")
	requireClose(t, want.Pooled["mean"], infer(t, loadModel(t, dir, hf.Options{}).Embed, want.Batches[0]), 1e-5)
}
