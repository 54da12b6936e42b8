"""Reasoning and tool calls are read as the models' own templates write them, and can be forced."""

import json
import re

import jsonschema
import pytest
from llama_source import models_folder
from replies import CALL, END, MARKERS, REASONING, TEXT, RefusedError, driver_of
from transformers.utils.chat_template_utils import render_jinja_template

QWEN = "Qwen-Qwen3-0.6B"
QWEN_XML = "Qwen3.5-4B"
LLAMA = "meta-llama-Llama-3.1-8B-Instruct"
MISTRAL_LIST = "mistralai-Mistral-Nemo-Instruct-2407"
MISTRAL_IDS = "Mistral-Small-3.2-24B-Instruct-2506"
MINISTRAL = "mistralai-Ministral-3-14B-Reasoning-2512"
GEMMA = "google-gemma-4-31B-it"
HARMONY = "openai-gpt-oss-120b"
FORMATS = [QWEN, QWEN_XML, LLAMA, MISTRAL_LIST, MISTRAL_IDS, MINISTRAL, GEMMA, HARMONY]
GLM = "GLM-4.7-Flash"
NEMOTRON = "NVIDIA-Nemotron-Nano-v2"
LFM = "LFM2.5-8B-A1B"
REASONERS = [QWEN, QWEN_XML, MINISTRAL, GEMMA, HARMONY]
RELATIVES = [
    *("Qwen-Qwen2.5-7B-Instruct", "Qwen3-Coder", "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16"),
    *("StepFun3.5-Flash", "ibm-granite-granite-4.0", "unsloth-mistral-Devstral-Small-2507"),
    *("MiMo-VL", "meta-llama-Llama-3.2-3B-Instruct"),
]
LOOKALIKES = ["ByteDance-Seed-OSS", "meetkai-functionary-medium-v3.1", "muse-glimmer"]

PROPERTIES = {
    "city": {"type": "string"},
    "code": {"type": "string", "maxLength": 5},
    "days": {"type": "integer", "minimum": 1},
    "either": {"type": ["integer", "string"], "minimum": 1000},
    "exact": {"type": "boolean"},
    "filter": {"type": "object"},
    "hours": {"type": "array", "items": {"type": "number"}},
    "unit": {"type": ["string", "null"], "enum": ["C", "F", None]},
}
WEATHER = {
    "type": "object",
    "properties": {name: {"description": "d"} | schema for name, schema in PROPERTIES.items()},
    "required": ["city", "days"],
}
PARAMETERS = {"get_weather": WEATHER, "get.time": {"type": "object", "properties": {}}}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": "d", "parameters": schema}}
    for name, schema in PARAMETERS.items()
]
ARGUMENTS = {
    "city": ' Zürich, "old town" {a: [1]}\n\\ <b> 🙂\n',
    "code": "8001",
    "days": 3,
    "exact": True,
    "filter": {"a": [1, None, {"b": "</parameter>"}], "d": False},
    "hours": [0.5, -2],
    "unit": None,
}
QUESTION = {"role": "user", "content": "Weather?"}
CHAT = {"messages": [QUESTION], "arguments": {"enable_thinking": True}}
WITH_TOOLS = CHAT | {"tools": TOOLS}
HINTS = [
    *MARKERS,
    *[END, "}", "]", '"', "</think>", "\n</parameter>\n"] * 8,
    "</function>",
    "<|channel|>analysis",
    "12",
    "null",
    "true",
]


@pytest.fixture(scope="module", params=["special", "added", "plain"])
def driver(request, tmp_path_factory):
    with driver_of(tmp_path_factory.mktemp("tokenizer"), MARKERS, request.param) as opened:
        opened.kind = request.param
        yield opened


def template(name):
    return (models_folder() / f"templates/{name}.jinja").read_text()


def rendered(name, messages, prompt=False):
    options = {"enable_thinking": True, "bos_token": "<s>", "eos_token": "</s>"}
    options |= {"chat_template": template(name), "add_generation_prompt": prompt}
    return render_jinja_template([messages], tools=TOOLS, **options)[0][0]


def turn(name, message):
    """What the model would generate for this message, without its end token."""
    prompt, whole = rendered(name, [QUESTION], prompt=True), rendered(name, [QUESTION, message])
    assert whole.startswith(prompt)
    ends = r"<\|(im_end|eot_id|call|return|end_of_text)\|>|</s>|<\|tool_response>|<turn\|>"
    return re.sub(rf"\s*({ends})\s*$", "", whole[len(prompt) :])


