"""`tenon serve` through OpenAI's own client, which checks each response against its types."""

import json

import jsonschema
import numpy as np
import openai
import pydantic
import pytest
from programs import as_json, download, logits
from servers import ARGUMENTS, GREETING, error_of, events_of, letters_after, serving

# The client calls /v1/completions deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated:DeprecationWarning")

HI = [{"role": "user", "content": "Hi"}]
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo", "Rome"]}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "Looks it up.", "parameters": CITY}
TOOLS = [{"type": "function", "function": WEATHER | {"name": name}} for name in ("weather", "time")]


@pytest.fixture(scope="module")
def server(scripted):
    with serving(scripted) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    return server.client()


def chat(client, stream, **members):
    """The whole completion, put together by the client if it is streamed."""
    members = {"model": "any", "messages": HI} | members
    if not stream:
        return client.chat.completions.create(**members)
    state = openai.lib.streaming.chat.ChatCompletionStreamState()
    options = {"stream": True, "stream_options": {"include_usage": True}}
    for chunk in client.chat.completions.create(**members, **options):
        state.handle_chunk(chunk)
    return state.current_completion_snapshot


def respond(client, stream, **members):
    members = {"model": "any", "input": "Hi"} | members
    if not stream:
        return client.responses.create(**members)
    with client.responses.stream(**members) as streamed:
        events = list(streamed)
    assert [each.sequence_number for each in events] == list(range(len(events)))
    response = events[-1].response
    assert (events[0].type, events[-1].type) == ("response.created", f"response.{response.status}")
    deltas = [each.delta for each in events if each.type == "response.output_text.delta"]
    assert "".join(deltas) == response.output_text
    return response


def seen_by_template(server, path, body):
    """The template shows its messages in an error, if one of them is "show"."""
    return json.loads(error_of(server.request(path, body), 400).split("refused: ")[1])


both_ways = pytest.mark.parametrize("stream", [False, True])


def test_the_model_is_listed(client):
    assert [each.id for each in client.models.list()] == ["scripted"]
    assert client.models.retrieve("scripted").max_model_len == 8192
    with pytest.raises(openai.NotFoundError, match="there is no model other"):
        client.models.retrieve("other")


@both_ways
def test_each_choice_of_a_chat_has_its_text_and_the_usage_counts_all(client, stream):
    one, three = chat(client, stream), chat(client, stream, n=3)
    assert [(x.index, x.message.content, x.finish_reason) for x in three.choices] == [
        (index, GREETING, "stop") for index in range(3)
    ]
    assert (one.usage.completion_tokens, three.usage.completion_tokens) == (4, 12)
    assert three.usage.total_tokens == one.usage.prompt_tokens + 12
    assert one.id != three.id


@both_ways
def test_an_answer_says_why_it_ended(client, stream):
    def ending(**members):
        choice = chat(client, stream, **members).choices[0]
        return choice.message.content, choice.finish_reason

    assert ending(max_completion_tokens=1) == ending(max_tokens=1) == ("Hello", "length")
    assert ending(stop=["never", "lo <"]) == ("Hel", "stop")
    assert ending(max_tokens=6, extra_body={"ignore_eos": True}) == (GREETING + "ab", "length")


@both_ways
def test_reasoning_is_apart_from_the_answer(client, stream):
    whole = chat(client, stream, reasoning_effort="high")
    message = whole.choices[0].message
    assert (message.reasoning_content, message.content) == ("Hmm", GREETING)
    assert whole.usage.completion_tokens_details.reasoning_tokens == 1
    assert chat(client, stream, reasoning_effort="none").usage.completion_tokens == 4
    response = respond(client, stream, reasoning={"effort": "low"})
    assert [each.type for each in response.output] == ["reasoning", "message"]
    assert (response.output[0].content[0].text, response.output_text) == ("Hmm", GREETING)


@both_ways
def test_a_chat_calls_a_tool_and_takes_its_result(client, stream):
    choice = chat(client, stream, tools=TOOLS).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, call.function.name) == ("tool_calls", "weather")
    assert json.loads(call.function.arguments) == ARGUMENTS
    result = {"role": "tool", "tool_call_id": call.id, "content": "Rain"}
    after = chat(client, stream, tools=TOOLS, messages=[*HI, choice.message, result])
    assert after.choices[0].message.content == GREETING


def test_a_choice_of_tools_is_enforced(client):
    time = {"type": "function", "function": {"name": "time"}}
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [time]}}
    for choice in (time, allowed):
        members = {"tools": TOOLS, "tool_choice": choice, "parallel_tool_calls": False}
        (call,) = chat(client, False, max_tokens=500, **members).choices[0].message.tool_calls
        assert call.function.name == "time"
        jsonschema.validate(json.loads(call.function.arguments), CITY)
    assert not chat(client, False, tools=TOOLS, tool_choice="none").choices[0].message.tool_calls


