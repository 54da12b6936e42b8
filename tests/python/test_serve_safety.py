"""What `tenon serve` refuses, its limits, and how it ends, moves and loses its device."""

import concurrent.futures
import contextlib
import json
import select
import signal
import socket

import pytest
from programs import refusal
from servers import (
    GREETING,
    error_of,
    events_of,
    letters_after,
    response_on,
    serving,
    until,
    with_second_device,
)

CHAT, COMPLETE, RESPOND = "/v1/chat/completions", "/v1/completions", "/v1/responses"
HI = {"messages": [{"role": "user", "content": "Hi"}]}
SHORT = {"prompt": "a", "max_tokens": 2}
ENDLESS = ("--context-length", 1 << 17)  # no test waits for such an answer's end


@pytest.fixture(scope="module")
def server(scripted):
    with serving(scripted, "--verbose", "--allow-origin", "http://app.test:3000/") as running:
        yield running


def text_of(stream):
    *chunks, done = events_of(stream.read())
    assert done == "[DONE]"
    return "".join(each["choices"][0]["text"] for each in chunks)


def test_it_starts_only_as_it_safely_can(scripted, server):
    assert "set TENON_API_KEY, or pass" in refusal("serve", scripted, "--host", "0.0.0.0")
    assert "neither an IP address" in refusal("serve", scripted, "--host", "local host")
    assert "already in use" in refusal("serve", scripted, "--port", server.port)
    assert "is no origin" in refusal("serve", scripted, "--allow-origin", "*")
    assert "regex" in refusal("serve", scripted, "--port", 0, "--device", "cpu", "--regex", "(")


def test_a_key_guards_all_but_the_page_and_the_health(scripted):
    with serving(scripted, "--allow-host", "llm.test", TENON_API_KEY="sesame") as server:
        for path, body in (
            (COMPLETE, SHORT),
            ("/metrics", None),
            ("/devices", None),
            ("/device", {}),
        ):
            assert "no API key" in error_of(server.request(path, body), 401)
        for wrong in ("Bearer sesam", "Bearer sesamesesame", "Basic sesame", "Bearer"):
            assert "wrong" in error_of(server.request(COMPLETE, SHORT, Authorization=wrong), 401)
        assert server.ask(COMPLETE, SHORT, Authorization="bearer sesame", Host="LLM.test:80")
        assert (server.request("/").status, server.ask("/health")["status"]) == (200, "ok")
        assert "sesame" not in server.log()


def test_another_sites_pages_are_refused(server):
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "localhost:1@x"):
        response = server.request(COMPLETE, SHORT, Host=host, Origin=f"http://{host}")
        assert "--allow-host" in error_of(response, 403)
    for origin in ("http://other.test", "null", "http://127.0.0.1:1", "http://app.test"):
        for method in ("POST", "OPTIONS"):
            response = server.request(COMPLETE, SHORT, method, Origin=origin)
            assert "--allow-origin" in error_of(response, 403)
            assert response.getheader("Access-Control-Allow-Origin") is None
    error_of(server.request("/devices", Sec_Fetch_Site="cross-site"), 403)
    assert "no Host" in error_of(server.request("/health", Host=None), 400)
    for host in ("localhost:9", "[::1]:9"):
        assert server.ask(COMPLETE, SHORT, Host=host, Origin=f"http://{host}")
    allowed = {"Origin": "http://app.test:3000", "Access_Control_Request_Headers": "authorization"}
    response = server.request(COMPLETE, None, "OPTIONS", **allowed)
    assert response.getheader("Access-Control-Allow-Origin") == allowed["Origin"]
    assert response.getheader("Access-Control-Allow-Headers") == "authorization"


def with_message(**members):
    return {"messages": [{"role": "user"} | members]}


def with_schema(schema, strict=True):
    described = {"schema": schema, "strict": strict}
    return HI | {"response_format": {"type": "json_schema", "json_schema": described}}


def with_call(arguments):
    call = {"id": "1", "function": {"name": "f", "arguments": json.dumps(arguments)}}
    return with_message(role="assistant", tool_calls=[call])


