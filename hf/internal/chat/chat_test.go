package chat

import (
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gradfold/gradfold/hf/internal/unsupported"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var date = time.Date(2031, time.March, 4, 15, 6, 7, 0, time.UTC)

func render(source string, messages ...Message) (string, error) {
	template, err := Compile(source, map[string]string{"bos_token": "<s>"})
	if err != nil {
		return "", err
	}
	if messages == nil {
		messages = []Message{{"user", "hello"}}
	}
	return template.Render(messages, false, date)
}

// rendered reads what testdata/render.py wrote.
func rendered(t testing.TB) (file struct {
	Messages []Message
	Cases    []struct{ Template, Want string }
},
) {
	data, err := os.ReadFile("testdata/rendered.json")
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(data, &file))
	require.NotEmpty(t, file.Cases)
	return file
}

func TestTemplatesRenderAsInPython(t *testing.T) {
	file := rendered(t)
	for _, c := range file.Cases {
		got, err := render(c.Template, file.Messages...)
		assert.NoError(t, err, c.Template)
		assert.Equal(t, c.Want, got, c.Template)
	}
}

func TestTheDateIsTheCallers(t *testing.T) {
	got, err := render(`{{ strftime_now("%d %b %Y, 2 %-d %B %H:%M 100%%") }}`)
	require.NoError(t, err)
	assert.Equal(t, "04 Mar 2031, 2 4 March 15:06 100%", got)
}

const (
	large   = "{% set big = 'ab' * 200000 %}"
	forever = "{% for i in range(30000) %}{% for j in range(30000) %}"
	endBoth = "{% endfor %}{% endfor %}"
	grow    = "{% set n = namespace(x='ab', l=[1]) %}{% for i in range(200) %}"
)

var runaways = map[string]error{
	"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}":                                                              errTooDeep,
	"{% macro f(g) %}{{ 'a'[g(g):] }}{% endmacro %}{{ f(f) }}":                                                     errTooDeep,
	"{% set n = namespace() %}{% set n.x = [n] %}{{ n }}":                                                          errTooDeep,
	"{% set n = namespace() %}{% set n.x = n %}{{ n == n }}":                                                       errTooDeep,
	"{% set n = namespace() %}{% set n.x = n %}{{ {n: 1}|length }}":                                                errTooDeep,
	"{% set n = namespace() %}{% set n.x = n %}{{ messages[0][n] }}":                                               errTooDeep,
	"{% set n = namespace() %}{% set n.x = n %}{{ n is in [n] }}":                                                  errTooDeep,
	"{% set n = namespace() %}{% set n.x = n %}{{ n|tojson }}":                                                     errTooDeep,
	"{% set l = range(30000) %}{% for i in l %}{% for j in l %}" + endBoth:                                         errTooLong,
	"{% set l = range(30000) %}{% for i in l %}{% for j in l if false %}" + endBoth:                                errTooLong,
	large + forever + "{{ big }}" + endBoth:                                                                        errTooLong,
	large + "{% set f = big.find %}" + forever + "{% set x = f('c') %}" + endBoth:                                  errTooLong,
	large + forever + "{% set x = big[5] %}" + endBoth:                                                             errTooLong,
	"{{ range(9000)|select('in', range(9000))|list }}":                                                             errTooLong,
	"{{ range(1000000000000) }}":                                                                                   errTooLarge,
	"{{ 'ab' * 9000000000000000000 }}":                                                                             errTooLarge,
	"{{ 'a\nb'|indent(1000000000000) }}":                                                                           errTooLarge,
	large + "{{ big.replace('a', big) }}":                                                                          errTooLarge,
	large + "{% set f = big.replace %}{{ f('', big) }}":                                                            errTooLarge,
	large + "{{ big|replace('a', big) }}":                                                                          errTooLarge,
	large + "{{ range(20000)|join(big) }}":                                                                         errTooLarge,
	large + "{{ big }}{{ big }}{{ big }}":                                                                          errTooLarge,
	grow + "{% set n.x = n.x + n.x %}{% endfor %}":                                                                 errTooLarge,
	grow + "{% set n.x = n.x ~ n.x %}{% endfor %}":                                                                 errTooLarge,
	grow + "{% set n.l = n.l + n.l %}{% endfor %}":                                                                 errTooLarge,
	grow + "{% set n.x = n.x|tojson %}{% endfor %}":                                                                errTooLarge,
	grow + "{% set b %}{{ n.x }}{{ n.x }}{% endset %}{% set n.x = b %}{% endfor %}":                                errTooLarge,
	grow + "{% if i < 50 %}{% set n.l = [n.l, n.l] %}{% endif %}{% endfor %}{{ n.l }}":                             errTooLarge,
	"{% macro f(n) %}{% for i in range(99) if n %}{% set x = f(n - 1) %}" + "{% endfor %}{% endmacro %}{{ f(9) }}": errTooLong,
}