def assistant(name, content="", reasoning="", calls=()):
    message = {"role": "assistant", "content": content}
    if reasoning and name == MINISTRAL:
        message["content"] = [
            {"type": "thinking", "thinking": reasoning},
            {"type": "text", "text": content},
        ]
    elif reasoning:
        message["thinking" if name == HARMONY else "reasoning_content"] = reasoning
    for index, (tool, arguments) in enumerate(calls):
        function = {"name": tool, "arguments": arguments}
        call = {"id": f"call0000{index}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call)
    return message


def calls_of(message):
    return [tuple(call["function"].values()) for call in message.get("tool_calls", [])]


def joined(reply, kind):
    return "".join(part["text"] for part in reply["parts"] if part["kind"] == kind)


def content_of(message):
    content = message["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def readings(driver, name, request, text):
    """Whole, and cut at each byte where the markers are no special tokens."""
    cuts = [text] if driver.kind == "special" else [text, driver.encode_bytes(text)]
    return [driver.read(request, cut, template=template(name)) for cut in cuts]


@pytest.mark.parametrize("name", FORMATS + RELATIVES)
def test_the_calls_that_a_template_writes_are_read_back_and_may_be_forced(driver, name):
    calls = [("get_weather", ARGUMENTS), ("get.time", {})]
    calls = calls[:1] if "meta-llama" in name or name == HARMONY else calls
    reasoning = "Rain < sun, é." if name in REASONERS or "Nemotron" in name else ""
    text = turn(name, assistant(name, "", reasoning, calls))
    for reply in readings(driver, name, WITH_TOOLS, text):
        message = reply["message"]
        assert calls_of(message) == calls
        assert (joined(reply, TEXT), joined(reply, REASONING)) == ("", reasoning)
        ids = [call["id"] for call in message["tool_calls"]]
        assert all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids)
        assert len(set(ids)) == len(calls)
        assert turn(name, message) == text
    assert driver.allows(WITH_TOOLS | {"tool_choice": "required"}, text)
    for narrower in ({"parallel_tool_calls": False}, {"tool_choice": "get_weather"}):
        assert driver.allows(WITH_TOOLS | narrower, text) == (len(calls) == 1)


@pytest.mark.parametrize("name", [QWEN, QWEN_XML, MINISTRAL, HARMONY])
def test_reasoning_comes_apart_from_the_answer_and_returns_to_the_template(driver, name):
    message = assistant(name, "It is <b>sunny</b> [1].\n\n日本", "Let me\n\nthink </th.")
    for reply in readings(driver, name, WITH_TOOLS, turn(name, message)):
        assert reply["message"] == message


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_that_is_cut_off_comes_as_text(driver, name):
    text = turn(name, assistant(name, calls=[("get_weather", {"city": "Oslo", "days": 1})]))
    thought = re.match(r"(?s)(.*</think>\s*)?", text)[0]
    tokens = driver.encode(text[len(thought) :])
    for count in range(10, len(tokens)):
        reply = driver.read(
            WITH_TOOLS, driver.encode(thought) + tokens[:count], template=template(name)
        )
        written = driver.tokenizer.decode(tokens[:count], skip_special_tokens=False)
        assert reply["message"] == {"role": "assistant", "content": written.lstrip()}


def written_calls(name, calls):
    """From the first marker of the calls to the last, since these templates rewrite the rest."""
    whole = rendered(name, [QUESTION, assistant(name, calls=calls)]).split("Weather?")[1]
    return re.search(r"(?si)<\|?tool_?call.*(</tool_?call>|<\|tool_call_end\|>)", whole)[0]


WITHOUT_THINKING = WITH_TOOLS | {
    "messages": [{"role": "user", "content": "Weather? /no_think"}],
    "arguments": {"enable_thinking": False},
}


@pytest.mark.parametrize("name", [GLM, "GLM-4.6", NEMOTRON, LFM, "LFM2.5-VL"])
def test_the_calls_of_glm_nemotron_and_lfm_are_read_back(driver, name):
    calls = [("get_weather", ARGUMENTS), ("get.time", {})]
    text = written_calls(name, calls)
    for reply in readings(driver, name, WITHOUT_THINKING, "Wait." + text):
        assert (joined(reply, TEXT), calls_of(reply["message"])) == ("Wait.", calls)
    # A forced call of LFM2 has its values in JSON.
    text = written_calls(name, [("get_weather", {"city": "Oslo", "days": 1}), calls[1]])
    text = text.replace("'", '"')
    assert driver.allows(WITHOUT_THINKING | {"tool_choice": "required"}, text)
    assert not driver.allows(WITHOUT_THINKING | {"parallel_tool_calls": False}, text)


@pytest.mark.parametrize("name", [GLM, NEMOTRON, LFM])
def test_a_call_of_glm_nemotron_or_lfm_that_is_cut_off_comes_as_text(driver, name):
    tokens = driver.encode(written_calls(name, [("get_weather", {"city": "Oslo", "days": 1})]))
    for count in range(1, len(tokens)):
        reply = driver.read(WITHOUT_THINKING, tokens[:count], template=template(name))
        written = driver.tokenizer.decode(tokens[:count], skip_special_tokens=False)
        assert reply["message"] == {"role": "assistant", "content": written}


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        (r"""a='it's', b="x\n\"y\", \u00e9\\", c='\d\''""", ["it's", 'x\n"y", é\\', "\\d'"]),
        ("a=['x', {'k': None}], b = true, c=-1.5,", [["x", {"k": None}], True, -1.5]),
        (r"a='C:\users', b='', c={}", [r"C:\users", "", {}]),
        ("a=" + "[" * 100 + "]" * 100, None),
        ("a={1: 2}", None),
        ("a=x", None),
        ("1", None),
    ],
)
def test_the_values_of_python_are_read(driver, written, arguments):
    text = f"<|tool_call_start|>[f({written})]<|tool_call_end|>"
    calls = [("f", dict(zip("abc", arguments, strict=True)))] if arguments else []
    for name in (LFM, "LFM2.5-Instruct", "LFM2-8B-A1B"):
        for reply in readings(driver, name, WITH_TOOLS, text):
            assert (joined(reply, TEXT), calls_of(reply["message"])) == (
                "" if calls else text,
                calls,
            )