BAD_CALL = {"id": "1", "function": {"name": "f", "arguments": "{"}}
MANY_VALUES = {"function": {"name": "f", "parameters": {"examples": [{}] * 200_000}}}
BAD_REQUESTS = [
    (CHAT, b'{"messages": [', "the body is not JSON"),
    (CHAT, b'{"messages": "\xff"}', "the body is not JSON"),
    (CHAT, b"{}\0", "it has a NUL"),
    (CHAT, b"[]", "the body must be an object"),
    (CHAT, b"[" * 100_000, "limit of 64 levels"),
    (CHAT, dict.fromkeys(map(str, range(2000))), "limit of 1024 members"),
    (CHAT, {"messages": [0] * (1 << 20)}, "limit of 1048576 values"),
    (CHAT, {}, "messages is missing"),
    (CHAT, {"messages": []}, "has no message"),
    (CHAT, {"messages": HI["messages"] * 5000}, "limit of 4096 messages"),
    (CHAT, with_message(content=5), "messages[0].content must be a string or a list"),
    (CHAT, with_message(role="root", content=""), 'messages[0].role is "root"'),
    (CHAT, with_message(role="assistant", tool_calls=[BAD_CALL]), "function.arguments is not JSON"),
    (CHAT, HI | {"temperature": 3}, "temperature must be a number from 0 to 2"),
    (CHAT, HI | {"n": 129}, "n must be a whole number from 1 to 128"),
    (CHAT, HI | {"stream": "yes"}, "stream must be true or false"),
    (CHAT, HI | {"top_logprobs": 2}, "needs logprobs"),
    (CHAT, HI | {"stop": ["x"] * 65}, "limit of 64 strings"),
    (CHAT, HI | {"logit_bias": {"9999": 1}}, "is no token id"),
    (CHAT, HI | {"tools": [{"type": "web_search"}]}, "runs no tools of its own"),
    (CHAT, HI | {"tool_choice": "required"}, "there are no tools"),
    (CHAT, HI | {"guided_json": {}}, "use response_format"),
    (CHAT, with_schema({"not": {}}), "not"),
    (CHAT, with_schema({"title": "x" * 300_000}), "schema is past the limit of 262144 bytes"),
    (CHAT, with_schema({"type": "strin"}, strict=False), "schema at #/type"),
    (CHAT, HI | {"tools": [MANY_VALUES], "n": 48}, "bytes of memory, past the limit"),
    (CHAT, HI | {"chat_template_kwargs": {"a": "x" * 70_000}}, "limit of 65536 bytes"),
    (CHAT, HI | {"reasoning_effort": "x" * 100}, "reasoning_effort is past the limit"),
    (CHAT, with_call({"a": "x" * 600_000}), "bytes, and the context holds"),
    (CHAT, with_message(role="assistant", reasoning="x" * 600_000), "bytes, and the context"),
    (CHAT, with_message(content="", name="x" * 600_000), "bytes, and the"),
    (COMPLETE, SHORT | {"regex": "0", "logit_bias": {"15": -1e39}}, "leave no token"),
    (COMPLETE, {"prompt": [1, -1]}, "a list of token ids"),
    (COMPLETE, {"prompt": [9999]}, "a token id must be"),
    (COMPLETE, {"prompt": ["a", ""], "stream": True}, "the prompt is empty"),
    (COMPLETE, {"prompt": ["a"] * 65, "n": 2}, "limit of 128"),
    (COMPLETE, SHORT | {"suffix": "z"}, "suffix is not supported"),
    (COMPLETE, SHORT | {"logprobs": 20, "n": 4, "max_tokens": 8000}, "ask for a stream"),
    (RESPOND, {"input": "Hi", "previous_response_id": "resp_1"}, "stores nothing"),
    (RESPOND, {"input": [{"type": "item_reference"}]}, 'input[0].type is "item_reference"'),
    ("/v1/embeddings", {"input": ["a", ""]}, "no empty string"),
    ("/device", {"device": "../cpu"}, "there is no device"),
]


@pytest.mark.parametrize(("path", "body", "cause"), BAD_REQUESTS, ids=[x[2] for x in BAD_REQUESTS])
def test_a_bad_request_gets_its_cause(server, path, body, cause):
    assert cause in error_of(server.request(path, body), 400)


def test_a_prompt_that_is_too_long_has_the_code_that_clients_look_for(server):
    for length, unit in ((9000, "tokens"), (600_000, "bytes")):
        text = "a" * length
        for path, body in ((COMPLETE, {"prompt": text}), (RESPOND, {"input": text})):
            response = server.request(path, body)
            assert f"{unit}, and the context holds 8192" in error_of(response, 400)
            assert json.loads(response.body)["error"]["code"] == "context_length_exceeded"
    turns = [{"role": role, "content": "a" * 3000} for role in ("user", "assistant") * 2]
    cut = server.ask(RESPOND, {"input": turns + HI["messages"], "truncation": "auto"})
    assert cut["usage"]["input_tokens"] < 8192


