package hf_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

// pythonJob is a model for testdata/open_models.py to run, with one kind of input, and the check of its result.
type pythonJob struct {
	Model, Adapter, Class string
	IDs                   []int
	Texts                 []string
	Chat                  string

	check func(*testing.T, pythonResult)
}

type pythonResult struct {
	Output []float64
	Labels []string
	Reply  string
}

// pythonIn returns the Python that a variable names, or skips the test.
func pythonIn(t *testing.T, variable string) string {
	python := os.Getenv(variable)
	if testing.Short() || python == "" && os.Getenv("GRADFOLD_REQUIRE_ALL") != "1" {
		t.Skipf("needs %s, a Python with transformers and PEFT", variable)
	}
	require.NotEmpty(t, python, variable)
	t.Parallel()
	return python
}

// runJobs runs all jobs in one process, as Python takes long to start.
func runJobs(t *testing.T, python string, jobs []pythonJob) {
	dir := t.TempDir()
	text, err := json.Marshal(jobs)
	require.NoError(t, err)
	putFile(t, dir, "jobs.json", string(text))
	command := exec.Command(python, "-B", "testdata/open_models.py", filepath.Join(dir, "jobs.json"), filepath.Join(dir, "results.json"))
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	var results []pythonResult
	readJSONFile(t, filepath.Join(dir, "results.json"), &results)
	require.Len(t, results, len(jobs))
	for i, job := range jobs {
		t.Run(job.Class, func(t *testing.T) {
			t.Log(job.Model, job.Adapter)
			job.check(t, results[i])
		})
	}
}

// savedJobs tunes and saves tiny models, and returns the jobs that open them.
func savedJobs(t *testing.T) (jobs []pythonJob) {
	add := func(base string, o hf.Options) {
		model := loadModel(t, base, o)
		batch := longBatch(4, 12, len(model.Labels()))
		class, method := "AutoModel", model.Hidden
		switch {
		case model.Generates():
			class, method = "AutoModelForCausalLM", model.Logits
		case model.Labels() != nil:
			class, method = "AutoModelForSequenceClassification", model.Logits
		}
		if class == "AutoModel" {
			tuneOnPairs(t, model, batch)
		} else {
			tune(t, model, batch, batch)
		}
		job := pythonJob{Model: t.TempDir(), Class: class, IDs: batch[0].IDs, check: func(t *testing.T, r pythonResult) {
			requireClose(t, r.Output, infer(t, method, batch[:1]), 1e-4)
			require.Equal(t, model.Labels(), r.Labels)
		}}
		require.NoError(t, model.Save(job.Model))
		jobs = append(jobs, job)
		if o.Adapter != "" || o.LoRA.Rank > 0 {
			job.Model, job.Adapter = base, t.TempDir()
			require.NoError(t, model.SaveAdapter(job.Adapter))
			jobs = append(jobs, job)
		}
	}
	for _, m := range tinyModels[1:] { // The first has no pooler, which BertModel would miss.
		add(m.arguments())
	}
	lora := hf.LoRA{Rank: 2, Alpha: 8}
	add(tiny("bert-masked").dir(), hf.Options{Labels: []string{"no", "yes"}, LoRA: lora})
	add(tiny("bert-sentence").dir(), hf.Options{LoRA: lora})
	add(tiny("llama").dir(), hf.Options{Classes: 3})
	lora.Targets = []string{"lm_head", "layers.1.mlp.up_proj"}
	add(tiny("qwen3").dir(), hf.Options{LoRA: lora})
	return jobs
}

func tuneOnPairs(t *testing.T, model *hf.Model[float32], texts []hf.Sequence) {
	newDescent(t, model, 1).add(t, func(tape *nn.Tape[float32]) nn.Loss[float32] { return model.ContrastiveLoss(tape, pairsOf(texts)) })
}

var sentences = []string{"The cat sat on the mat.", "", "Größe, 大小 and size: 3.14 €!", "query: how do lighthouses work at night?"}

