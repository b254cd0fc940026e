// Package hf fine-tunes and runs Hugging Face's pretrained models, with no Python and no cgo.
//
// [Load] reads a model that transformers or sentence-transformers saved: BERT, Llama, Mistral, Qwen2 or Qwen3.
// [LoadTokenizer] reads its tokenizer, which makes a [Sequence] of a text or a chat. Neither uses the network.
//
//	model, err := hf.Load[float32](name, hf.Options{LoRA: hf.LoRA{Rank: 8, Alpha: 16}})
//	tokenizer, err := hf.LoadTokenizer(name)
//
// To train, build an optimizer on [Model.Params], and give [Model.Loss] or [Model.ContrastiveLoss] to a
// Trainer as its Forward. [Model.Save] and [Model.SaveAdapter] write folders that Python opens.
//
// To use a model, call [Model.Generate], or call [Model.Embed] or [Model.Logits] with a tape for inference:
//
//	tape := nn.NewTape[float32](nil)
//	embeddings := model.Embed(tape, sequences).Data()
//	err = tape.Err()
//
// The manual is docs/finetuning.md in the repository.
package hf
