package hf_test

import (
	"fmt"
	"log"

	"github.com/gradfold/gradfold/hf"
	"github.com/gradfold/gradfold/nn"
)

func ExampleTokenizer_Chat() {
	const folderOrName = "testdata/tokenizers/qwen" // or a name such as "HuggingFaceTB/SmolLM2-135M-Instruct"

	tokenizer, err := hf.LoadTokenizer(folderOrName)
	if err != nil {
		log.Fatal(err)
	}
	tokenizer.MaxLength = 512
	sequence, err := tokenizer.Chat([]hf.Message{
		{Role: "user", Content: "What is the capital?"},
		{Role: "assistant", Content: "A small town on the river."},
	})
	if err != nil {
		log.Fatal(err)
	}

	var learnt []int
	for _, label := range sequence.Labels {
		if label != nn.Ignore {
			learnt = append(learnt, label)
		}
	}
	fmt.Println(tokenizer.Decode(learnt))
	// Output: A small town on the river.
}
