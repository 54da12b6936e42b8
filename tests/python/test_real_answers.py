"""A published chat model's answers under schemas, judged by jsonschema."""

import json
import os
import sys

import jsonschema
import pytest
from llama_source import models_folder
from programs import BUILD, DEVICE, download

sys.path.insert(0, str(BUILD / "python"))
tenon = pytest.importorskip("tenon")

ANSWERS_FOR_A_SCHEMA = 25 if os.environ.get("TENON_TEST_LONG") else 1
TEXT, WHOLE, FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def many(items, **more):
    return {"type": "array", "items": items, **more}


def short(most):
    return TEXT | {"maxLength": most}


SCHEMAS = {
    "a person": record(name=TEXT, age=WHOLE | {"minimum": 0, "maximum": 120}),
    "a mood": {"enum": ["happy", "sad", "so-so", None]},
    "three colours": many(TEXT, minItems=3, maxItems=3),
    "a price": record(amount={"type": "number", "exclusiveMinimum": 0}, currency={"const": "€"}),
    "an appointment": record(day=TEXT | {"format": "date"}, host=TEXT | {"format": "ipv4"}),
    "a contact": record(email=TEXT | {"format": "email"}, id=TEXT | {"format": "uuid"}),
    "a postcode": TEXT | {"pattern": "^[A-Z]{2}[0-9]{2} [0-9][A-Z]{2}$"},
    "a point": {"type": "array", "prefixItems": [WHOLE, WHOLE, FLAG], "items": False},
    "a pet": {"anyOf": [record(barks=FLAG), record(lives=WHOLE | {"minimum": 1, "maximum": 9})]},
    "a shape": {
        "oneOf": [record(kind={"const": "circle"}, r=WHOLE), record(kind={"const": "box"}, w=WHOLE)]
    },
    "a tree": {
        "$defs": {"node": record(value=WHOLE, children=many({"$ref": "#/$defs/node"}, maxItems=2))},
        "$ref": "#/$defs/node",
    },
    "scores by name": {"type": "object", "additionalProperties": WHOLE, "maxProperties": 3},
    "an order": record(items=many(record(name=short(12), count=WHOLE), minItems=1, maxItems=2)),
    "a note": record(title=short(20)) | {"properties": {"title": short(20), "done": FLAG}},
    "a nickname, if any": {"type": ["string", "null"], "minLength": 2, "maxLength": 8},
    "some days": many({"enum": ["Mon", "Tue", "Wed"]}, uniqueItems=True, minItems=2),
    "a round number": WHOLE | {"multipleOf": 5, "minimum": -50, "maximum": 500},
    "an employee": {"allOf": [record(name=short(15)), record(remote=FLAG)]},
    "a matrix": many(many({"type": "number"}, minItems=2, maxItems=2), minItems=2, maxItems=2),
    "anything": {},
}


@pytest.fixture(scope="module")
def model():
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    return tenon.LanguageModel(folder, DEVICE, context_length=512, sequences=16)


def test_every_answer_that_ends_is_valid(model):
    settings = {"max_tokens": 100, "temperature": 1, "top_k": 0, "top_p": 1}
    answers = [
        (schema, model.generate(f"Make up {what}, as JSON.", schema=schema, **settings))
        for what, schema in SCHEMAS.items()
        for _ in range(ANSWERS_FOR_A_SCHEMA)
    ]
    ended = [(schema, each) for schema, each in answers if each.finish().finish_reason != "length"]
    for schema, answer in ended:
        assert answer.finish_reason == "complete"
        checker = jsonschema.Draft202012Validator.FORMAT_CHECKER
        jsonschema.validate(json.loads(answer.text), schema, format_checker=checker)
    print(f"{len(ended)} of {len(answers)} answers ended, and are valid")
    assert len(ended) > len(answers) / 2


def test_a_forced_call_comes_apart_from_the_text():
    template = (models_folder() / "templates/Qwen-Qwen2.5-7B-Instruct.jinja").read_text()
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    caller = tenon.LanguageModel(folder, DEVICE, chat_template=template)
    parameters = record(city={"enum": ["Paris", "Oslo"]}) | {"additionalProperties": False}
    tools = [{"type": "function", "function": {"name": "weather", "parameters": parameters}}]
    messages = [{"role": "user", "content": "How is the weather in Oslo?"}]
    answer = caller.generate(messages, 60, tools=tools, tool_choice="weather").finish()
    assert (answer.finish_reason, answer.text) == ("tool_calls", "")
    (call,) = answer.tool_calls
    assert call.name == "weather"
    jsonschema.validate(call.arguments, parameters)
    messages += [answer.message, {"role": "tool", "tool_call_id": call.id, "content": "Sunny"}]
    assert caller.generate(messages, 4, tools=tools).finish().cached_tokens >= answer.prompt_tokens