CALL_OF_TIME = '<tool_call>\n{"name": "get.time", "arguments": {}}\n</tool_call>'
FINAL = "<|end|><|start|>assistant<|channel|>final<|message|>"


@pytest.mark.parametrize(
    ("name", "text", "content", "calls"),
    [
        (QWEN, f"  Wait.\n\n{CALL_OF_TIME}\n", "Wait.", [("get.time", {})]),
        (QWEN, f"a <tool_call>{{]</tool_call> {CALL_OF_TIME}", "a <tool_call>{]</tool_call>", ...),
        (QWEN, '<tool_call>{"name": "get.time", "arguments": "{}"}</tool_call>', "", ...),
        (QWEN, "<tool_call>" + "[" * 100 + "]" * 100 + "</tool_call>", ..., []),
        (QWEN, "Say <think> or <tool_call \n", ..., []),
        (
            LLAMA,
            '<|python_tag|>{"type": "function", "name": "get.time", "parameters": {}}',
            "",
            ...,
        ),
        (
            LLAMA,
            '<|python_tag|>find.call(a="x "y" z", b="")',
            "",
            [("find", {"a": 'x "y" z', "b": ""})],
        ),
        (LLAMA, "<|python_tag|>print(1)", ..., []),
        (LLAMA, '{"name": "Ann", "parameters": {}}', ..., []),
        (MISTRAL_LIST, 'Wait.[TOOL_CALLS] [{"name": "get.time", "arguments": {}}]', "Wait.", ...),
        (MINISTRAL, "[TOOL_CALLS]get.time[ARGS][1]", ..., []),
        (GEMMA, "<|tool_call>call:f{a:" + "[" * 100 + "]" * 100 + "}<tool_call|>", ..., []),
        (
            HARMONY,
            "<|channel|>commentary to=functions.get.time <|constrain|>json<|message|>{}",
            "",
            ...,
        ),
        (HARMONY, f"<|channel|>commentary<|message|>One.{FINAL}Two.", "One.Two.", []),
        (HARMONY, "<|channel|>analysis to=python<|message|>1 + 1", ..., []),
        (HARMONY, "<|channel|>analysis<|message|>So.<|end|><|start|>assis", "", []),
    ],
)
def test_what_models_write_beyond_their_templates(driver, name, text, content, calls):
    for reply in readings(driver, name, WITH_TOOLS, text):
        assert joined(reply, TEXT) == (text if content is ... else content)
        assert calls_of(reply["message"]) == ([("get.time", {})] if calls is ... else calls)


