"""Jinja's features against jinja2 in transformers' environment, and the limits on a template."""

import re
import threading

import jinja2
import jinja_cases
import pytest
import small_tokenizers
from programs import Tokenizer
from transformers.utils.chat_template_utils import render_jinja_template

PYTHON_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
)


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jinja")
    small_tokenizers.byte_level("gpt-2", 270).save(str(folder / "tokenizer.json"))
    return Tokenizer(folder)


def ours(tokenizer, source, conversation=jinja_cases.CONVERSATION):
    return tokenizer.with_template(source).render_chat(conversation)[0]


def theirs(source, conversation=jinja_cases.CONVERSATION):
    arguments = conversation.get("arguments", {})
    return render_jinja_template([conversation["messages"]], chat_template=source, **arguments)[0][
        0
    ]


def cause(tokenizer, source):
    """On a thread with a stack of 1 MiB."""
    causes = []

    def attempt():
        try:
            ours(tokenizer, source)
        except RuntimeError as error:
            causes.append(str(error))

    usual = threading.stack_size(1 << 20)
    thread = threading.Thread(target=attempt)
    thread.start()
    threading.stack_size(usual)
    thread.join()
    assert [len(each.splitlines()) for each in causes] == [1], causes
    return causes[0]


@pytest.mark.parametrize("source", jinja_cases.RENDERED, ids=lambda source: source[:40])
def test_a_feature_renders_as_in_jinja2(tokenizer, source):
    assert ours(tokenizer, source) == theirs(source)


@pytest.mark.parametrize("source", jinja_cases.FAILING)
def test_what_jinja2_refuses_is_an_error_with_a_place(tokenizer, source):
    with pytest.raises((jinja2.TemplateError, *PYTHON_ERRORS)):
        theirs(source)
    assert re.fullmatch(r"chat\.jinja, line 1, column \d+: .+", cause(tokenizer, source))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "a\r\né {{ raise_exception('two\\nlines') }}",
            "2, column 6: the template raised an error: two lines",
        ),
        ("\n\n{{ 'a' + user.name }}", "3, column 14: 'user' is undefined"),
        ("{{ 'a' + messages[0].name }}", "1, column 8: a dict has no member 'name'"),
        ("{{ messages | nice }}", "1, column 15: there is no filter 'nice'"),
        ("\n{% for m in messages %}\n", "2, column 4: this block lacks its 'endfor'"),
        (
            "{{ messages.pop() }}",
            "1, column 12: 'pop' would change a list, which a chat template may not do",
        ),
    ],
)
def test_an_error_has_its_line_its_column_and_its_cause(tokenizer, source, expected):
    assert cause(tokenizer, source) == f"chat.jinja, line {expected}"


def repeating(start, step, times=100_000, end=""):
    loop = f"{{% for i in range({times}) %}}{{% set ns.x = {step} %}}{{% endfor %}}"
    return f"{{% set ns = namespace(x={start}) %}}{loop}{end}"


FOR_EVER = "{% set r = range(100000) %}{% for a in r %}{% for b in r %}BODY{% endfor %}{% endfor %}"
RUNAWAYS = {
    "loops": (FOR_EVER.replace("BODY", ""), "steps"),
    "searches": (
        "{% set s = 'a' * 999999 %}" + FOR_EVER.replace("BODY", "{{ 'ab' in s }}"),
        "steps",
    ),
    "calls that branch": (
        "{% macro m(n) %}{{ n and m(n - 1) ~ m(n - 1) or '' }}{% endmacro %}{{ m(60) }}",
        "steps",
    ),
    "shared lists": (repeating("[1]", "[ns.x, ns.x]", 99, "{{ ns.x | tojson }}"), "steps|memory"),
    "output": (FOR_EVER.replace("BODY", "a" * 1000), "memory"),
    "a long prompt": ("{{ 'abcdefghij' * 2000000 }}", "bytes of output"),
    "doubling": (repeating("'a'", "ns.x ~ ns.x"), "memory"),
    "a long list": ("{{ [1] * 9999999999 }}", "memory"),
    "padding": ("{{ '%2000000000s' % 1 }}", "steps|memory"),
    "a power": ("{{ 9 ** 9999999999 }}", "64 bits"),
    "nested values": (repeating("[]", "[ns.x]"), "levels of nesting"),
    "nested methods": (repeating("[]", "[ns.x.count]"), "levels of nesting"),
    "a namespace in itself": (repeating("0", "ns", 1, "{{ ns }}"), "too deeply"),
    "recursion": ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"),
    "a recursive loop": ("{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "too deeply"),
    "brackets": ("{{ " + "[" * 100_000 + "]" * 100_000 + " }}", "too deeply"),
    "signs": ("{{ " + "-" * 100_000 + "1 }}", "too deeply"),
    "a long sum": ("{{ " + "1+" * 100_000 + "1 }}", "too deeply"),
    "blocks": ("{% if 1 %}" * 50_000 + "{% endif %}" * 40_000, "too deeply"),
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_template_that_runs_away_is_stopped(tokenizer, name):
    source, limit = RUNAWAYS[name]
    assert re.match(f"chat.jinja.*({limit})", cause(tokenizer, source))


def test_thousands_of_turns_stay_within_the_limits(tokenizer):
    """The template looks at all later messages for each one, and copies all that it has so far."""
    source = (
        "{% set ns = namespace(all='', users=0) %}{% for m in messages %}"
        "{% for later in messages[loop.index:] %}{% if later.role == 'system' %}!{% endif %}"
        "{% endfor %}{% set ns.all = ns.all + m.content | tojson %}{% endfor %}{{ ns.all }}"
    )
    conversation = {"messages": [{"role": "user", "content": f"é {i}" * 60} for i in range(3000)]}
    assert ours(tokenizer, source, conversation) == theirs(source, conversation)
