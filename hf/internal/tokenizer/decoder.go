package tokenizer

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

// A decoder rewrites a list of tokens, which it may overwrite. The text is the last step's result, joined.
type decoder func(tokens []string) []string

func newDecoder(s *step, l *limits) (decoder, error) {
	if s == nil {
		return func(tokens []string) []string { return []string{strings.Join(tokens, " ")} }, nil
	}
	switch s.Type {
	case "Sequence":
		steps, err := buildAll(s.Decoders, l, newDecoder)
		return inOrder(steps), err
	case "Fuse":
		return fuse, nil
	case "ByteLevel":
		return decodeByteLevel, nil
	case "ByteFallback":
		return decodeByteFallback, nil
	case "WordPiece":
		return eachToken(func(first bool, token string) string { return decodeWordPiece(s, first, token) }), nil
	case "Strip":
		return eachToken(func(_ bool, token string) string { return stripToken(s, token) }), nil
	case "Replace":
		replace, err := replacer(s, l)
		return eachToken(func(_ bool, token string) string { return replace(newPiece(token, nil)).text }), err
	case "Metaspace":
		scheme, err := metaspaceScheme(s)
		return eachToken(func(first bool, token string) string {
			if first && scheme != "never" {
				return strings.ReplaceAll(token, s.Replacement, "")
			}
			return strings.ReplaceAll(token, s.Replacement, " ")
		}), err
	}
	return nil, unsupported.Errorf("the type %q", s.Type)
}

func eachToken(rewrite func(first bool, token string) string) decoder {
	return func(tokens []string) []string {
		for i, token := range tokens {
			tokens[i] = rewrite(i == 0, token)
		}
		return tokens
	}
}

func fuse(tokens []string) []string { return []string{strings.Join(tokens, "")} }

func decodeWordPiece(s *step, first bool, token string) string {
	if !first {
		rest, continues := strings.CutPrefix(token, s.Prefix)
		if !continues {
			rest = " " + token
		}
		token = rest
	}
	if s.Cleanup {
		return strings.ReplaceAll(cleanUp(token), " do not", " don't")
	}
	return token
}

// cleanUp removes the spaces that splitting into words left before punctuation and English contractions.
func cleanUp(text string) string {
	for _, spaced := range []string{" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"} {
		text = strings.ReplaceAll(text, spaced, strings.TrimSpace(spaced))
	}
	return text
}

// stripToken removes the step's character from each end of a token, up to the step's number of times.
func stripToken(s *step, token string) string {
	for range min(s.Start, len(token)) {
		token = strings.TrimPrefix(token, s.Content)
	}
	for range min(s.Stop, len(token)) {
		token = strings.TrimSuffix(token, s.Content)
	}
	return token
}

func decodeByteLevel(tokens []string) []string {
	var data []byte
	for _, token := range tokens {
		start := len(data)
		for _, r := range token {
			b, spelled := byteOfRune[r]
			if !spelled { // An added token may be plain text.
				data = append(data[:start], token...)
				break
			}
			data = append(data, b)
		}
	}
	return []string{replaceInvalid(data)}
}

// replaceInvalid turns each stray byte, and each character that is cut short, into one U+FFFD, as Python and Rust do.
// The standard library has no function that counts them in that way.
func replaceInvalid(data []byte) string {
	text := make([]byte, 0, len(data))
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		for r == utf8.RuneError && size < len(data) && !utf8.FullRune(data[:size+1]) {
			size++
		}
		text = utf8.AppendRune(text, r)
		data = data[size:]
	}
	return string(text)
}

// decodeByteFallback joins each run of tokens such as <0xC3>. If a run is not UTF-8, each of its bytes gives U+FFFD.
func decodeByteFallback(tokens []string) []string {
	var decoded []string
	var run []byte
	flush := func() {
		if !utf8.Valid(run) {
			for range run {
				decoded = append(decoded, string(utf8.RuneError))
			}
		} else if len(run) > 0 {
			decoded = append(decoded, string(run))
		}
		run = run[:0]
	}
	for _, token := range tokens {
		if len(token) == len("<0x00>") && strings.HasPrefix(token, "<0x") && strings.HasSuffix(token, ">") {
			b, err := strconv.ParseUint(token[3:5], 16, 8)
			if err == nil {
				run = append(run, byte(b))
				continue
			}
		}
		flush()
		decoded = append(decoded, token)
	}
	flush()
	return decoded
}