def test_text_is_held_back_only_while_it_may_start_a_marker(driver):
    reply = driver.read(WITH_TOOLS, driver.encode_bytes("é <t!"), template=template(QWEN))
    steps = [(part["step"], part["text"]) for part in reply["parts"]]
    special = [(1, "é"), (3, " <"), (4, "t"), (5, "!")]
    assert steps == (special if driver.kind == "special" else [(1, "é"), (5, " <t!")])


def test_calls_are_read_only_where_they_are_asked_for(driver):
    for request in (CHAT, WITH_TOOLS | {"tool_choice": "none"}, {"tools": TOOLS}):
        reply = driver.read(request, CALL_OF_TIME, template=template(QWEN))
        shown = driver.tokenizer.decode(driver.encode(CALL_OF_TIME))
        assert joined(reply, TEXT).strip() == shown.strip()
        assert joined(reply, CALL) == ""


@pytest.mark.parametrize("name", LOOKALIKES)
def test_a_similar_format_is_neither_read_nor_forced(driver, name):
    assert not calls_of(driver.read(WITH_TOOLS, CALL_OF_TIME, template=template(name))["message"])
    with pytest.raises(RefusedError, match="cannot force a call"):
        driver.allows(WITH_TOOLS | {"tool_choice": "required"}, "")


@pytest.mark.parametrize("name", [*FORMATS, GLM, NEMOTRON, LFM])
@pytest.mark.parametrize("choice", ["required", {"function": {"name": "get_weather"}}])
def test_forced_calls_are_read_back_with_valid_arguments(driver, name, choice):
    request = WITH_TOOLS | {"tool_choice": choice}
    closers = {QWEN_XML: ["\n</parameter>\n"], GLM: ["</arg_value>", "</tool_call>"], LFM: [")"]}
    hints = HINTS + closers.get(name, []) * 24
    for walk in driver.walks(request, 8, hints, template=template(name)):
        calls = calls_of(walk["message"])
        assert content_of(walk["message"]) == ""
        assert calls if choice == "required" else [tool for tool, _ in calls] == ["get_weather"]
        for tool, arguments in calls:
            jsonschema.validate(arguments, PARAMETERS[tool])


def with_strict(request):
    """Only get_weather is strict."""
    strict = TOOLS[0] | {"function": TOOLS[0]["function"] | {"strict": True}}
    return request | {"tools": [strict, TOOLS[1]]}


@pytest.mark.parametrize("name", [*FORMATS, GLM, NEMOTRON, LFM])
def test_a_strict_tool_binds_its_own_calls_and_leaves_the_rest_free(driver, name):
    rewrites = name in (GLM, NEMOTRON, LFM)
    loose = WITHOUT_THINKING if rewrites else WITH_TOOLS
    strict, reasoning = with_strict(loose), "Hmm." if name in REASONERS else ""

    def allows(request, *calls):
        if rewrites:
            text = written_calls(name, calls).replace("'", '"')
        else:
            text = turn(name, assistant(name, "", reasoning, calls))
        return driver.allows(request, text, template=template(name))

    good, bad = (("get_weather", {"city": "Oslo", "days": days}) for days in (1, 0))
    assert allows(strict, good)
    assert not allows(strict, bad)
    assert not allows(strict, ("get_news", {}))
    assert allows(strict, ("get.time", {"unlisted": 1}))
    assert allows(loose, bad)
    assert allows(strict | {"tool_choice": "none"}, bad)
    if name not in (LLAMA, HARMONY):
        assert allows(strict, good, good)
        assert not allows(strict, good, bad)
        assert not allows(strict | {"parallel_tool_calls": False}, good, good)
    answer = 'It is {"name": <b>sunny</b> [1].\n\n日本'
    text = answer if rewrites else turn(name, assistant(name, answer, reasoning))
    assert driver.allows(strict, text)


GOOD, BAD = (json.dumps({"city": "Oslo", "days": days}) for days in (1, 0))
CALL_OF_WEATHER = '<tool_call>\n{"name": "get_weather", "arguments": @}\n</tool_call>'
BARE_CALL = '{"name": "get_weather", "parameters": @}'
TO_WEATHER = (
    "<|end|><|start|>assistant<|channel|>commentary to=functions.get_weather json<|message|>@"
)


