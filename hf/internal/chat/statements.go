package chat

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ardanlabs/jinja"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

const maxNesting = 64

// A rewriter turns a template into one that runs in the sandbox. The names that it brings in begin with two underscores.
type rewriter struct {
	tokens    []string // what is left of the current tag
	depth     int      // of the current expression
	err       error
	output    []string
	constants []jinja.Value // the template's text and string literals, which the engine is not trusted to read
	blocks    []block       // those that are open, the innermost last
}

// A block is a statement that has an end tag.
type block struct {
	keyword  string
	at       int             // the index of its opening in the output
	assigned map[string]bool // the variables that are set in its scope
	targets  []string        // a loop's own variables
}

func rewrite(source string) (rewritten string, constants []jinja.Value, err error) {
	tags, err := scan(source)
	if err != nil {
		return "", nil, err
	}
	var r rewriter
	for _, t := range tags {
		r.tag(t)
		if r.err != nil {
			return "", nil, fmt.Errorf("line %d: %w", t.line, r.err)
		}
	}
	if len(r.blocks) > 0 {
		return "", nil, fmt.Errorf("end%s is missing", r.blocks[len(r.blocks)-1].keyword)
	}
	return strings.Join(r.output, ""), r.constants, nil
}

// The engine trims the space after each of these tags. Without text between tags, its parsing takes quadratic time.
func statementTag(format string, args ...any) string {
	return "{%- " + fmt.Sprintf(format, args...) + " -%} "
}
func outputTag(expression string) string { return "{{- " + expression + " -}} " }

// spend is an expression that charges for so many tokens, and whose value is false and prints as nothing.
func spend(tokens int) string { return fmt.Sprintf("__spend(%d)", tokens) }

func (r *rewriter) write(text string) { r.output = append(r.output, text) }

func (r *rewriter) constant(text string) string {
	r.constants = append(r.constants, jinja.NewString(text))
	return fmt.Sprintf("__constants[%d]", len(r.constants)-1)
}

func (r *rewriter) tag(t tag) {
	if t.text != "" {
		r.write(outputTag("__print(" + r.constant(t.text) + ")"))
	}
	r.tokens = t.tokens
	switch t.kind {
	case '{':
		r.write(outputTag("__print(" + r.charged(r.expression) + ")"))
	case '%':
		r.write(outputTag(spend(1)))
		r.statement()
	}
	if len(r.tokens) > 0 {
		r.unexpected()
	}
}

// charged parses an expression, and makes each evaluation of it pay for its length.
func (r *rewriter) charged(parse func() string) string {
	before := len(r.tokens)
	expression := parse()
	return "(" + spend(before-len(r.tokens)) + " or " + expression + ")"
}

func (r *rewriter) statement() {
	switch keyword := r.name(); keyword {
	case "if":
		r.open(block{keyword: keyword}, statementTag("if %s", r.charged(r.expression)))
	case "elif":
		r.write(statementTag("elif %s", r.charged(r.expression)))
	case "else", "break", "continue":
		r.write(statementTag("%s", keyword))
	case "for":
		r.loop()
	case "set":
		r.set()
	case "macro":
		r.macro()
	case "generation":
		r.open(block{keyword: keyword}, statementTag("generation"))
	case "endif", "endfor", "endset", "endmacro", "endgeneration":
		r.close(strings.TrimPrefix(keyword, "end"))
	default:
		r.fail(unsupported.Errorf("the statement %q", keyword))
	}
}

func (r *rewriter) open(b block, opening string) {
	if len(r.blocks) == maxNesting {
		r.fail(fmt.Errorf("statements are nested more than %d deep", maxNesting))
	}
	b.at, b.assigned = len(r.output), map[string]bool{}
	r.blocks = append(r.blocks, b)
	r.write(opening)
}

func (r *rewriter) close(keyword string) {
	last := len(r.blocks) - 1
	if last < 0 || r.blocks[last].keyword != keyword {
		r.fail(fmt.Errorf("end%s ends nothing", keyword))
		return
	}
	b := r.blocks[last]
	r.blocks = r.blocks[:last]
	r.write(statementTag("end%s", keyword))
	if keyword == "for" {
		r.resetEachTurn(b)
	}
}

// resetEachTurn makes each turn of a loop begin with the variables as they are outside it. The engine would carry them over.
func (r *rewriter) resetEachTurn(b block) {
	var save, restore strings.Builder
	for _, name := range slices.Sorted(maps.Keys(b.assigned)) {
		if !slices.Contains(b.targets, name) {
			save.WriteString(statementTag("set __outer%d_%s = %[2]s", b.at, name))
			restore.WriteString(statementTag("set %[2]s = __outer%[1]d_%[2]s", b.at, name))
		}
	}
	charge := outputTag(spend(1 + len(b.assigned)))
	r.output[b.at] = charge + save.String() + r.output[b.at] + charge + restore.String()
}

// assign records that a variable is set in the innermost scope.
func (r *rewriter) assign(name string) {
	for _, b := range slices.Backward(r.blocks) {
		if b.keyword == "for" || b.keyword == "macro" {
			b.assigned[name] = true
			return
		}
	}
}

func (r *rewriter) loop() {
	targets := []string{r.name()}
	if r.take(",") {
		targets = append(targets, r.name())
	}
	r.expect("in")
	head := strings.Join(targets, ", ") + " in __items(" + r.charged(r.or) + ")"
	if len(targets) == 1 && r.take("if") {
		head += " if " + r.charged(r.expression)
	}
	if len(r.tokens) > 0 {
		r.fail(unsupported.Errorf("%q in this loop", r.tokens[0]))
	}
	r.open(block{keyword: "for", targets: targets}, statementTag("for %s", head))
}

func (r *rewriter) set() {
	target := r.name()
	switch {
	case r.take("."):
		target += "." + r.name()
	case len(r.tokens) == 0:
		r.assign(target)
		r.open(block{keyword: "set"}, statementTag("set %s", target))
		return
	case r.take(","):
		r.fail(unsupported.Errorf("setting several variables at once"))
	default:
		r.assign(target)
	}
	r.expect("=")
	r.write(statementTag("set %s = %s", target, r.charged(r.expression)))
}

func (r *rewriter) macro() {
	length := len(r.tokens)
	name := r.name()
	r.expect("(")
	parameters := r.list(")", func() string {
		parameter := r.name()
		if r.take("=") {
			parameter += "=" + r.expression()
		}
		if strings.Contains(parameter, ",") { // The engine cuts the parameters at every comma.
			r.fail(unsupported.Errorf("a macro's default that is not a plain value"))
		}
		return parameter
	})
	r.open(block{keyword: "macro"}, statementTag("macro %s(%s)", name, parameters)+outputTag(spend(length)))
}

// fail keeps the first error, and ends the tag.
func (r *rewriter) fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.tokens = nil
}

func (r *rewriter) unexpected() {
	if len(r.tokens) == 0 {
		r.fail(errors.New("a tag ends too soon"))
		return
	}
	r.fail(fmt.Errorf("unexpected %.20q", r.tokens[0]))
}
