package tokenizer

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// bpe is byte-pair encoding. A word begins as its characters, and neighbours are merged in the order of a list.
type bpe struct {
	ids          map[string]tokenID
	merges       map[[2]tokenID]merge
	bytes        [256]tokenID // the tokens such as <0x0A> that spell a character outside the vocabulary, or none
	unknown      tokenID
	fuseUnknown  bool
	ignoreMerges bool // A word that is in the vocabulary is one token, whatever the merges would make of it.
}

type merge struct {
	rank   int32
	result tokenID
}

// mergeFile is the two tokens of a merge, which are stored as ["a", "b"] or as "a b".
type mergeFile []string

func (m *mergeFile) UnmarshalJSON(data []byte) error {
	if data[0] != '"' {
		return json.Unmarshal(data, (*[]string)(m))
	}
	var line string
	err := json.Unmarshal(data, &line)
	*m = strings.Split(line, " ")
	return err
}

func newBPE(f *modelFile, ids map[string]tokenID) (model, error) {
	switch {
	case f.Dropout != 0:
		return nil, unsupported.Errorf("BPE with dropout")
	case f.Prefix != "":
		return nil, unsupported.Errorf("BPE with a continuing_subword_prefix")
	case f.Suffix != "":
		return nil, unsupported.Errorf("BPE with an end_of_word_suffix")
	}
	b := &bpe{ids: ids, merges: make(map[[2]tokenID]merge, len(f.Merges)), fuseUnknown: f.FuseUnknown, ignoreMerges: f.IgnoreMerges}
	for rank, pair := range f.Merges {
		if len(pair) != 2 {
			return nil, fmt.Errorf("merge %d is not two tokens", rank+1)
		}
		var found [3]tokenID
		for i, token := range [3]string{pair[0], pair[1], pair[0] + pair[1]} {
			id, known := ids[token]
			if !known {
				return nil, fmt.Errorf("merge %d needs %.40q, which is not in the vocabulary", rank+1, token)
			}
			found[i] = id
		}
		b.merges[[2]tokenID{found[0], found[1]}] = merge{int32(rank), found[2]}
	}
	for i := range b.bytes {
		id, known := ids[fmt.Sprintf("<0x%02X>", i)]
		if !known || !f.ByteFallback {
			id = none
		}
		b.bytes[i] = id
	}
	var err error
	b.unknown, err = f.unknownID(ids)
	return b, err
}

// A symbol is a token in a word's linked list. Once it has been merged into the one before it, its id is none.
type symbol struct {
	id             tokenID
	mark           mark
	previous, next int
}

// usualWord is the most symbols for which the memory is on the stack.
const usualWord = 32

func (b *bpe) tokenize(dst []Token, word piece) []Token {
	if b.ignoreMerges {
		if id, known := b.ids[word.text]; known {
			return append(dst, word.token(int(id)))
		}
	}
	symbols := b.spell(slices.Grow(make([]symbol, 0, usualWord), utf8.RuneCountInString(word.text)), word)
	b.mergeAll(symbols)
	for _, s := range symbols {
		if s.id != none {
			dst = append(dst, Token{ID: int(s.id), InSpan: s.mark&inSpan != 0})
		}
	}
	return dst
}

// spell appends the symbols of a word's characters. Without a token for the unknown, those that cannot be spelled are dropped.
func (b *bpe) spell(symbols []symbol, word piece) []symbol {
	add := func(id tokenID, m mark) { symbols = append(symbols, symbol{id, m, len(symbols) - 1, len(symbols) + 1}) }
	// As in the tokenizers library, an unknown token waits for the next known character, and so comes after any bytes.
	waiting, waitingMark := false, mark(0)
	flush := func() {
		if waiting {
			add(b.unknown, waitingMark)
		}
		waiting, waitingMark = false, 0
	}
	for at, r := range word.text {
		character := word.slice(at, at+utf8.RuneLen(r))
		id, known := b.ids[character.text]
		switch {
		case known:
			flush()
			add(id, character.mark())
		case b.hasBytes(character.text):
			for i, m := range character.marks {
				add(b.bytes[character.text[i]], m)
			}
		case b.unknown != none:
			if !b.fuseUnknown {
				flush()
			}
			waiting = true
			waitingMark |= character.mark()
		}
	}
	flush()
	return symbols
}

func (b *bpe) hasBytes(text string) bool {
	for i := range len(text) {
		if b.bytes[text[i]] == none {
			return false
		}
	}
	return true
}

// mergeAll always makes the merge of the lowest rank, and of those the leftmost. It takes n log n time for n symbols.
func (b *bpe) mergeAll(symbols []symbol) {
	mergeAt := func(left int) (merge, bool) {
		if left == none || symbols[left].next == len(symbols) {
			return merge{}, false
		}
		m, possible := b.merges[[2]tokenID{symbols[left].id, symbols[symbols[left].next].id}]
		return m, possible
	}
	candidates := slices.Grow(make(queue, 0, usualWord), len(symbols))
	offer := func(left int) {
		if m, possible := mergeAt(left); possible {
			candidates = candidates.push(candidate{m, left})
		}
	}
	for left := range symbols {
		offer(left)
	}
	for len(candidates) > 0 {
		best := candidates[0]
		candidates = candidates.pop()
		m, possible := mergeAt(best.left)
		if !possible || m.result != best.result {
			continue // One of its symbols has been merged with another since.
		}
		left := &symbols[best.left]
		right := &symbols[left.next]
		left.id, left.mark, left.next = m.result, left.mark|right.mark, right.next
		right.id = none
		if left.next < len(symbols) {
			symbols[left.next].previous = best.left
		}
		offer(left.previous)
		offer(best.left)
	}
}

// A candidate is a merge of the symbol at the index left with the next one.
type candidate struct {
	merge
	left int
}

func (c candidate) before(other candidate) bool {
	return c.rank < other.rank || c.rank == other.rank && c.left < other.left
}

// A queue is a binary heap with its first candidate at index 0. Package container/heap would allocate for each candidate.
type queue []candidate

func (q queue) push(c candidate) queue {
	q = append(q, c)
	for i := len(q) - 1; i > 0 && q[i].before(q[(i-1)/2]); i = (i - 1) / 2 {
		q[i], q[(i-1)/2] = q[(i-1)/2], q[i]
	}
	return q
}

func (q queue) pop() queue {
	q[0] = q[len(q)-1]
	q = q[:len(q)-1]
	for parent, child := 0, 1; child < len(q); parent, child = child, 2*child+1 {
		if child+1 < len(q) && q[child+1].before(q[child]) {
			child++
		}
		if !q[child].before(q[parent]) {
			break
		}
		q[parent], q[child] = q[child], q[parent]
	}
	return q
}
