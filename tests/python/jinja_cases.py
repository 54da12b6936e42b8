"""Small templates for each feature of Jinja, and of the Python that it exposes."""

CONVERSATION = {
    "messages": [
        {"role": "user", "content": " Héllo, wörld 🙂\n", "items": 1},
        {"role": "assistant", "content": 'it\'s "so"\t\\ \u00ad\x7f'},
    ],
    "arguments": {
        "rows": [{"a": 2, "b": "x"}, {"a": 1, "b": "Y"}, {"a": 2, "b": "X", "c": {"d": None}}],
        "reals": [0.1, 1e16, 1e15, 1e-5, 0.0001, -0.0, 1.5e300, 123456789.125],
        "large": 2**64 - 1,
    },
}

# Each line is printed by itself.
EXPRESSIONS = r"""
1 + 2 * 3 - 4 / 8, 7 // -2, -7 % 3, 7.5 // 2, -7.5 % 2
2 ** 3 ** 2, 2 ** -1, -2 ** 2, true + 1, +1
0x1F, 0b11, 0o17, 1_000, 1e3, 1.5E-7, 00, reals, reals | tojson, large, large | tojson
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0, [1] == (1,), [1, 2] < [1, 3], 'a' < 'é', (1,) <= (1, 0), {} != {}
'a' 'b' "c", 'é\x41\101\u00e9\U0001F642\q\'\n', "a" ~ 1 ~ none ~ nothing ~ [1], 'ab' * 2, 2 * [1]
0 or '' or 'x', 1 and [] and 2, not 1 in [1], 1 not in [2], 'b' in 'abc', 'a' in {'a': 1}, 1 in x
1 if false, (1 if false) is undefined, 1 if 0 else 2 if 0 else 3
(), (1,), {1: 2, 1.0: 3, (1, 2): 4}
messages, messages[0].content[2], messages[-1]['role'], messages.0.role, messages[5], none.x
messages[0].content[1:4], messages[0].content[::-1], 'abcdef'[-2::-2], [1, 2, 3][5:], 'abc'[:-9]
[1, 2, 3, 4][3:0:-1], (1, 2, 3)[::2], 'abc'[none:2], range(5)[1:] | list, [1][nothing], 'é🙂'[-1]
messages[0]['items'], messages[0].items is callable, rows[0].pop is defined, [].append is defined
nothing | length, nothing | list, nothing is iterable, nothing is sequence, nothing == other
nothing | string, nothing | trim, nothing | join
nothing | items | list, nothing | first, [nothing]
none | selectattr('a') | list, none | map('upper') | list, none | string, none | trim, none | int
[] | select is true, ([] | select) and 'always', [1] | select is sequence, 1 | items is iterable
rows | map(attribute='c.d', default='?') | list
rows | map(attribute='b') | map('lower') | unique | list
rows | selectattr('a', 'eq', 2) | rejectattr('c') | list
range(9) | select('divisibleby', 3) | list
[0, 1, ''] | reject | list, [1, 5] | select('>', 2) | first
['a', 'b'] | select('in', 'ax') | join
rows | sort(attribute='a,b'), rows | sort(true, attribute='a')
['b', 'A', 'a'] | sort(case_sensitive=true)
rows | groupby('b'), (rows | groupby('a'))[0].grouper, (rows | groupby('a'))[1].list | length
{'b': 1, 'A': 2} | dictsort, {'b': 1, 'A': 2} | dictsort(by='value', reverse=true)
{'a': 1} | items | list
rows | min(attribute='a'), rows | max(attribute='b'), [] | max
rows | sum('a', 0.5), [[1], [2]] | sum(start=[])
range(7) | batch(3, 0) | list, range(7) | slice(3, 0) | list
[1, 2] | reverse | list, 'aé' | reverse
'abc' | first, 'abc' | last, {'k': 1} | last, [] | last
'aé' | list, [7] | random, rows | join('-', 'a')
'' | default('d'), '' | d('d', true), none | default('d'), nothing | default, rows[0] | attr('a')
'12' | int, ' -1_0 ' | int, '1.9' | int, 'x' | int(7)
'0x1f' | int(base=16), -1.9 | int, 'nan' | int
'1e3' | float, 'x' | float, '-inf' | float, '.5' | float
3 | float, -3 | abs, -0.5 | abs, [] | float
2.5 | round, 2.675 | round(2), 1250 | round(-2)
3 | round, 2.1 | round(0, 'ceil'), -2.15 | round(1, 'floor')
'hELLO wORLD-it\'s (a)b' | title, 'hELLO it\'s'.title(), 'éA' | capitalize
'Straße ﬁ' | upper, 'ΟΔΟΣ İ' | lower
'a\n\nb\r\nc\n' | indent, 'a\n\nb' | indent('> ', true, true), 'ab' | center(5)
'a' | center(4), '' | indent(2, true)
'one two three four' | truncate(12, leeway=0), 'abcdefghij' | truncate(5, true, '…', 0)
'a b_c, d' | wordcount
'the well-known quick brown fox jumps overoverover\n\n  a b' | wordwrap(10)
'aaaaaa b' | wordwrap(3, false, '|')
'xxaxx' | trim('x'), '\u3000\x1c a\n' | trim, 'aaa' | replace('a', 'b', 2)
'aé' | replace('', '-'), 12 | replace(1, 3)
'<a href="x">\'&' | e, '<' | safe + '<', '<' + '<' | safe
('<' | safe) ~ '<', '<' | safe | e, '<' | e | forceescape
'a b/é&' | urlencode, {'a b': 'c/d', 'e': 1} | urlencode
'<' | safe is escaped, ('<' | safe | trim) + '<'
messages | tojson, messages | tojson(true), rows | tojson(indent=2), [{}, []] | tojson(indent=0)
{'b': 1, 'a': (2,)} | tojson(separators=(',', ':'), sort_keys=true)
{1: 'nan' | float, none: '\x01'} | tojson
'%s|%5d|%-4s|%05.1f|%x|%r' % ('a', 42, 'b', -2.25, 255, 'q')
'%%|%c|%+e|%.2s|%.3d' % (233, 1234.5, 'xyz', 7)
'%s' % [1], '%(a)s-%(b)03d' % {'a': 1, 'b': 2}, '%s %s' | format(1, none)
'%(a)g' | format(a=1e-5), '%d' % 2.9
'{} {x} {{}} {!r}'.format(1, 'a', x=none), '{1}{0}'.format('a', 'b')
'{0[a]} {0.b}'.format(rows[0])
'{:>5}|{:*^6}|{:05d}|{:,.2f}|{:#x}'.format('a', 'é', -4, 1234.5, 255)
'{:.1%}|{:{}}|{:.3}|{:+}'.format(0.256, 'b', 3, 2.0, 1)
' a  b '.split(), 'a,b,,c'.split(','), 'a b c '.split(none, 1)
' a b c'.rsplit(maxsplit=1), 'a--b--c'.rsplit('--', 1)
'a\nb\r\n\u2028c'.splitlines(), 'a\r\nb\n'.splitlines(true), 'a=b=c'.partition('=')
'a=b=c'.rpartition('='), 'a'.rpartition('=')
'éaé'.strip('é'), ' a '.lstrip(), 'a\n\n'.rstrip('\n')
'abc'.removeprefix('a'), 'abc'.removesuffix('x'), ''.split(',')
'abc'.startswith(('x', 'a')), 'abc'.endswith('b', 0, 2), 'éabab'.find('b')
'éabab'.rfind('ab'), 'ab'.find('b', -1), 'a'.find('x')
'aaaa'.count('aa'), 'aé'.count(''), 'abc'.index('c'), '-'.join(['a', 'b'])
'a'.ljust(3, 'é'), 'a'.rjust(2), '-5'.zfill(4)
'12'.isdigit(), '²'.isdigit(), '½'.isnumeric(), 'é'.isalpha()
''.isspace(), 'a1'.isalnum(), 'a1'.islower(), 'Ab Cd'.istitle()
'aB'.swapcase(), 'Straße'.casefold(), 'a\tb'.expandtabs(4)
'_a1'.isidentifier(), 'é'.isascii(), '{a}'.format_map(rows[0])
rows[0].get('a'), rows[0].get('z'), rows[0].get('z', 3)
rows[0].keys() | list, rows[0].values() | list, 'a' in rows[0].keys()
rows[0].keys(), rows[0].values(), rows[0].items()
[1, 2, 1].count(1), [1, 2, 1].index(1, 1), rows[0].copy()
dict(rows[0], a=5), dict([(1, 2)]), rows[0].items() | length
range(3) | list, range(5, 0, -2) | list, range(0) or 'empty'
namespace(a=1), namespace({'a': 1}).a, namespace(_a=1)._a
true is number, true is integer, 1 is sameas 1, none is sameas false
1.0 is float, {} is sequence, {} is mapping, 'a' is iterable
3 is odd, 3 is even, 6 is divisibleby 3, 'a' is lower, 'A1' is upper
1 is in [1], 2 is gt 1, 'trim' is filter, 'x' is test
1 is not none, 0 is false, false is boolean, 1 is defined and 2
x is undefined or 1, 'a' if x is defined else 'b', -1 | abs
""".strip().splitlines()

