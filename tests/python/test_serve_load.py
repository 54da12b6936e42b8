"""Many clients at once. TENON_TEST_LONG makes it 5,000 requests, and adds guidellm."""

import concurrent.futures
import itertools
import json
import os
import random
import socket
import statistics
import struct
import sys
from pathlib import Path

import pytest
from programs import SOURCE, download, installed, output
from servers import (
    LETTERS,
    error_of,
    events_of,
    letters_after,
    serving,
    until,
    with_second_device,
)

sys.path.insert(0, str(SOURCE / "bench"))
import http_load  # noqa: E402

LONG = bool(os.environ.get("TENON_TEST_LONG"))
SANITIZED = "TSAN_OPTIONS" in os.environ
CLIENTS, REQUESTS, WAVES = 64, 5000 if LONG else 2000, 10
COMPLETE = "/v1/completions"


def misbehave(server, choose):
    """Returns what it did."""
    body = {"prompt": "a", "max_tokens": -1, "n": 2, "stream": choose.random() < 0.5}
    whole = server.message(COMPLETE, body)
    kind = choose.choice(["no JSON", "no HTTP", "bad member", "cut", "left", "reset", "left late"])
    if kind == "no JSON":
        assert "not JSON" in error_of(server.request(COMPLETE, b"{" + choose.randbytes(20)), 400)
    elif kind == "no HTTP":
        assert "not HTTP" in error_of(server.send(b"\0" + choose.randbytes(20) + b"\r\n\r\n"), 400)
    elif kind == "bad member":
        token = str(choose.randrange(1000, 10**6))
        assert token in error_of(server.request(COMPLETE, body | {"logit_bias": {token: 1}}), 400)
    elif kind == "left late":
        server.begin().close()
    else:
        with server.connect() as link:
            link.sendall(whole[: choose.randrange(len(whole))] if kind == "cut" else whole)
            if kind == "reset":
                link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    return kind


def behave(server, choose):
    """Its answer follows from its own prompt and length."""
    prompt = "x" * choose.choice([0, 70]) + "".join(
        choose.choices(LETTERS, k=choose.randint(1, 30))
    )
    count, kind = choose.randint(1, 40), choose.choice(["whole", "stream", "chat"])
    body = {"prompt": prompt, "max_tokens": count}
    if kind == "whole":
        answer = server.ask(COMPLETE, body | {"echo": True})
        assert answer["usage"]["prompt_tokens"] == len(prompt)
        assert answer["choices"][0]["text"] == prompt + letters_after(prompt[-1], count)
        return kind
    if kind == "chat":
        messages = [{"role": "user", "content": "Go"}, {"role": "assistant", "content": prompt}]
        body = {"messages": messages, "max_tokens": count, "continue_final_message": True}
    path = COMPLETE if kind == "stream" else "/v1/chat/completions"
    *chunks, done = events_of(server.request(path, body | {"stream": True}).body)
    choices = [each["choices"][0] for each in chunks]
    text = "".join(
        x["text"] if kind == "stream" else x["delta"].get("content", "") for x in choices
    )
    assert (text, done) == (letters_after(prompt[-1], count), "[DONE]")
    assert len({each["id"] for each in chunks}) == 1
    return kind


def resources_of(server):
    """Its resident bytes, and its open files."""
    folder = Path(f"/proc/{server.process.pid}")
    pages = int((folder / "statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE"), len(list((folder / "fd").iterdir()))


def warm_up(server):
    """Takes the memory that a server takes once, at a moment that depends on how requests meet.

    A plan is made at the first run in its range of tokens and sequences, and a page of the cache
    becomes resident at its first use.
    """
    choose = random.Random(0)

    def ask_at_each_length():
        for length in range(8, 540, 16):
            prompt = "".join(choose.choices(LETTERS, k=length))
            server.ask(COMPLETE, {"prompt": prompt, "max_tokens": 2})

    ask_at_each_length()
    with server.begin(n=4):
        ask_at_each_length()
    until(server.is_idle)


def test_each_request_of_many_gets_its_own_answer_or_error_and_nothing_grows(scripted):
    def one(number):
        return (misbehave if number % 10 == 0 else behave)(server, random.Random(number))

    with serving(scripted) as server, concurrent.futures.ThreadPoolExecutor(CLIENTS) as clients:
        warm_up(server)
        before = server.metrics()
        kinds, resources = set(), []
        for wave in range(WAVES):
            kinds.update(
                clients.map(one, range(wave * REQUESTS // WAVES, (wave + 1) * REQUESTS // WAVES))
            )
            until(lambda: server.metrics()["connections"] == 1)
            until(server.is_idle)
            resources.append(resources_of(server))
        counts = {name: now - before.get(name, 0) for name, now in server.metrics().items()}
    print("resident bytes and open files after each wave:", resources)
    assert len(kinds) == 10
    assert counts["answers_total length"] >= REQUESTS * 0.9
    assert counts["answers_total cancelled"] > 0
    assert resources[-1][1] <= resources[0][1] + 1
    if not SANITIZED:  # the sanitizer's own history grows
        assert resources[-1][0] - resources[1][0] < 2 << 20
        growth = [later[0] - earlier[0] for earlier, later in itertools.pairwise(resources)]
        assert statistics.median_low(growth) < 256 << 10  # a leak shows in each wave


def test_the_model_moves_back_and_forth_under_load(scripted):
    with (
        serving(scripted, device="cpu", **with_second_device()) as server,
        concurrent.futures.ThreadPoolExecutor(16) as clients,
    ):
        for turn, device in enumerate(["failing:0", "cpu:0"] * 2):
            seeds = range(60 * turn, 60 * turn + 60)
            answers = [clients.submit(behave, server, random.Random(seed)) for seed in seeds]
            answers[5].result()
            assert server.ask("/device", {"device": device})["current"] == device
            assert all(each.result() for each in answers)


def test_the_benchmarks_clients_time_each_token(scripted):
    with serving(scripted) as server:
        timing = http_load.run_load(server.port, [[70, 71]] * 6, 10, 3)
        assert server.metrics()["generated_tokens_total"] == 60
        with pytest.raises(SystemExit, match="an answer lacks its 10 tokens"):
            http_load.run_load(server.port, [[10**6]], 10, 1)
    assert (len(timing.first_tokens), len(timing.gaps)) == (6, 6 * 9)


@pytest.mark.skipif(not LONG, reason="it needs TENON_TEST_LONG")
@pytest.mark.parametrize("path", ["/v1/chat/completions", COMPLETE, "/v1/responses"])
def test_guidellm_runs_a_load_test(tmp_path, path):
    program, model = installed("guidellm"), download("HuggingFaceTB/SmolLM2-135M-Instruct")
    with serving(model) as server:
        output(
            "run",
            *("--backend", f"kind=openai_http,target={server.url},request_format={path}"),
            *("--tokenizer", f"kind=huggingface_auto,model={model}"),
            *("--profile", "kind=concurrent,streams=4"),
            *("--constraint", "kind=max_requests,count=12"),
            *("--data", "kind=synthetic_text,prompt_tokens=32,output_tokens=16"),
            program=program,
            cwd=tmp_path,
            HF_HUB_OFFLINE=1,
        )
    (benchmark,) = json.loads((tmp_path / "benchmarks.json").read_text())["benchmarks"]
    totals, tokens = (benchmark["metrics"][x] for x in ("request_totals", "output_token_count"))
    assert (totals["successful"], totals["errored"], tokens["successful"]["mean"]) == (12, 0, 16)
