"""Writes rendered.json: small templates, each with what transformers makes of it."""

import json
import pathlib

from transformers.utils.chat_template_utils import render_jinja_template

MESSAGES = [
    {"role": "system", "content": " Be {{ brief }} \u3000"},
    {"role": "user", "content": "Où est <b>\"it\"</b>?\n"},
    {"role": "assistant", "content": "a,b,,c"},
]

TEMPLATES = [
    # White space.
    "a\r\nb\rc\n\n",
    "  {% if true %}\n  x\n  {% endif %}\n  {{ 1 }}\n{# note #}\n y",
    "{% if true %}{{ 1 }}\n{% endif %}|a \n  {{ 2 }}{% if true %}b{% endif %} {% if true %}c{% endif %}",
    "a \n{{ 1 }}{{- 2 -}}{{ 3 }} \n b {#- note -#} c\n  {%+ if true +%}\n d{% endif %}",
    "{% if true %}\n   {% if true %}x{% endif %}\n\t{% endif %}",
    # Literals.
    r"""{{ 'a\rb\u00e9\x41\'\"\d' "}}" '%}' }}{{ {'a': {'b': 1}}['a'].b }}{{ none }}{{ true }}{{ missing }}{{ 1.5 }}""",
    "{{ 'two\nlines' }}{{ (1, 2)|length }}{{ [1, 2,].1 }}",
    # Operators.
    "{{ -1 % 2 }} {{ -7 // 2 }} {{ 7 % -2 }} {{ 1 + 2 * 3 - 4 }} {{ 'ab' * 2 }}{{ 2 * 'c' }}{{ 'a' * -1 }} {{ 1 ~ 2 * 3 }} {{ -3|abs }}",
    "{{ not 1 == 2 and 'a' in 'cat' }} {{ 3 not in [1] + [3] }} {{ '' or 'x' }} {{ 1 if false else 2 if false else 3 }}",
    "{{ 'a' is sequence }} {{ 1 is equalto 1 }} {{ 2 is not in [1, 2] }} {{ x is defined == false }} {{ tools is none }}",
    # Scopes.
    "{% set x = 0 %}{% for i in range(3) %}{{ x }}{{ y }}{% if i == 1 %}{% set x = 5 %}{% set y = 6 %}{% endif %}{{ x }}{% endfor %}{{ x }}",
    "{% set n = namespace(sum=0) %}{% for i in range(9, 0, -2) if i != 7 %}{% if i < 3 %}{% break %}{% endif %}"
    "{% set n.sum = n.sum + i %}{% else %}none{% endfor %}{{ n.sum }}",
    "{% macro f(n, end='.') %}{{ n }}{{ f(n - 1, end='!') if n else end }}{% endmacro %}{{ f(3) }}{{ f(0) }}",
    "{% set block %} a{{ 1 }} {% endset %}[{{ block|trim }}]{% for k, v in messages[2].items() %}{{ k }}={{ v }};{% endfor %}",
    # Methods and filters.
    "{% for m in messages %}[{{ m.content.strip() }}|{{ m.content.rstrip() }}|{{ m.content.lstrip(' B') }}|{{ m.content|trim }}]{% endfor %}",
    "{{ messages[2].content.split(',')|join('-') }} {{ messages[2].content.split(',', 1)[1] }} {{ ' a  b c '.split(none, 1)|join('-') }}",
    "{{ 'aaa'.replace('a', 'b', 2) }} {{ 'aba'|replace('a', '') }} {{ 'abc'.startswith(('x', 'a')) }} {{ 'abc'.endswith('b') }}",
    "{{ messages[1].content.find('est') }} {{ 'aba'.count('a') }} {{ messages[1].content|length }} {{ messages[1].content|tojson }}",
    "{{ messages|selectattr('role', 'equalto', 'user')|list|length }} {{ messages|selectattr('content')|map(attribute='role')|join(',') }}",
    "{{ [0, 1]|select|list }} {{ (messages|last).role|upper }} {{ x|default('d') }} {{ 'a\nb'|indent(2) }} {{ messages[0].get('x', 1) }}",
    "{{ 'héllo'[1:-1] }} {{ 'abc'[::-1] }} {{ 'abc'[:99999999999:2] }} {{ messages[1:][-1].role }} {{ {'format': 1}.format }}",
    "{{ bos_token }}{% if false %}{{ tools|groupby('name') }}{% endif %}{{ add_generation_prompt }}",
]

cases = [{"template": source, "want": render_jinja_template([MESSAGES], chat_template=source, bos_token="<s>")[0][0]} for source in TEMPLATES]
text = json.dumps({"messages": MESSAGES, "cases": cases}, indent=1, ensure_ascii=False)
pathlib.Path(__file__).with_name("rendered.json").write_text(text + "\n", encoding="utf-8")