STATEMENTS = [
    # White space.
    "a\n  {% if 1 %}\n  b\n  {% endif %}\n  {# c #}\n  {{ 1 }}\nd {% if 1 %} e{% endif %}\n\n",
    "a \n {%- if 1 -%} \n b \n {{- 1 -}} \n {#- c -#} \n {%+ endif +%}\n  {%+ if 1 %}x{% endif %}",
    "  {% set a = 1 %}  {% set b = 2 %}\r\nx\ry\r\n\t{{+ 'a\r\nb' }}\n {#+ c +#}\n{##}{#-#}",
    "{% raw %}\n {{ a }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d",
    "{{ {'a': {'b': '}}'}} }} { } }} %} {{ '{% x %}' }}{% print 1 %}",
    # Loops.
    "{% for x in 'abc' %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first,"
    " loop.last, loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2) }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy'), (2, [3, 4])] if a > 1 %}{{ b, loop.length }}{% endfor %}",
    "{% for r in rows %}{{ loop.changed(r.a > 0) }}{% else %}e{% endfor %}"
    "{% for r in nothing %}{% else %}e{% endfor %}{% for k in rows[0] %}{{ k }}{% endfor %}",
    "{% for i in range(9) %}{% if i is odd %}{% continue %}{% elif i > 5 %}{% break %}{% endif %}"
    "{{ i }}{% endfor %}{% for i in [1] %}{% break %}{% else %}e{% endfor %}",
    "{% for x in [1, [2, [3]]] recursive %}{{ loop(x) if x is iterable else (x, loop.depth) }}"
    "{% endfor %}",
    "{% set ns = namespace(done=false) %}{% for x in range(5) if not ns.done %}{{ x }}"
    "{% set ns.done = x == 2 %}{% endfor %}",
    "{% set once = [1, 2, 3] | select %}{{ once | first }}{{ once | list }}{{ once | list }}",
    "{% set c = cycler('a', 'b') %}{% set j = joiner() %}"
    "{% for i in range(3) %}{{ j() }}{{ c.next() }}{% endfor %}{{ c.current }}",
    # Scopes.
    "{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a, i }}",
    "{% if true %}{% set a, b = 1, 2 %}{% endif %}{% with a = b, b = a %}{{ a, b }}{% endwith %}",
    "{% set t | upper | trim %} a{{ 1 }}{% set u = 1 %} {% endset %}{{ t, u }}"
    "{% filter replace('a', 'b') | upper %}aa{% endfilter %}",
    "{% generation %}{% set a = 1 %}x{% endgeneration %}{{ a }}",
    "{% set rows = rows[1:] %}{{ rows | length }}{% set range = 3 %}{{ range }}",
    # Macros.
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c, late }}{% endmacro %}{% set late = 1 %}"
    "{{ m(1) }}{{ m(c=2, a=3) }}{{ m() }}{{ m(*[1, 2], **{'c': 3}) | length }}",
    "{% macro m(a) %}{{ varargs, kwargs, i }}{% endmacro %}"
    "{% for i in [1] %}{{ m(1, 2, z=3) }}{% endfor %}",
    "{% macro m(n) %}{% for i in [n] %}{% if n %}{{ n ~ m(n - 1) | trim }}{% endif %}{% endfor %}"
    "{% endmacro %}{{ m(60) }}",
    "{% macro each(all) %}{% for x in all %}[{{ caller(x) }}]{% endfor %}{% endmacro %}"
    "{% call(y) each([1, 2]) %}{{ y * 2 }}{% endcall %}",
    # What is unknown fails only when it is reached, if it stands in a condition.
    "{% if false %}{{ 1 | unknown }}{% endif %}{{ 1 | unknown if false else 2 }}",
    "{{ strftime_now('%Y %z%%') | length }}{{ strftime_now('%d %b %Y') | length }}{{ tools }}",
    "{{ " + " + ".join(["'a'"] * 150) + " }}",
]

