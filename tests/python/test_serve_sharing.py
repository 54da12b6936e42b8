"""No client of `tenon serve` can take the memory, the workers or the connections from the rest."""

import concurrent.futures
import contextlib
import json
import select
import socket

import numpy as np
import pytest
from servers import error_of, response_on, serving, until, with_second_device, write_lookup

CHAT, COMPLETE, EMBED = "/v1/chat/completions", "/v1/completions", "/v1/embeddings"
HI = {"messages": [{"role": "user", "content": "Hi"}]}
SHORT = {"prompt": "a", "max_tokens": 2}
ENDLESS = ("--context-length", 1 << 17)  # no test waits for such an answer's end
KEY = {"Authorization": "Bearer sesame"}


def sent(links, server, path, body):
    """A connection with a request on it, which takes in little of a response that is not read."""
    link = links.enter_context(socket.socket())
    link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 64 << 10)
    link.settimeout(120)
    link.connect(("127.0.0.1", server.port))
    link.sendall(server.message(path, body))
    return link


def test_requests_hold_their_memory_until_they_end(scripted):
    large = {"prompt": "a" * 120_000, "n": 128}  # it counts as 59 MiB
    with serving(scripted, *ENDLESS, "--sequences", 1) as server:
        with server.begin(), contextlib.ExitStack() as links:
            for count in range(1, 9):
                sent(links, server, COMPLETE, large | {"prompt": [1] * 10_000})
                until(lambda: server.metrics()["waiting_sequences"] == 128 * count)  # noqa: B023
            assert "memory for requests" in error_of(server.request(COMPLETE, large), 503)
        until(server.is_idle)
        assert server.ask(COMPLETE, large | {"prompt": [1] * 10_000, "max_tokens": 0})


def test_requests_of_many_parts_leave_the_workers_to_others(scripted):
    many = json.dumps({"prompt": ["a" * 100_000] * 64}).encode()

    def parts_before_an_error():
        with (
            serving(scripted, *ENDLESS, "--sequences", 1) as server,
            server.begin(),
            contextlib.ExitStack() as links,
        ):
            for _ in range(6):
                sent(links, server, COMPLETE, many)
            until(lambda: server.metrics()["open_requests"] == 7)
            error_of(server.request(CHAT, {}), 400)
            return server.metrics()["waiting_sequences"]

    # If the four workers took no turns, three requests would be submitted whole before the error,
    # every time. A pause of this process only raises the count, so one low count is proof.
    assert any(parts_before_an_error() < 3 * 64 for _ in range(5))


def test_a_client_without_the_key_gets_no_memory_and_keeps_no_connection(scripted):
    with (
        serving(scripted, "--max-connections", 4, TENON_API_KEY="sesame") as server,
        contextlib.ExitStack() as links,
    ):
        chunked = {"Content_Length": None, "Transfer_Encoding": "chunked"}
        for path, headers in (("/health", {"Content_Length": 8 << 20}), ("/", chunked)):
            assert "must have no body" in error_of(server.request(path, **headers), 400)
        known = links.enter_context(server.connect())
        known.sendall(server.message(COMPLETE, SHORT, **KEY))
        assert response_on(known).status == 200
        strangers = [links.enter_context(server.connect()) for _ in range(8)]
        assert server.ask(COMPLETE, SHORT, **KEY)
        assert "limit of 4 connections" in error_of(response_on(strangers[0]), 503)
        known.sendall(server.message(COMPLETE, SHORT, **KEY))
        assert response_on(known).status == 200


@pytest.fixture(scope="module")
def wide(scripted, tmp_path_factory):
    """An encoder whose embeddings take 64 KiB each in base64."""
    return write_lookup(tmp_path_factory.mktemp("wide"), np.ones((2, 12288), "f4"), scripted)


def inputs(count):
    return {"input": [[1]] * count, "encoding_format": "base64"}


def test_responses_that_are_not_read_have_a_limit(wide):
    with serving(wide) as server:
        assert "split the request" in error_of(server.request(EMBED, inputs(2048)), 400)
        with contextlib.ExitStack() as links:
            for _ in range(2):
                assert sent(links, server, EMBED, inputs(1600)).recv(12) == b"HTTP/1.1 200"
            assert "yet to read" in error_of(server.request(EMBED, inputs(1600)), 503)
            assert server.ask(EMBED, inputs(1))
        until(lambda: server.metrics()["connections"] == 1)
        assert len(server.ask(EMBED, inputs(1600))["data"]) == 1600


def test_a_move_holds_up_no_error_and_no_place(scripted):
    with (
        serving(scripted, *ENDLESS, device="cpu", **with_second_device()) as server,
        concurrent.futures.ThreadPoolExecutor() as clients,
        contextlib.ExitStack() as links,
    ):
        with server.begin():
            moved = clients.submit(server.ask, "/device", {"device": "failing:0"})
            until(lambda: server.ask("/health")["status"] == "moving")
            waiting = [sent(links, server, COMPLETE, SHORT | {"n": 2}) for _ in range(8)]
            until(lambda: server.metrics()["open_requests"] == 9)
            assert "messages is missing" in error_of(server.request(CHAT, {}), 400)
            for link in waiting[2:]:
                link.close()
            until(lambda: server.metrics()["open_requests"] == 3)
            assert select.select(waiting[:2], [], [], 0)[0] == []
        assert moved.result()["current"] == "failing:0"
        for link in waiting[:2]:
            assert [x["text"] for x in json.loads(response_on(link).body)["choices"]] == ["bc"] * 2


def test_seeded_choices_are_batched_and_share_their_prompt(scripted):
    with serving(scripted) as server:
        server.ask(COMPLETE, {"prompt": "a" * 200, "max_tokens": 2, "n": 8, "seed": 1})
        assert server.metrics()["cached_tokens_total"] >= 7 * 128
