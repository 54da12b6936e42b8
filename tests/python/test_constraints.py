"""Whatever the masks allow satisfies the schema, regex or grammar, as jsonschema and re judge."""

import decimal
import json
import os
import re
import subprocess
import time

import jsonschema
import pytest
from llama_source import models_folder
from replies import DRIVER, OTHER_SPECIALS, RefusedError, driver_of


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    with driver_of(tmp_path_factory.mktemp("tokenizer")) as opened:
        yield opened


def record(required=None, **properties):
    names = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": names}


def array(items, **more):
    return {"type": "array", "items": items, **more}


STRING = {"type": "string"}
INTEGER = {"type": "integer"}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
FORMATS = {
    "date": "2024-02-29",
    "time": "23:59:01.5+02:00",
    "date-time": "1999-12-31T00:00:00Z",
    "duration": "P1Y2M3DT4H",
    "email": "first.last+tag@mail.example.org",
    "hostname": "www.example.org",
    "ipv4": "192.0.2.255",
    "ipv6": "2001:db8::1",
    "uuid": "123e4567-e89b-12d3-a456-426614174000",
    "uri": "https://example.org:8080/a%20b?c=d#e",
    "uri-reference": "../a/b#c",
    "json-pointer": "/a~1b/0",
}

# Each has valid values that must stay within reach.
SCHEMAS = {
    "anything": (True, [None, -1.5e-7, "é\n", [{"a": [True]}], {}]),
    "empty": ({}, [[], 3]),
    "record": (record(name=STRING, age=INTEGER), [{"name": 'Zoë "Z" 🙂', "age": -31}]),
    "optional": (record(["b"], a=STRING, b={"type": "null"}, c=False, d=INTEGER), [{"b": None}]),
    "unlisted required": ({"type": "object", "required": ["a"]}, [{"a": 1, "ab": 2}]),
    "more properties": (
        record(a=INTEGER, é=INTEGER) | {"additionalProperties": STRING},
        [{"a": 1, "é": 2, "aa": "", "": "x"}],
    ),
    "pattern properties": (
        record(x_1={"maximum": 5, **INTEGER})
        | {
            "patternProperties": {"^x": {"minimum": 3, **INTEGER}, "1$": {"type": "number"}},
            "additionalProperties": False,
        },
        [{"x_1": 4, "xy": 7, "a1": 0.5}],
    ),
    "property names": (
        {"type": "object", "propertyNames": {"pattern": "^[a-c]+$", "maxLength": 2}},
        [{"ab": 1, "c": []}],
    ),
    "counted properties": (
        record([], a=INTEGER, b=INTEGER, c=INTEGER, d=INTEGER)
        | {"minProperties": 2, "maxProperties": 3},
        [{"a": 1, "d": 2}, {"b": 1, "c": 2, "d": 3}],
    ),
    "counted map": (
        {"additionalProperties": INTEGER, "minProperties": 1, "maxProperties": 2},
        [{"a": 1, "b": 2}],
    ),
    "counted items": (array({"type": "boolean"}, minItems=3, maxItems=7), [[True] * 7]),
    "many items": (array({"const": 0}, maxItems=10**6), [[], [0] * 300]),
    "tuple": (
        array({"type": "null"}, prefixItems=[INTEGER, STRING], minItems=1, maxItems=4),
        [[1], [1, "a", None, None]],
    ),
    "old tuple": (
        array([INTEGER, STRING], additionalItems=False) | {"$schema": DRAFT_7},
        [[1, "a"]],
    ),
    "set": (array({"enum": ["a", "b", 1, 1.0, True]}, uniqueItems=True, minItems=2), [["a", 1]]),
    "lengths": (
        record(a=STRING | {"minLength": 2, "maxLength": 4}, b=STRING | {"minLength": 3}),
        [{"a": "日本語🙂", "b": 'a"\n'}],
    ),
    "long": (STRING | {"minLength": 20, "maxLength": 5000}, ["é" * 300]),
    "pattern": (STRING | {"pattern": r'^"[^a]\\\W\D\S.\n\x01$'}, ['"é\\-aé"\n\x01']),
    "unanchored": (STRING | {"pattern": "^a|b$|cc"}, ["ax", "xb", "xccx"]),
    "pattern and lengths": (
        STRING | {"pattern": r"^(ab)+\d*$", "minLength": 5, "maxLength": 7},
        ["ab123", "ababab1"],
    ),
    "formats": (record(**{name: STRING | {"format": name} for name in FORMATS}), [FORMATS]),
    "format and lengths": (
        STRING | {"format": "uri", "minLength": 1, "maxLength": 2083},
        ["http://a/b"],
    ),
    "other format": (STRING | {"format": "colour"}, ["red"]),
    "integers": (INTEGER | {"exclusiveMinimum": -12.5, "maximum": 2**63 - 1}, [-12, 0, 10**17]),
    "numbers": (
        {"type": "number", "exclusiveMinimum": 0.1, "exclusiveMaximum": 1},
        [0.10000000000001, 0.99999999999999],
    ),
    "old bounds": (
        {"$schema": DRAFT_4, **INTEGER, "minimum": 1, "exclusiveMinimum": True, "maximum": 2},
        [2],
    ),
    "multiples": (
        record(a=INTEGER | {"multipleOf": 7, "minimum": 10}, b={"multipleOf": 0.25, "maximum": 0}),
        [{"a": 14, "b": -1.75}],
    ),
    "enum with siblings": (
        {"enum": ["a", "bb", 'c"', 1, 5, None, [1], [1, 2], {"k": [2]}]}
        | {"minLength": 2, "minimum": 2, "maxItems": 1},
        ["bb", 'c"', 5, None, [1], {"k": [2]}],
    ),
    "types": ({"type": ["integer", "null", "string"], "maxLength": 1, "maximum": 0}, ["a", None]),
    "allOf": (
        {
            "allOf": [
                record(a={"type": "number", "minimum": 5}),
                record(a=INTEGER | {"maximum": 6}, b={"enum": [1, 2]}),
                {"properties": {"b": {"enum": [2, 3]}}},
            ]
        },
        [{"a": 6, "b": 2}],
    ),
    "anyOf with siblings": (
        record([], a=INTEGER, b=STRING) | {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
        [{"a": 1}, {"b": ""}],
    ),
    "oneOf": (
        {
            "$defs": {"cat": record(kind={"const": "cat"}, lives=INTEGER)},
            "oneOf": [
                {"$ref": "#/$defs/cat"},
                record(kind={"enum": ["dog", "wolf"]}),
                record(other=STRING),
                INTEGER | {"maximum": 3},
                {"type": "number", "exclusiveMinimum": 3},
            ],
        },
        [{"kind": "cat", "lives": 9}, {"kind": "dog"}, {"other": ""}, 3, 3.5],
    ),
    "tree": (
        record(["value"], value=INTEGER, children=array({"$ref": "#"}, maxItems=2)),
        [{"value": 1, "children": [{"value": 2, "children": [{"value": 3}]}]}],
    ),
    "$ref with siblings": (
        {"definitions": {"a/b c": INTEGER}, "$ref": "#/definitions/a~1b%20c", "minimum": 100},
        [100],
    ),
    "dead ends": (
        record([], a=INTEGER | {"minimum": 2, "maximum": 1}, b=array(False), c=record(d=False)),
        [{}, {"b": []}],
    ),
}


@pytest.mark.parametrize("name", SCHEMAS)
def test_each_answer_that_ends_validates(driver, name):
    schema, _ = SCHEMAS[name]
    kind = jsonschema.validators.validator_for(schema)
    validator = kind(schema, format_checker=kind.FORMAT_CHECKER)
    specials = {driver.tokenizer.token_to_id(special) for special in OTHER_SPECIALS}
    for walk in driver.walks({"schema": schema}, 40):
        answer = walk["message"]["content"]
        value = json.loads(answer)
        validator.validate(value)
        json.dumps(value, ensure_ascii=False).encode()  # fails for half a surrogate pair
        assert answer == driver.tokenizer.decode(walk["tokens"])
        assert not specials & set(walk["tokens"])
        assert answer.count("\ufffd") < 2  # one may be chance, but a broken character gives more


@pytest.mark.parametrize("name", SCHEMAS)
def test_valid_values_are_allowed_however_they_are_laid_out(driver, name):
    schema, values = SCHEMAS[name]
    for value in values:
        jsonschema.validate(value, schema)
        for layout in ({}, {"indent": 2}, {"separators": (",", ":")}):
            answer = json.dumps(value, ensure_ascii=False, **layout)
            assert driver.allows({"schema": schema}, answer), answer


def test_strings_have_all_escapes_but_half_characters(driver):
    assert driver.allows({"schema": STRING}, json.dumps("é🙂\x00")[:-1] + '\\/"')
    for answer in (r'"\ud83d"', r'"\ude42"', '"\n"', r'"\x"', '"a'):
        assert not driver.allows({"schema": STRING}, answer)


def test_no_surrogate_is_spelled_in_bytes(driver):
    first, _, last = driver.encode_bytes("\ud7ff")
    _, high = driver.encode_bytes("\u00a0")
    (quote,) = driver.encode('"')
    for request in ({"schema": STRING}, {"regex": ".*"}, {"grammar": "root ::= [^a]*"}):
        assert not driver.ask(request=request, check=[quote, first, high, last, quote])


def test_white_space_is_bounded(driver):
    for answer in ("[\n\n1]", "[1,  2]", "[\n" + " " * 40 + "1]", "[1] ", "   [1]"):
        assert not driver.allows({"schema": True}, answer)


@pytest.mark.parametrize("bound", [0, -0.0, 7, -7, 10, 0.5, -0.05, 12.75, 1e-7, 1e300])
def test_a_bound_parts_the_numbers_exactly(driver, bound):
    texts = "0 0.0 7 7.0 7.01 -7 -6.9 -7.1 9 10 100 0.5 0.50 0.49 -0.05 -0.051 -0.04 12.7 12.750 13"
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        schema = {"type": "number", keyword: bound}
        if bound == 1e300 and keyword.endswith("inimum"):
            continue
        exact = jsonschema.Draft202012Validator({keyword: decimal.Decimal(str(bound))})
        for text in texts.split():
            assert driver.allows({"schema": schema}, text) == exact.is_valid(decimal.Decimal(text))


@pytest.mark.parametrize(
    ("pattern", "example"),
    [
        (r"\d{3}-\d{2,4}", "123-4567"),
        (r"(yes|no|)( +[^\W\d]+)*?\.", "yes  a_b c."),
        (r"^(?:[α-ω🙂]|\u00e9){1,3}$|x{2}y{,", "é🙂α"),
        (r"(?P<name>[\]-]?)[^\s\"]\n.", "]é\né"),
        (r" a$b| c", " c"),
        (r"", ""),
    ],
)
def test_an_answer_matches_its_regex_as_a_whole(driver, pattern, example):
    assert driver.allows({"regex": pattern}, example)
    for walk in driver.walks({"regex": pattern}, 30):
        assert re.fullmatch(pattern, walk["message"]["content"])


def test_a_grammar_may_be_written_as_for_llama_cpp(driver):
    grammar = """\ufeff# Sums.\r
root ::= term (space [-+] space term){0,3} ("=" .)?\r
term ::= [1-9] [0-9]{0,2} | "(" root ")" | endless
space ::= | " "
endless ::= "x" endless
"""
    assert driver.allows({"grammar": grammar}, "(1 + 20)-300=é")
    for walk in driver.walks({"grammar": grammar}, 30, [")", "1"]):
        compile(re.sub("(?s)=.", "", walk["message"]["content"]), "answer", "eval")


def test_a_grammar_repeats_rules_and_groups(driver):
    grammar = 'root ::= pair+ ("," pair*)* "."{2,}\npair ::= "a" | "b" "c"?'
    assert driver.allows({"grammar": grammar}, "abcb,,a...")
    for walk in driver.walks({"grammar": grammar}, 30):
        assert re.fullmatch(r"(a|bc?)+(,(a|bc?)*)*\.{2,}", walk["message"]["content"])


@pytest.mark.parametrize(
    ("schema", "place", "cause"),
    [
        (3, "#", "must be a schema"),
        ({"type": "text"}, "#/type", "JSON type"),
        (record(**{"a/b": {"not": STRING}}), "#/properties/a~1b/not", "keyword not"),
        ({"if": STRING, "then": STRING}, "#/if", "keyword if"),
        (array({"contains": STRING}), "#/items/contains", "keyword contains"),
        (array(STRING, uniqueItems=True), "#/uniqueItems", "keyword uniqueItems"),
        ({"dependentRequired": {"a": ["b"]}}, "#/dependentRequired", "keyword dependentRequired"),
        ({"multipleOf": 0.01}, "#/multipleOf", "keyword multipleOf"),
        ({"multipleOf": 0}, "#/multipleOf", "above 0"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "#/oneOf", "keyword oneOf"),
        ({"oneOf": [record(a=STRING), record([], a=STRING)]}, "#/oneOf", "keyword oneOf"),
        ({"minProperties": 2}, "#/minProperties", "keyword minProperties"),
        ({"allOf": [{}], "unevaluatedProperties": False}, "#/unevaluatedProperties", "beside"),
        ({"$ref": "other.json#/a"}, "#/$ref", "nothing is fetched"),
        ({"$ref": "#/missing"}, "#/$ref", "no JSON pointer"),
        ({"$ref": "#"}, "#", "refers to itself"),
        (array({"$id": "b", "$ref": "#"}), "#/items/$id", "keyword $id"),
        ({"pattern": "a(?=b)"}, "#/pattern", "lookahead"),
        ({"pattern": "a\n["}, "#/pattern", "character 3: a class is not closed"),
        (STRING | {"format": "regex"}, "#/format", "format regex"),
        ({"minLength": -1}, "#/minLength", "at least 0"),
        ({"maxItems": "3"}, "#/maxItems", "a whole number"),
        ({"required": [1]}, "#/required", "list of names"),
        (False, "#", "nothing satisfies"),
        ({"enum": []}, "#", "nothing satisfies"),
        (record(a=STRING, b={"pattern": "^a$", "minLength": 2}), "#/properties/b", "nothing"),
        (record(a=INTEGER | {"minimum": 1.2, "maximum": 1.8}), "#/properties/a", "nothing"),
        (record(next={"$ref": "#"}), "#/properties/next", "nothing satisfies"),
        ({"required": ["a"], "additionalProperties": False}, "#/additionalProperties", "nothing"),
    ],
)
def test_a_bad_schema_is_refused_with_its_place(driver, schema, place, cause):
    with pytest.raises(RefusedError) as refusal:
        driver.allows({"schema": schema}, "")
    assert re.fullmatch(f"schema at {re.escape(place)}: .*{re.escape(cause)}.*", str(refusal.value))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"regex": "(a"}, "regex: character 2: a group is not closed"),
        ({"regex": r"(a)\1"}, r"regex: character 5: the escape \1 cannot be enforced"),
        ({"regex": "a**"}, "regex: character 3: there is nothing to repeat"),
        ({"regex": "a^"}, "regex: nothing satisfies it"),
        ({"regex": 1}, "regex must be a string, not 1"),
        ({"regex": "a", "schema": {}}, "a request takes schema or regex, but not both"),
        ({"grammar": 'a ::= "a"'}, "grammar: it has no rule named root"),
        ({"grammar": "\nroot ::= b"}, 'grammar: line 2, column 10: the rule "b" is not defined'),
        ({"grammar": 'root ::= "a'}, 'grammar: line 1, column 12: Expect " in string literal'),
        ({"grammar": "root ::= é"}, "grammar: line 1, column 10: Unexpected character: "),
        ({"grammar": 'root ::= "a" root'}, 'grammar: the rule "root": nothing satisfies it'),
        (
            {"grammar": "root ::= Token(1)"},
            'grammar: line 1, column 10: the rule "Token" is not defined',
        ),
        ({"tool_choice": "required"}, 'tool_choice is "required", but there are no tools'),
        ({"tools": [{"type": "function"}]}, "tools[0] has no name"),
        (
            {"tools": [{"name": "f"}], "tool_choice": "f"},
            "tool_choice can force a call only in a request with messages",
        ),
    ],
)
def test_a_bad_request_gets_one_line(driver, asked, message):
    with pytest.raises(RefusedError) as refusal:
        driver.allows(asked, "")
    assert str(refusal.value) == message