@pytest.mark.parametrize(
    ("name", "continues", "text"),
    [
        (QWEN, False, f"Wait <tool_call. {CALL_OF_TIME} And:\n{CALL_OF_WEATHER}\nDone."),
        (QWEN, True, f" then {CALL_OF_WEATHER}"),
        (LLAMA, False, f" \n\n\n{BARE_CALL}"),
        (LLAMA, False, f"Wait.<|python_tag|>{BARE_CALL}"),
        (LLAMA, False, f"<think>Hmm.</think>\n{BARE_CALL}"),
        (LLAMA, False, '{"type": "function", ' + BARE_CALL[1:]),
        (HARMONY, False, f"<|channel|>commentary<|message|>Wait.{TO_WEATHER}"),
        (HARMONY, True, f" then{TO_WEATHER}"),
    ],
)
def test_a_strict_tools_schema_holds_wherever_a_call_is_read(driver, name, continues, text):
    request = with_strict(WITH_TOOLS)
    if continues:
        request["messages"] = [QUESTION, assistant(name, "First this,")]
        request["arguments"] = {"continue_final_message": True}
    may_reason = template(name) + "{# </think> #}"
    reply = driver.read(request, text.replace("@", GOOD), template=may_reason)
    assert calls_of(reply["message"])[-1] == ("get_weather", json.loads(GOOD))
    assert driver.allows(request, text.replace("@", GOOD))
    assert not driver.allows(request, text.replace("@", BAD))


def test_strict_is_true_or_false(driver):
    request = CHAT | {"tools": [{"name": "f", "strict": "yes"}]}
    with pytest.raises(RefusedError, match="strict must be true or false"):
        driver.allows(request, "", template=template(QWEN))


@pytest.mark.parametrize("name", [*REASONERS, LLAMA])
def test_a_constrained_answer_may_follow_reasoning_and_spell_markers(driver, name):
    spelled = "".join(MARKERS)
    schema = {"properties": {"a": {"const": spelled}, "b": {"type": "string"}}, "required": ["a"]}
    pattern = r"[ \n]?(<think>|<tool_call>|\[THINK\])?x\n?"
    for kind, constraint in (("schema", schema), ("regex", pattern)):
        hints = [*HINTS, *["<|channel|>final"] * 16]
        walks = driver.walks(WITH_TOOLS | {kind: constraint}, 24, hints, template=template(name))
        answers = [content_of(w["message"]) for w in walks if "tool_calls" not in w["message"]]
        assert answers
        for answer in answers:
            if kind == "schema":
                jsonschema.validate(json.loads(answer), schema)
            else:
                assert re.fullmatch(pattern, answer)


@pytest.mark.parametrize("name", [QWEN, QWEN_XML, MINISTRAL, HARMONY])
def test_a_constraint_allows_the_templates_own_reasoning(driver, name):
    text = turn(name, assistant(name, "12", "No JSON <here>."))
    for request in ({"schema": {"type": "integer"}}, {"regex": r"\d+"}):
        assert driver.allows(CHAT | request, text, template=template(name))
        assert not driver.allows(CHAT | request, text + "!")


def test_a_continued_message_keeps_its_spaces_and_its_reasoning(driver):
    def read(content, text, **more):
        messages = [QUESTION, {"role": "assistant", "content": content}]
        request = {"messages": messages, "arguments": {"continue_final_message": True}, **more}
        reply = driver.read(request, text, template=template("Qwen-Qwen2.5-7B-Instruct") + think)
        return joined(reply, REASONING), joined(reply, TEXT), request

    think = "{# </think> #}"
    assert read("It is", " warm.")[:2] == ("", " warm.")
    assert read("<think>Let", " me see.</think> Warm.")[:2] == (" me see.", "Warm.")
    with pytest.raises(RefusedError, match="continue_final_message excludes"):
        driver.allows(read("[", "", schema=True)[2], "")


def test_the_calls_of_hermes_itself_are_read(driver):
    hermes = template("NousResearch-Hermes-3-Llama-3.1-8B-tool_use")
    reply = driver.read(CHAT | {"tools": TOOLS[1:]}, CALL_OF_TIME, template=hermes)
    assert calls_of(reply["message"]) == [("get.time", {})]
