package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/gradfold/gradfold/examples/gpt/model"
	"github.com/gradfold/gradfold/state"
	"github.com/gradfold/gradfold/train"
)

// A tenth of the sequences is held out, but no more than keeps a validation quick.
const heldOutEvery, maxHeldOut = 10, 256

// corpus is a text, cut into sequences.
type corpus struct {
	train, valid [][]byte
	digest       []byte
}

// readCorpus reads a file, or the Go source in GOROOT if file is "". Each sequence
// has length tokens, except the last of a file.
func readCorpus(file string, length int) (c *corpus, err error) {
	texts := make([][]byte, 1)
	if file == "" {
		file = "GOROOT"
		texts, err = readGoSource()
	} else {
		texts[0], err = os.ReadFile(file)
	}
	if err != nil {
		return nil, err
	}

	var sequences [][]byte
	hash, size := sha256.New(), 0
	for _, text := range texts {
		hash.Write(text)
		if text, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), text); err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		size += len(text)
		// A sequence starts with the last byte of the one before, so that each byte is predicted once.
		for ; len(text) > 1; text = text[min(length, len(text)):] {
			sequences = append(sequences, text[:min(length+1, len(text))])
		}
	}
	if len(sequences) < heldOutEvery {
		return nil, fmt.Errorf("%s is too short: it has %d bytes of text, and training needs at least %d", file, size, (heldOutEvery-1)*length+2)
	}

	c = &corpus{digest: hash.Sum(nil)}
	every := max(heldOutEvery, len(sequences)/maxHeldOut)
	for i, sequence := range sequences {
		if i%every == every-1 && len(c.valid) < maxHeldOut {
			c.valid = append(c.valid, sequence)
		} else {
			c.train = append(c.train, sequence)
		}
	}
	return c, nil
}

// readGoSource returns the standard library's files, without tests and generated code.
func readGoSource() (texts [][]byte, err error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, fmt.Errorf("cannot find Go's source, so name a text with -data FILE: %w", err)
	}
	src := os.DirFS(filepath.Join(strings.TrimSpace(string(root)), "src"))
	err = fs.WalkDir(src, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("cannot read Go's source, so name a text with -data FILE: %w", err)
		case entry.IsDir() && slices.Contains([]string{"cmd", "vendor", "testdata"}, entry.Name()):
			return fs.SkipDir
		case entry.IsDir() || path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		text, err := fs.ReadFile(src, name)
		if !bytes.Contains(text, []byte("DO NOT EDIT")) {
			texts = append(texts, text)
		}
		return err
	})
	return texts, err
}

// stream serves micro-batches of random training sequences for ever. A batch
// depends only on the seed and its number, so a resumed run gets the same ones.
func (c *corpus) stream(size int, seed uint64) train.Loader[model.Batch] {
	return train.Stream(func(_ context.Context, _, skip int) iter.Seq2[model.Batch, error] {
		return func(yield func(model.Batch, error) bool) {
			for number := uint64(skip); ; number++ {
				rng := rand.New(rand.NewPCG(seed, 1+number))
				batch := make(model.Batch, size)
				for i := range batch {
					batch[i] = c.train[rng.IntN(len(c.train))]
				}
				if !yield(batch, nil) {
					return
				}
			}
		}
	})
}

// State makes the corpus a state.Part, which keeps a run from being resumed on another text.
func (c *corpus) State(r *state.Registry) {
	if !bytes.Equal(state.Slice(r, "text.sha256", c.digest), c.digest) {
		r.Fail(errors.New("it was trained on another text, so give this run a folder of its own"))
	}
}
