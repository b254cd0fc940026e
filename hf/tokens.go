package hf

import (
	"fmt"

	"github.com/gradfold/gradfold/grad"
	"github.com/gradfold/gradfold/hf/internal/config"
	"github.com/gradfold/gradfold/nn"
)

// tokens is a batch with its sequences end to end, and a row for each token.
type tokens struct {
	ids, types, positions []int
	lengths               []int

	// out is the rows whose last hidden state is wanted.
	out queries
}

// queries is the rows that a block computes. They attend to the keys and values of all rows.
type queries struct {
	rows      []int // nil means all
	positions []int
	lengths   []int
}

// rowsOf returns the rows of x that q selects.
func rowsOf[A grad.Float](x nn.Value[A], q *queries) nn.Value[A] {
	if q.rows == nil {
		return x
	}
	return nn.Gather(x, q.rows)
}

// flatten checks a batch against a model's settings, and copies it.
func flatten(c *config.Config, batch []Sequence) (*tokens, error) {
	total := 0
	for i, s := range batch {
		if err := checkSequence(c, s); err != nil {
			return nil, fmt.Errorf("%w: sequence %d of the batch %w", grad.ErrShape, i, err)
		}
		total += len(s.IDs)
	}
	in := &tokens{
		ids: make([]int, 0, total), types: make([]int, total), positions: make([]int, 0, total), lengths: make([]int, len(batch)),
	}
	for i, s := range batch {
		copy(in.types[len(in.ids):], s.Types[:min(len(s.Types), len(s.IDs))])
		in.ids, in.lengths[i] = append(in.ids, s.IDs...), len(s.IDs)
		for position := range s.IDs {
			in.positions = append(in.positions, position)
		}
	}
	in.out = in.all()
	return in, nil
}

// checkSequence returns an error that continues a sentence about s.
func checkSequence(c *config.Config, s Sequence) error {
	for _, id := range s.IDs {
		if id < 0 || id >= c.Vocabulary {
			return fmt.Errorf("has the token %d, and the vocabulary has %d; is the tokenizer this model's?", id, c.Vocabulary)
		}
	}
	if c.Family != config.BERT {
		return nil // A decoder has no types, and its rotary positions have no end.
	}
	if len(s.IDs) > c.Positions {
		return fmt.Errorf("has %d tokens, and the model has %d positions; set the Tokenizer's MaxLength", len(s.IDs), c.Positions)
	}
	if len(s.Types) != 0 && len(s.Types) != len(s.IDs) {
		return fmt.Errorf("has %d Types for %d IDs", len(s.Types), len(s.IDs))
	}
	for _, kind := range s.Types {
		if kind < 0 || kind >= c.Types {
			return fmt.Errorf("has the type %d, and the model has %d types", kind, c.Types)
		}
	}
	return nil
}

func (in *tokens) all() queries { return queries{positions: in.positions, lengths: in.lengths} }

// wantOne asks for only one row of each sequence that has any: its first, or else its last.
func (in *tokens) wantOne(first bool) {
	in.out = queries{rows: []int{}, lengths: make([]int, len(in.lengths))}
	start := 0
	for i, length := range in.lengths {
		if length == 0 {
			continue
		}
		row := start
		if !first {
			row += length - 1
		}
		in.out.rows = append(in.out.rows, row)
		in.out.positions = append(in.out.positions, in.positions[row])
		in.out.lengths[i] = 1
		start += length
	}
}
