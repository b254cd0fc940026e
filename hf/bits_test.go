package hf_test

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

// withDropout returns a copy of a tiny model in which every kind of dropout is on.
func withDropout(t *testing.T, m tiny) string {
	dir := m.copied(t)
	setFields(t, dir, "config.json", `"hidden_dropout_prob": 0.1, "attention_probs_dropout_prob": 0.1, "attention_dropout": 0.1`)
	return dir
}

// longBatch returns sequences with so many tokens that their work is shared among goroutines.
func longBatch(count, length, classes int) []hf.Sequence {
	batch := make([]hf.Sequence, count)
	for i := range batch {
		for j := range length - i%7 {
			batch[i].IDs = append(batch[i].IDs, 3+(i*i+j*(i+5)+j*j)%61)
		}
		if classes > 0 {
			batch[i].Labels = []int{i % classes}
		}
	}
	return batch
}

// The hashes were taken on one machine. CI runs this test on each instruction set and architecture.
func TestAShortRunHasTheSameBitsEverywhere(t *testing.T) {
	for _, run := range []struct {
		model   tiny
		options hf.Options
		hash    string
	}{
		{"bert-masked", hf.Options{Classes: 3, Seed: 1}, "f0f5677719956140"},
		{"llama", hf.Options{LoRA: hf.LoRA{Rank: 2, Dropout: 0.1}, Seed: 2}, "6498b4c10cd5713e"},
		{"qwen3", hf.Options{Recompute: true}, "d8bb7aee219203aa"},
	} {
		for _, workers := range []int{1, 3} {
			model := loadModel(t, withDropout(t, run.model), run.options)
			d := newDescent(t, model, 1)
			d.tape.SetWorkers(workers)
			batch := longBatch(12, 50, run.options.Classes)
			for range 2 {
				d.add(t, func(tape *nn.Tape[float32]) nn.Loss[float32] { return model.Loss(tape, batch) })
			}
			hash := sha256.New()
			for p := range model.Params().All() {
				require.NoError(t, binary.Write(hash, binary.LittleEndian, p.Data()))
			}
			if model.Generates() {
				_, _ = fmt.Fprint(hash, generated(t, model, []int{5}, hf.GenerateOptions{MaxTokens: 20, Temperature: 0.8, TopP: 0.9}))
			}
			assert.Equal(t, run.hash, fmt.Sprintf("%.8x", hash.Sum(nil)), "%s with %d workers", run.model, workers)
		}
	}
}

func TestAnySplitOfABatchGivesTheSameBits(t *testing.T) {
	for _, m := range []tiny{"bert-classifier", "bert-classifier/lora", "llama/lora", "llama-classifier", "qwen3"} {
		var want map[string][]float32
		for _, size := range []int{6, 3, 1} {
			model := m.load(t)
			d := newDescent(t, model, 6/size)
			for part := range slices.Chunk(longBatch(6, 20, len(model.Labels())), size) {
				d.add(t, func(tape *nn.Tape[float32]) nn.Loss[float32] { return model.Loss(tape, part) })
			}
			if want == nil {
				want = valuesOf(model)
				require.NotEqual(t, valuesOf(m.load(t)), want)
			}
			require.Equal(t, want, valuesOf(model), "%s in parts of %d", m, size)
		}
	}
}

func TestAClassifierHasTheBitsOfItsHeadOnAllHiddenRows(t *testing.T) {
	batch := longBatch(4, 30, 0)
	for _, m := range []tiny{"bert-classifier", "llama-classifier"} {
		model := m.load(t)
		want := infer(t, func(tape *nn.Tape[float32], batch []hf.Sequence) nn.Value[float32] {
			param := func(name string) nn.Value[float32] {
				p, _ := model.Params().Lookup(name)
				return tape.Param(p)
			}
			hidden, lengths := model.Hidden(tape, batch), []int{30, 29, 28, 27}
			if m == "llama-classifier" {
				return nn.MatMulT(nn.Pool(hidden, lengths, nn.PoolLast), param("score.weight"))
			}
			x := nn.Pool(hidden, lengths, nn.PoolFirst)
			x = nn.Tanh(nn.Affine(x, param("bert.pooler.dense.weight"), nn.AffineOptions[float32]{Bias: param("bert.pooler.dense.bias")}))
			return nn.Affine(x, param("classifier.weight"), nn.AffineOptions[float32]{Bias: param("classifier.bias")})
		}, batch)
		require.Equal(t, want, infer(t, model.Logits, batch), m)
	}
}

func TestManyGoroutinesShareAModelWhileItsParametersAreMade(t *testing.T) {
	batch := longBatch(3, 20, 0)
	for _, m := range []tiny{"llama", "mistral/lora"} {
		model := m.load(t)
		options := hf.GenerateOptions{MaxTokens: 5}
		logits, tokens := infer(t, model.Logits, batch), generated(t, model, batch[0].IDs, options)
		var all sync.WaitGroup
		for i := range 8 {
			all.Go(func() {
				assert.Equal(t, tokens, generated(t, model, batch[0].IDs, options))
				if i%4 == 1 {
					tape := nn.NewTape(model.Params())
					_, err := tape.Backward(model.Loss(tape, batch))
					assert.NoError(t, err)
				}
				assert.Equal(t, logits, infer(t, model.Logits, batch))
			})
		}
		all.Wait()
	}
}

func TestEachDropoutActsOnlyInTraining(t *testing.T) {
	loss := func(model *hf.Model[float32], tape *nn.Tape[float32]) float64 {
		mean := model.Loss(tape, longBatch(4, 10, len(model.Labels()))).Mean()
		require.NoError(t, tape.Err())
		return mean
	}
	for _, c := range []struct {
		model      tiny
		file, rate string
	}{
		{"bert-classifier", "config.json", `"hidden_dropout_prob": 0.3, "classifier_dropout": 0`},
		{"bert-classifier", "config.json", `"attention_probs_dropout_prob": 0.3`},
		{"bert-classifier", "config.json", `"classifier_dropout": 0.3`},
		{"llama", "config.json", `"attention_dropout": 0.3`},
		{"llama/lora", "adapter_config.json", `"lora_dropout": 0.3`},
	} {
		plain := c.model.load(t)
		want := loss(plain, nn.NewTape(plain.Params()))
		dir, o := c.model.arguments()
		changed := c.model.copied(t)
		setFields(t, changed, c.file, c.rate)
		if o.Adapter != "" {
			o.Adapter = changed
		} else {
			dir = changed
		}
		model := loadModel(t, dir, o)
		require.Equal(t, want, loss(model, nn.NewTape[float32](nil)), c.rate)
		dropped := loss(model, nn.NewTape(model.Params()))
		require.Greater(t, math.Abs(dropped-want), 1e-5, c.rate)

		o.Recompute = true
		model = loadModel(t, dir, o)
		require.Equal(t, dropped, loss(model, nn.NewTape(model.Params())), c.rate)
	}
}