RENDERED = [f"{{{{ {line} }}}}" for line in EXPRESSIONS] + STATEMENTS

# Between semicolons and line ends.
FAILING_EXPRESSIONS = r"""
nothing.a; nothing[0]; nothing(); nothing + 1; 'a' + nothing; -nothing; nothing < 1; nothing | int
nothing | tojson; nothing[1:]; tools[1:]; rows[0][:1]; 'a' + 1; 'a' + none; [1] + (2,); 1 < 'a'
1 / 0; 1 % 0; 1 in 'a'; 1 in none; [] in {}; {[]: 1}; none | length; none | list; 1(); 'a'[::0]
[].append(1); {}.update({}); rows.pop(); 'a'.nothing(); 'a'.split(''); 'a'.index('b'); [].index(1)
{}.get('a', default=1); ''.join([1]); 'a'.startswith(['a']); 'a'.strip(1); [1] | select | length
[1] | select | tojson; [1] | select | last; {}.keys() | tojson; 1 | items | list; [1, 'a'] | sort
[1] | map('unknown') | list; [1] | select('unknown') | list; 1 | unknown; 1 is unknown; 1 | indent
1 | trim(1, 2); 1 | tojson(width=1); '%s %s' % 1; '%s' % (1, 2); '%d' % 'a'; '{} {}'.format(1)
'{'.format(); range(100001); range(1.5); raise_exception('no'); 1 +; (1; 1 1; 'a; a.; f(a=1, 2); $
'\x4'; 012; ['a'] | sum; [[1]] | unique | list; 1 | dictsort; 1 is divisibleby; f(a=1, a=2)
""".strip()

FAILING = [f"{{{{ {each} }}}}" for each in FAILING_EXPRESSIONS.replace("\n", "; ").split("; ")] + [
    "{{ }}",
    "{{ 1",
    "{# a",
    "{% raw %}a",
    "{% if 1 %}",
    "{% if 1 %}{% endfor %}",
    "{% endif %}",
    "{% break %}",
    "{% do 1 %}",
    "{% include 'a' %}",
    "{% set 1 = 2 %}",
    "{% set a, b = [1] %}",
    "{% set rows.a = 1 %}",
    "{% for x in none %}{% endfor %}",
    "{% for x in [1] %}{{ loop([]) }}{% endfor %}",
    "{% for x in [] %}{{ x | unknown }}{% endfor %}",
    "{% if true %}{{ 1 | unknown }}{% endif %}",
    "{% for x in [1] %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}",
    "{% macro m(a=1, b) %}{% endmacro %}",
    "{% macro m() %}{% endmacro %}{% call m() %}{% endcall %}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
]