@both_ways
def test_a_response_calls_a_tool_and_takes_its_result(client, stream):
    tools = [{"type": "function", "strict": False, **WEATHER}]
    (call,) = respond(client, stream, tools=tools).output
    assert (call.name, json.loads(call.arguments)) == ("weather", ARGUMENTS)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}
    after = respond(client, stream, tools=tools, input=[*HI, call, result])
    assert (after.status, after.output_text, after.usage.output_tokens) == (
        "completed",
        GREETING,
        4,
    )


@both_ways
def test_a_response_that_is_cut_short_says_so(client, stream):
    response = respond(client, stream, max_output_tokens=1, top_logprobs=2)
    assert (response.status, response.incomplete_details.reason) == (
        "incomplete",
        "max_output_tokens",
    )
    (scored,) = response.output[0].content[0].logprobs
    assert (scored.token, len(scored.top_logprobs)) == ("Hello", 2)


def test_both_apis_give_a_template_the_shapes_that_it_expects(server):
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    function = {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
    call, show = {"id": "c1", "type": "function"}, {"role": "user", "content": "show"}
    start = [{"role": "developer", "content": "Be brief"}, {"role": "user", "content": parts}]
    messages = [
        {"role": "assistant", "reasoning": "Hmm", "tool_calls": [call | {"function": function}]},
        {"role": "tool", "tool_call_id": "c1", "content": "Rain"},
    ]
    items = [
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hmm"}]},
        {"type": "function_call", "call_id": "c1", **function},
        {"type": "function_call_output", "call_id": "c1", "output": "Rain"},
    ]
    calls = [call | {"function": function | {"arguments": ARGUMENTS}}]
    thought = dict.fromkeys(["reasoning_content", "reasoning", "thinking"], "Hmm")
    expected = [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "one\ntwo"},
        {"role": "assistant", "content": "", "tool_calls": calls, **thought},
        messages[1] | {"name": "weather"},
        show,
    ]
    chatted = {"messages": [*start, *messages, show]}
    assert seen_by_template(server, "/v1/chat/completions", chatted) == expected
    assert seen_by_template(server, "/v1/responses", {"input": [*start, *items, show]}) == expected


def ignored_in(response):
    assert response.status == 200, response.body
    return set(filter(None, response.getheader("Tenon-Ignored", "").split(", ")))


def test_members_without_effect_are_named_at_any_depth(server):
    named = [{"role": "user", "content": "show", "name": "Ann"}]
    assert seen_by_template(server, "/v1/chat/completions", {"messages": named}) == named
    part = {"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}
    body = {"messages": [{"role": "user", "content": [part], "name": "Ann"}] * 20, "tools": TOOLS}
    body |= {"stream_options": {"zz": 1}, "logit_bias": {"1": 1}, "chat_template_kwargs": {"a": 1}}
    assert ignored_in(server.request("/v1/chat/completions", body)) == {
        "messages[0].content[0].cache_control",
        "stream_options.zz",
    }
    body = {"input": "Hi", "text": {"verbosity": "low"}, "include": ["reasoning.encrypted_content"]}
    body["reasoning"] = {"effort": "low", "summary": "auto"}
    response = server.request("/v1/responses", body)
    assert ignored_in(response) == {"text.verbosity", "reasoning.summary", "include"}
    answer = json.loads(response.body)
    assert answer["reasoning"] == {"effort": "low"}
    assert answer["text"] == {"format": {"type": "text"}}
    again = {"input": [*HI, *answer["output"], *HI]}
    assert ignored_in(server.request("/v1/responses", again)) == set()


def test_a_schema_that_is_not_strict_loses_only_what_cannot_be_enforced(server):
    def answered(schema, **members):
        form = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema} | members}
        body = {"messages": HI, "response_format": form, "max_tokens": 200, "n": 2}
        body["logit_bias"] = {"90": 5}  # for "{", or the model would reason without end
        return server.request("/v1/chat/completions", body)

    loose = CITY | {"not": {"required": ["town"]}}
    assert "cannot be enforced" in error_of(answered(loose, strict=True), 400)
    for response in (answered(loose), answered(loose, strict=False)):
        assert ignored_in(response) == {"response_format.json_schema.schema.not"}
        for choice in json.loads(response.body)["choices"]:
            jsonschema.validate(json.loads(choice["message"]["content"]), CITY)
    many = {
        "properties": {str(i): {"not": {}} for i in range(20)},
        "required": [*map(str, range(20))],
    }
    assert "response_format.json_schema.schema" in ignored_in(answered(many))

    tool = {"type": "function", "name": "weather", "parameters": loose}
    body = {"input": "Hi", "tool_choice": "required", "max_output_tokens": 200}
    response = server.request("/v1/responses", body | {"tools": [tool]})
    assert ignored_in(response) == {"tools[0].parameters.not"}
    jsonschema.validate(json.loads(json.loads(response.body)["output"][0]["arguments"]), CITY)
    strict = server.request("/v1/responses", body | {"tools": [tool | {"strict": True}]})
    assert "cannot be enforced" in error_of(strict, 400)