def chain(count, link):
    links = {f"d{index}": link({"$ref": f"#/$defs/d{index + 1}"}) for index in range(count)}
    return {"$defs": links | {f"d{count}": INTEGER}, "$ref": "#/$defs/d0"}


def rules(count, body):
    lines = (f"r{index} ::= {body.replace('@', f'r{index + 1}')}" for index in range(count))
    return "\n".join(("root ::= r0", *lines, f'r{count} ::= "1"'))


HUGE = {
    "doubling anyOf": {"schema": chain(30, lambda next: {"anyOf": [next, next]})},
    "doubling allOf": {"schema": chain(30, lambda next: {"allOf": [next, next]})},
    "deep references": {"schema": chain(3000, lambda next: array(next, maxItems=1))},
    "many properties": {"schema": record([], **{f"p{index}": INTEGER for index in range(2000)})},
    "long enum": {"schema": {"enum": [f"value {index}" for index in range(5000)]}},
    "long const": {"schema": {"const": "a" * 200_000}},
    "huge counts": {"schema": array(STRING | {"minLength": 1e18}, minItems=10**9)},
    "huge multiple": {"schema": {"multipleOf": 1e300}},
    "exponential regex": {"regex": "[ab]*a[ab]{40}"},
    "nested repetitions": {"regex": "((a{1000}){1000}){1000}"},
    "long regex": {"regex": "a{20000}"},
    "deep regex": {"regex": "(" * 100_000},
    "deep grammar": {"grammar": "root ::= " + "(" * 100_000},
    "chain of rules": {"grammar": rules(15_000, "@")},
    "doubling rules": {"grammar": rules(60, "@ @")},
    "empty repetitions": {"grammar": 'root ::= (("a"?){60000}){60000}'},
    "ambiguous": {"grammar": "root ::= root root | . |"},
}


@pytest.mark.parametrize("name", HUGE)
def test_a_huge_constraint_is_compiled_or_refused_in_seconds(driver, name):
    start = time.monotonic()
    try:
        driver.allows(HUGE[name], "a")
    except RefusedError as refusal:
        assert re.search("too complex|too large|past the limit", str(refusal))  # noqa: PT017
    assert time.monotonic() - start < 60


@pytest.mark.skipif("TENON_TEST_LONG" not in os.environ, reason="./dev test --long runs it")
def test_a_mask_that_would_take_hours_is_given_up():
    job = {"request": {"grammar": "root ::= (((.?){128}){128}){128}"}, "check": [64]}
    command = [DRIVER, models_folder() / "ggml-vocab-llama-bpe.gguf"]
    answer = subprocess.check_output(command, input=json.dumps(job), text=True, timeout=60)
    assert "took over 10 s for one token" in json.loads(answer)["error"]