// embeddingJob compares a model's embeddings of raw text with those of sentence-transformers.
func embeddingJob(folderOrName string) pythonJob {
	return pythonJob{Model: folderOrName, Class: "SentenceTransformer", Texts: sentences, check: func(t *testing.T, r pythonResult) {
		tokenizer, err := hf.LoadTokenizer(folderOrName)
		require.NoError(t, err)
		var batch []hf.Sequence
		for _, text := range sentences {
			batch = append(batch, tokenizer.Text(text))
		}
		requireClose(t, r.Output, infer(t, loadModel(t, folderOrName, hf.Options{}).Embed, batch), 1e-5)
	}}
}

func TestWhatIsSavedOpensInTransformers4(t *testing.T) {
	python := pythonIn(t, "GRADFOLD_PYTHON")
	embedder, dir := loadModel(t, tiny("bert-sentence").dir(), hf.Options{LoRA: hf.LoRA{Rank: 2}}), t.TempDir()
	tuneOnPairs(t, embedder, longBatch(8, 9, 0))
	require.NoError(t, embedder.Save(dir))
	adapted := embeddingJob(dir)
	adapted.Model = t.TempDir() // Sentence-transformers opens the adapter, and must give the merged model's embeddings.
	require.NoError(t, embedder.SaveAdapter(adapted.Model))
	runJobs(t, python, append(savedJobs(t), embeddingJob(dir), adapted))
}

func TestWhatIsSavedOpensInTransformers5(t *testing.T) {
	runJobs(t, pythonIn(t, "GRADFOLD_PYTHON_OPENBLAS"), savedJobs(t))
}

// Python downloads these models into its cache, where Load then finds them by name.
func TestPublishedModelsGivePythonsResults(t *testing.T) {
	const smol, question = "HuggingFaceTB/SmolLM2-135M-Instruct", "What is the capital of France?"
	runJobs(t, pythonIn(t, "GRADFOLD_PYTHON"), []pythonJob{
		embeddingJob("sentence-transformers/all-MiniLM-L6-v2"),
		{Model: smol, Class: "AutoModelForCausalLM", Chat: question, check: func(t *testing.T, r pythonResult) {
			tokenizer, err := hf.LoadTokenizer(smol)
			require.NoError(t, err)
			prompt, err := tokenizer.Prompt([]hf.Message{{Role: "user", Content: question}})
			require.NoError(t, err)
			model := loadModel(t, smol, hf.Options{})
			requireClose(t, r.Output, infer(t, model.Logits, []hf.Sequence{{IDs: prompt}}), 1e-3)
			require.Equal(t, r.Reply, tokenizer.Decode(generated(t, model, prompt, hf.GenerateOptions{MaxTokens: 12})))
			require.Contains(t, r.Reply, "Paris")
		}},
	})
}

func TestMorePublishedModelsGivePythonsResults(t *testing.T) {
	if os.Getenv("GRADFOLD_MORE_MODELS") != "1" {
		t.Skip("downloads 670 MB; set GRADFOLD_MORE_MODELS=1")
	}
	pairJob := func(name, class string) pythonJob {
		texts := []string{sentences[3], sentences[0]}
		return pythonJob{Model: name, Class: class, Texts: texts, check: func(t *testing.T, r pythonResult) {
			tokenizer, err := hf.LoadTokenizer(name)
			require.NoError(t, err)
			model := loadModel(t, name, hf.Options{})
			method := model.Hidden
			if r.Labels != nil {
				method = model.Logits
			}
			requireClose(t, r.Output, infer(t, method, []hf.Sequence{tokenizer.TextPair(texts[0], texts[1])}), 1e-4)
		}}
	}
	runJobs(t, pythonIn(t, "GRADFOLD_PYTHON"), []pythonJob{
		embeddingJob("intfloat/e5-small-v2"),
		pairJob("cross-encoder/ms-marco-MiniLM-L6-v2", "AutoModelForSequenceClassification"),
		pairJob("google-bert/bert-base-uncased", "AutoModel"),
	})
}
