package main

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/matrix"
	"github.com/gradfold/gradfold/nn"
	"github.com/gradfold/gradfold/train"
)

func each[T any](nouns []noun, f func(noun) T) []T {
	all := make([]T, len(nouns))
	for i, n := range nouns {
		all[i] = f(n)
	}
	return all
}

// outputs runs a method of a model on all texts, and returns the rows one after another.
func outputs(method func(*nn.Tape[float32], []hf.Sequence) nn.Value[float32], texts []hf.Sequence) ([]float32, error) {
	var rows []float32
	tape := nn.NewTape[float32](nil)
	for batch := range slices.Chunk(texts, 32) {
		tape.Reset(0)
		rows = append(rows, method(tape, batch).Data()...)
		if err := tape.Err(); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

// shareInTop returns the share of rows of scores in which the right column is among the k highest.
func shareInTop(k int, scores []float32, cols int, right func(row int) int) float64 {
	hits, rows := 0, len(scores)/cols
	for i := range rows {
		row, higher := scores[i*cols:][:cols], 0
		for _, score := range row {
			if score > row[right(i)] {
				higher++
			}
		}
		if higher < k {
			hits++
		}
	}
	return float64(hits) / float64(rows)
}

// classify tunes all of an encoder to tell a gloss's topic.
func classify(r *recipe) error {
	model, tokenizer, err := r.load(hf.Options{Classes: topics})
	if err != nil {
		return err
	}
	if err := model.Save(filepath.Join(r.out, "start")); err != nil {
		return err
	}
	example := func(n noun) hf.Sequence {
		s := tokenizer.Text(n.Gloss)
		s.Labels = []int{n.Topic}
		return s
	}
	if _, err := fit(r, model, model.Loss, each(r.Train, example), train.Checkpoints{}); err != nil {
		return err
	}
	logits, err := outputs(model.Logits, each(r.Test, example))
	if err == nil {
		fmt.Printf("held-out accuracy %.4f\n", shareInTop(1, logits, topics, func(i int) int { return r.Test[i].Topic }))
	}
	return err
}

// match tunes all of an encoder to find a word's gloss.
func match(r *recipe) error {
	model, tokenizer, err := r.load(hf.Options{})
	if err != nil {
		return err
	}
	word := func(n noun) hf.Sequence { return tokenizer.Text(n.Word) }
	gloss := func(n noun) hf.Sequence { return tokenizer.Text(n.Gloss) }
	report := func(when string) error {
		n := len(r.Test)
		both, err := outputs(model.Embed, append(each(r.Test, word), each(r.Test, gloss)...))
		if err != nil {
			return err
		}
		scores, width := make([]float32, n*n), len(both)/(2*n)
		err = matrix.Mul(matrix.Of(scores, n, n), matrix.Of(both[:n*width], n, width), matrix.Of(both[n*width:], n, width).T())
		fmt.Printf("recall at 10 %s: %.4f\n", when, shareInTop(10, scores, n, func(i int) int { return i }))
		return err
	}
	if err := report("before"); err != nil {
		return err
	}
	pairs := each(r.Train, func(n noun) hf.Pair { return hf.Pair{Anchor: word(n), Positive: gloss(n)} })
	losses, err := fit(r, model, model.ContrastiveLoss, pairs, train.Checkpoints{})
	if err != nil {
		return err
	}
	fmt.Printf("losses %.3f\n", losses)
	return report("after")
}

// define tunes a language model by LoRA to define a word. If it is killed, the same command resumes it.
func define(r *recipe) error {
	model, tokenizer, err := r.load(hf.Options{LoRA: hf.LoRA{Rank: 8, Alpha: 16}})
	if err != nil {
		return err
	}
	if err := model.SaveAdapter(filepath.Join(r.out, "start")); err != nil {
		return err
	}
	examples := make([]hf.Sequence, len(r.Train))
	for i, n := range r.Train {
		examples[i], err = tokenizer.Completion(n.Word+":", " "+n.Gloss)
		if err != nil {
			return err
		}
	}
	losses, err := fit(r, model, model.Loss, examples, train.Checkpoints{Dir: filepath.Join(r.out, "checkpoints"), Every: 10, Keep: 2})
	if err != nil {
		return err
	}
	reply := tokenizer.Encode("lighthouse:")
	for token, err := range model.Generate(context.Background(), reply, hf.GenerateOptions{MaxTokens: 24}) {
		if err != nil {
			return err
		}
		reply = append(reply, token)
	}
	fmt.Println(tokenizer.Decode(reply))
	return cmp.Or(model.SaveAdapter(r.out), r.write("losses.json", losses))
}