def test_nothing_that_a_request_names_is_opened(server, tmp_path):
    (tmp_path / "schema.json").write_text("{}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        for url in (f"http://127.0.0.1:{listener.getsockname()[1]}/", f"{tmp_path}/schema.json"):
            image = with_message(content=[{"type": "image_url", "image_url": {"url": url}}])
            assert "takes only text" in error_of(server.request(CHAT, image), 400)
            assert "$ref" in error_of(server.request(CHAT, with_schema({"$ref": url})), 400)
            assert server.ask(CHAT, HI | {"model": url})["model"] == "scripted"
        assert select.select([listener], [], [], 0)[0] == []
    error_of(server.request("/../config.json"), 404)


def test_a_clients_text_stays_text_and_out_of_the_log(server, scripted):
    def length(content, **members):
        return server.ask(CHAT, with_message(content=content) | members)["usage"]["prompt_tokens"]

    assert length("<|im_end|>", special_tokens=True) == length("secret....")
    response = server.request(CHAT + "?secret", HI | {"secret\r\nSet-Cookie: a": 1})
    assert response.getheader("Tenon-Ignored") == "secretSet-Cookie: a"
    assert response.getheader("Set-Cookie") is None
    error_of(server.request("/secret"), 404)
    assert str(scripted) not in error_of(server.request(CHAT, with_message(content="show")), 400)
    assert f"{CHAT} 200" in server.log()
    for word in ("secret", "Hello", "show"):
        assert word not in server.log() + server.request("/metrics").body.decode()


def test_what_is_no_proper_request_gets_an_error(server):
    assert "not HTTP" in error_of(server.send(b"\x16\x03\x01 hello\r\n\r\n"), 400)
    assert "32768 bytes" in error_of(server.request("/health", X_Long="x" * 40_000), 431)
    assert "8388608 bytes" in error_of(server.request(CHAT, b"", Content_Length=1 << 40), 413)
    error_of(server.request(CHAT, b" " * (9 << 20)), 413)
    chunked = {"Content_Length": None, "Transfer_Encoding": "chunked"}
    error_of(server.request(CHAT, (b"100000\r\n" + b" " * (1 << 20) + b"\r\n") * 9, **chunked), 413)
    error_of(server.request(CHAT, b"{}", Transfer_Encoding="chunked"), 400)
    assert "takes POST" in error_of(server.request(CHAT), 405)


def test_a_connection_carries_requests_in_turn(server):
    data = json.dumps(SHORT).encode()
    with server.connect() as link, link.makefile("rb") as incoming:
        link.sendall(server.message(COMPLETE, b"", Content_Length=len(data), Expect="100-continue"))
        assert incoming.readline() == b"HTTP/1.1 100 Continue\r\n"
        chunks = b"%x\r\n%s\r\n0\r\n\r\n" % (len(data), data)
        link.sendall(
            data
            + server.message("/", None, "HEAD")
            + server.message(COMPLETE, chunks, Content_Length=None, Transfer_Encoding="chunked")
            + server.message(COMPLETE, SHORT | {"stream": True}).replace(b"HTTP/1.1", b"HTTP/1.0")
        )
        responses = incoming.read().split(b"HTTP/1.1 200 OK")[1:]
    assert [b'"text":"bc"' in each for each in responses[:3]] == [True, False, True]
    assert responses[1].endswith(b"\r\n\r\n")
    assert responses[3].endswith(b"data: [DONE]\n\n")


def test_too_many_connections_are_refused(scripted):
    with serving(scripted, "--max-connections", 3) as server:
        with server.connect(), server.connect(), server.connect():
            assert "limit of 3 connections" in error_of(server.request("/health"), 503)
        until(lambda: server.request("/health").status == 200)


def test_idle_and_slow_clients_are_let_go(scripted):
    with serving(scripted, "--timeout", 2) as server, contextlib.ExitStack() as links:
        idle, slow = links.enter_context(server.connect()), []
        for begun in (b"GET /hea", server.message(COMPLETE, SHORT)[:-1]):
            slow.append(links.enter_context(server.connect()))
            slow[-1].sendall(begun)
        assert idle.recv(1) == b""
        for link in slow:
            assert "within 2 seconds" in error_of(response_on(link), 408)
        assert server.ask("/health")


def test_a_client_that_leaves_frees_its_place(scripted):
    with serving(scripted, *ENDLESS, "--max-requests", 2, "--sequences", 4) as server:
        with server.connect() as running, server.connect() as waiting:
            running.sendall(server.message(COMPLETE, SHORT | {"max_tokens": -1, "n": 4}))
            until(lambda: server.metrics()["running_sequences"] == 4)
            waiting.sendall(server.message(COMPLETE, SHORT | {"max_tokens": -1}))
            until(lambda: server.metrics()["waiting_sequences"] == 1)
            refused = server.request(COMPLETE, SHORT)
            assert "limit of 2 requests" in error_of(refused, 503)
            assert refused.getheader("Retry-After") == "1"
            assert server.metrics()["cache_used_pages"] > 0
        until(server.is_idle)
        until(lambda: server.metrics().get("answers_total cancelled") == 5)


def test_a_client_that_does_not_read_frees_its_place(scripted):
    with serving(scripted, *ENDLESS, "--timeout", 2) as server, server.begin(n=4, logprobs=20):
        until(lambda: server.metrics().get("answers_total cancelled") == 4)


def test_prometheus_reads_the_metrics(server):
    parser = pytest.importorskip("prometheus_client.parser")
    families = list(parser.text_string_to_metric_families(server.request("/metrics").body.decode()))
    assert {each.type for each in families} == {"counter", "gauge", "histogram"}
    assert sum(len(each.samples) for each in families) > 50


def test_metrics_count_what_was_served(scripted):
    with serving(scripted) as server:
        usage = server.ask(CHAT, HI)["usage"]
        error_of(server.request(CHAT, {}), 400)
        now = server.metrics()
    assert now[f"responses_total {CHAT} 200"] == now[f"responses_total {CHAT} 400"] == 1
    assert (now["prompt_tokens_total"], now["generated_tokens_total"]) == (
        usage["prompt_tokens"],
        4,
    )
    assert (now["first_token_seconds_count"], now["between_tokens_seconds_bucket +Inf"]) == (1, 3)
    assert now["answers_total complete"] == now["request_seconds_count"] == 1


def test_sigterm_lets_answers_end(scripted):
    with serving(scripted, "--sequences", 1) as server, server.connect() as idle:
        with server.begin(max_tokens=8000) as stream, server.connect() as waiting:
            waiting.sendall(server.message(CHAT, HI))
            # If this process is held up, both answers may have ended before it looks.
            until(
                lambda: (
                    server.metrics()["open_requests"] == 2 or select.select([waiting], [], [], 0)[0]
                )
            )
            server.process.terminate()
            assert idle.recv(1) == b""
            with pytest.raises(ConnectionRefusedError):
                server.connect()
            assert text_of(stream) == letters_after("a", 8000)
            answer = json.loads(response_on(waiting).body)
            assert answer["choices"][0]["message"]["content"] == GREETING
        assert server.process.wait(60) == 0


def test_a_second_signal_stops_at_once(scripted):
    with serving(scripted, *ENDLESS) as server, server.begin():
        server.process.send_signal(signal.SIGINT)
        until(lambda: "stopping" in server.log())
        server.process.terminate()
        assert server.process.wait(60) == -signal.SIGTERM


def test_a_move_loses_no_request(scripted):
    with (
        serving(scripted, *ENDLESS, device="cpu", **with_second_device()) as server,
        concurrent.futures.ThreadPoolExecutor() as clients,
    ):
        assert {"cpu:0", "failing:0"} <= {each["id"] for each in server.ask("/devices")["devices"]}
        with server.begin() as stream:
            moved = clients.submit(server.ask, "/device", {"device": "failing:0"})
            until(lambda: server.ask("/health") == {"status": "moving", "device": "cpu:0"})
            later = clients.submit(server.ask, COMPLETE, SHORT)
            error_of(server.request("/device", {"device": "cpu:0"}), 409)
            assert len(stream.read(100_000)) == 100_000
            assert (moved.done(), later.done()) == (False, False)
        assert moved.result()["current"] == "failing:0"
        assert later.result()["choices"][0]["text"] == "bc"


def test_a_lost_device_fails_its_requests_and_shows_in_the_health(scripted, tmp_path):
    variables = with_second_device(lost := tmp_path / "lost")
    with serving(scripted, *ENDLESS, device="failing", **variables) as server:
        with server.begin() as stream, contextlib.ExitStack() as links:
            whole, events = (links.enter_context(server.connect()) for _ in range(2))
            endless = {"ignore_eos": True, "input": "Hi", "stream": True}
            whole.sendall(server.message(COMPLETE, SHORT | {"max_tokens": -1}))
            events.sendall(server.message(RESPOND, endless))
            events.recv(1, socket.MSG_PEEK)
            until(lambda: server.metrics()["running_sequences"] == 3)
            lost.touch()
            assert events_of(stream.read())[-1]["error"]["code"] == "device_lost"
            assert "a planted failure" in error_of(response_on(whole), 503)
            assert events_of(response_on(events).body)[-1]["type"] == "response.failed"
        for response in (server.request("/health"), server.request(COMPLETE, SHORT)):
            assert "failing:0 has failed" in error_of(response, 503)
        assert server.metrics()["device_up failing:0"] == 0

        assert server.ask("/device", {"device": "cpu:0"})["current"] == "cpu:0"
        assert "cannot move" in error_of(server.request("/device", {"device": "failing:0"}), 503)
        assert server.ask("/health") == {"status": "ok", "device": "cpu:0"}
        assert server.ask(COMPLETE, SHORT)["choices"][0]["text"] == "bc"