func TestARunawayTemplateGivesAnError(t *testing.T) {
	for source, want := range runaways {
		if testing.Short() && want == errTooLong { //nolint:errorlint // These are the errors themselves.
			continue
		}
		_, err := render(source)
		assert.ErrorIs(t, err, want, source)
	}
}

func TestABrokenTemplateNamesTheCause(t *testing.T) {
	for source, want := range map[string]string{
		"a\n{{ 1 +\n }}":                           "line 2: a tag ends too soon",
		"{{ 'a }}":                                 "unexpected",
		"{% if x":                                  "not closed",
		"{% for x in y %}":                         "endfor is missing",
		"{% endif %}":                              "endif ends nothing",
		"{{ raise_exception('no system') }}":       "no system",
		"{{ 'a' + eos_token }}":                    "undefined",
		"{{ 1 // 0 }}":                             "divides by zero",
		"{{ 'a'.split(1) }}":                       "the template failed",
		"{{ messages.append(messages) }}":          "not a function",
		"{{ __spend(-1000) }}":                     `unexpected "__spend"`,
		"{{ " + strings.Repeat("(", 100) + " }}":   "nested more than 64",
		"{{ " + strings.Repeat("-", 1000) + "1 }}": "more than 512 parts",
		strings.Repeat("{% if 1 %}", 100):          "nested more than 64",
		strings.Repeat("a", MaxBytes+1):            "the limit is 262144",
	} {
		_, err := render(source)
		assert.ErrorContains(t, err, want, "%.60s", source)
	}
}

func TestWhatWouldRenderWronglyIsUnsupported(t *testing.T) {
	for source, want := range map[string]string{
		"{% include 'other' %}":              `"include"`,
		"{{ messages|groupby('role') }}":     `"groupby"`,
		"{{ messages|tojson(indent=2) }}":    "indent",
		"{{ ['a']|map('upper')|join }}":      "map",
		"{{ '%s' % 1 }}":                     "%",
		"{{ 1 < 2 < 3 }}":                    "chain",
		"{{ strftime_now('%j') }}":           "%j",
		"{% for x in y recursive %}":         "recursive",
		"{% macro f(a=[1, 2]) %}":            "default",
		"{% set a, b = 1, 2 %}":              "several",
		"{{ 'abc'[none:] }}":                 "slice",
		"{{ 'a b'.split(maxsplit=1)|join }}": "named",
	} {
		_, err := render(source)
		assert.ErrorIs(t, err, unsupported.Err, source)
		assert.ErrorContains(t, err, want, source)
	}
}

func FuzzTemplate(f *testing.F) {
	for _, c := range rendered(f).Cases {
		f.Add(c.Template, "a\xff")
	}
	f.Fuzz(func(t *testing.T, source, content string) {
		template, err := Compile(source, nil)
		if err != nil {
			return
		}
		text, spans, err := template.Replies([]Message{{"user", content}, {"assistant", content}, {"assistant", ""}}, date, endOfTag)
		if err != nil {
			return
		}
		for _, span := range spans {
			require.True(t, 0 <= span.Start && span.Start <= span.End && span.End <= len(text), "%v in %q", span, text)
		}
	})
}