@both_ways
def test_a_call_that_the_model_chooses_follows_a_strict_tools_schema(client, stream):
    only_rome = CITY | {"properties": {"city": {"const": "Rome"}}}
    tool = WEATHER | {"parameters": only_rome, "strict": True}
    members = {"tools": [{"type": "function", "function": tool}], "parallel_tool_calls": False}
    (call,) = chat(client, stream, max_tokens=300, **members).choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"city": "Rome"}

    tools = [{"type": "function", **tool}]
    call, *_ = respond(client, stream, tools=tools, max_output_tokens=300).output
    assert json.loads(call.arguments) == {"city": "Rome"}
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Rain"}
    assert respond(client, stream, tools=tools, input=[*HI, call, result]).output_text == GREETING


def test_a_strict_tool_is_enforced_or_refused_though_no_call_is_forced(server):
    tool = WEATHER | {"strict": True}
    body = {"input": "Hi", "tools": [tool], "max_output_tokens": 9}
    assert ignored_in(server.request("/v1/responses", body)) == set()
    body["tools"] = [tool | {"parameters": CITY | {"not": {}}}]
    assert "cannot be enforced" in error_of(server.request("/v1/responses", body), 400)
    assert server.ask("/v1/responses", body | {"tool_choice": "none"})


def test_a_prompt_and_its_answer_never_exceed_the_context(scripted):
    with serving(scripted, "--context-length", 64) as server:
        for length, most in ((1, -1), (60, 4), (60, 5), (63, 9), (64, 0)):
            answer = server.ask("/v1/completions", {"prompt": "a" * length, "max_tokens": most})
            (choice,) = answer["choices"]
            assert (answer["usage"]["total_tokens"], choice["finish_reason"]) == (64, "length")
            assert choice["text"] == letters_after("a", 64 - length)
        for path, body in (("chat/completions", {"messages": HI}), ("responses", {"input": HI})):
            answer = server.ask(f"/v1/{path}", body | {"ignore_eos": True})
            assert answer["usage"]["total_tokens"] == 64
        assert server.metrics()["answers_total context"] == 5
        full = server.request("/v1/completions", {"prompt": "a" * 64})
        assert "holds 64 with the answer" in error_of(full, 400)
        assert json.loads(full.body)["error"]["code"] == "context_length_exceeded"


@both_ways
def test_a_completion_takes_texts_and_token_ids(client, scripted, stream):
    def texts(prompt, **members):
        result = client.completions.create(model="any", prompt=prompt, stream=stream, **members)
        joined = {}
        for choice in [x for each in (result if stream else [result]) for x in each.choices]:
            joined[choice.index] = joined.get(choice.index, "") + choice.text
        return [joined[index] for index in range(len(joined))]

    # The client's type for a chunk is that of a whole completion, which must have ended.
    client = client.copy(_extra_kwargs={"_strict_response_validation": not stream})
    ids = as_json("tokenize", scripted, "x k")["tokens"]
    assert texts("c") == [letters_after("c", 16)]
    assert texts(ids, max_tokens=2) == ["lm"]
    assert texts(["a", "x"], max_tokens=2, n=2) == ["bc", "bc", "yz", "yz"]
    assert texts([ids, ids[:1]], max_tokens=2, echo=True) == ["x klm", "xyz"]


def test_a_stream_has_an_event_for_each_token_and_then_its_end(server):
    body = {"prompt": "a", "max_tokens": 3, "stream": True}
    response = server.request("/v1/completions", body)
    assert response.getheader("Content-Type") == "text/event-stream"
    *chunks, done = events_of(response.body)
    choices = [each["choices"][0] for each in chunks]
    assert [each["text"] for each in choices] == [*"bcd", ""]
    assert [each["finish_reason"] for each in choices] == [None] * (len(chunks) - 1) + ["length"]
    assert (done, "usage" in chunks[-1]) == ("[DONE]", False)
    streamed = server.request("/v1/chat/completions", {"messages": HI, "stream": True}).body
    assert events_of(streamed).count("[DONE]") == 1  # though the model's text spells one


def test_tokens_that_come_while_later_prompts_are_read_have_a_chunk_each(server):
    body = {"prompt": ["a", *["a" * 4000] * 127], "max_tokens": 5, "stream": True}
    *chunks, _ = events_of(server.request("/v1/completions", body).body)
    choices = [each["choices"][0] for each in chunks]
    assert [each["text"] for each in choices if each["index"] == 0] == [*"bcdef", ""]


def test_log_probabilities_spell_the_bytes_of_a_part_of_a_character(client):
    members = {"logprobs": True, "logit_bias": {"127": 9}, "extra_body": {"regex": "ü"}}
    scored = chat(client, False, **members).choices[0].logprobs.content
    assert [each.bytes for each in scored] == [[0xC3], [0xBC]]
    answer = client.completions.create(model="any", prompt="a", **members | {"logprobs": 0})
    assert answer.choices[0].logprobs.tokens[:2] == ["bytes:\\xc3", "bytes:\\xbc"]


def test_a_seed_repeats_each_choice_and_the_choices_differ(client):
    members = {"prompt": "a", "seed": 7, "temperature": 2, "n": 2, "logit_bias": {}}
    members["extra_body"] = {"regex": "[0-9]{12}"}
    first, again = (client.completions.create(model="any", **members).choices for _ in range(2))
    assert [each.text for each in first] == [each.text for each in again]
    assert first[0].text != first[1].text
    assert first[0].text.isdigit()


def test_the_options_of_run_are_defaults_that_a_request_overrides(scripted):
    words = ("--system", "Be brief", "-n", 2, "--argument", "enable_thinking=true", "--name", "a/b")
    with serving(scripted, *words) as server:
        client, show = server.client(), [{"role": "user", "content": "show"}]
        assert client.models.retrieve("a/b").id == "a/b"
        assert chat(client, False).choices[0].message.reasoning_content == "Hmm"
        own = chat(client, False, max_tokens=9, reasoning_effort="none")
        assert own.choices[0].message.content == GREETING
        assert server.ask("/v1/completions", {"prompt": "a"})["choices"][0]["text"] == "bc"
        seen = seen_by_template(server, "/v1/chat/completions", {"messages": show})
        assert seen == [{"role": "system", "content": "Be brief"}, *show]


SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTION = [{"role": "user", "content": "What is the capital of France?"}]


@pytest.fixture(scope="module")
def folder():
    return download(SMOLLM)


@pytest.fixture(scope="module")
def published(folder):
    with serving(folder, "--temperature", 0, "-n", 40) as running:
        yield running.client()


@both_ways
def test_a_published_model_answers_alike_in_a_chat_and_a_response(published, stream):
    answer = chat(published, stream, messages=QUESTION, max_tokens=8, logprobs=True)
    choice = answer.choices[0]
    assert "Paris" in choice.message.content
    spelled = b"".join(bytes(each.bytes) for each in choice.logprobs.content)
    assert spelled.decode() == choice.message.content
    response = respond(published, stream, input=QUESTION, max_output_tokens=8)
    assert response.output_text == choice.message.content
    assert response.usage.input_tokens_details.cached_tokens > 0


def test_log_probabilities_are_those_of_the_logits(published, folder, tmp_path):
    ids = as_json("tokenize", folder, "One, two, three,")["tokens"]
    last = logits(folder, ids, tmp_path)[-1].astype(np.float64)
    expected = np.sort(last - np.logaddexp.reduce(last))[:-4:-1]
    answer = published.completions.create(model="any", prompt=ids, max_tokens=2, logprobs=3)
    scores = answer.choices[0].logprobs
    assert (scores.tokens, scores.text_offset) == ([" four", ","], [0, 5])
    assert list(scores.top_logprobs[0].values()) == pytest.approx(expected, abs=0.05)
    assert scores.token_logprobs[0] == scores.top_logprobs[0][" four"]


def test_the_client_parses_a_format_into_its_own_class(published):
    class Capital(pydantic.BaseModel):
        city: str = pydantic.Field(max_length=12)

    parsed = published.chat.completions.parse(
        model="any", messages=QUESTION, response_format=Capital
    )
    assert parsed.choices[0].message.parsed.city
    response = published.responses.parse(model="any", input=QUESTION, text_format=Capital)
    assert response.output_parsed == parsed.choices[0].message.parsed
    anything = chat(published, False, response_format={"type": "json_object"}, max_tokens=2)
    assert anything.choices[0].message.content.startswith("{")


def test_a_published_model_embeds(published):
    texts = ["The cat sat on the", "The dog sat on the", "2 + 2 = 4"]
    data = published.embeddings.create(model="any", input=texts, encoding_format="float").data
    cat, dog, sum_ = (np.array(each.embedding) for each in data)
    assert (cat.shape, cat @ cat) == ((576,), pytest.approx(1))
    assert cat @ dog > cat @ sum_
