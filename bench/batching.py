"""The engine's throughput for many clients, without HTTP. Each asks again once it has its answer.

python3 bench/batching.py MODEL.gguf --device cuda --clients 1 16 64 256
"""

import argparse
import json
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import tenon

TOKEN, END = 1, 5  # as in engine.h
FIRST_ID, LAST_ID = 100, 380  # every model has these


def requests(prompt_tokens: int, settings: dict[str, Any]) -> Iterator[bytes]:
    """No two prompts start alike, so none is in the cache."""
    random = np.random.default_rng()
    while True:
        tokens = random.integers(FIRST_ID, LAST_ID, prompt_tokens).tolist()
        yield json.dumps({"tokens": tokens, "ignore_end": True} | settings).encode()


def measure(model: tenon.LanguageModel, clients: int, bodies: list[bytes]) -> dict[str, float]:
    engine = model._engine  # an Answer would not tell when its tokens came
    total, before = len(bodies), model.info
    latest: dict[int, float] = {}  # when each request was submitted, or had its last token
    started: set[int] = set()
    firsts: list[float] = []
    gaps: list[float] = []
    start = time.perf_counter()
    while bodies or latest:
        while bodies and len(latest) < clients:
            latest[engine.submit(bodies.pop())] = time.perf_counter()
        updates: list[Any] = []
        engine.step(updates)
        now = time.perf_counter()
        for update in updates:
            if update.kind == TOKEN:
                (gaps if update.request in started else firsts).append(now - latest[update.request])
                started.add(update.request)
                latest[update.request] = now
            elif update.kind == END:
                if update.reason != "length":
                    raise SystemExit(f"an answer ended early, as {update.reason}: {update.text}")
                del latest[update.request]
    seconds = time.perf_counter() - start
    return {
        "clients": clients,
        "tokens/s": (total + len(gaps)) / seconds,
        "first token, ms: median": 1e3 * float(np.median(firsts)),
        "first token, ms: p99": 1e3 * float(np.percentile(firsts, 99)),
        "between tokens, ms: median": 1e3 * float(np.median(gaps)),
        "between tokens, ms: p99": 1e3 * float(np.percentile(gaps, 99)),
        "steps": model.info.steps - before.steps,
        "preemptions": model.info.preemptions - before.preemptions,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--device")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 16, 64, 256])
    parser.add_argument("--prompt", type=int, default=512, help="tokens of each prompt")
    parser.add_argument("--answer", type=int, default=128, help="tokens of each answer")
    parser.add_argument("--turns", type=int, default=3, help="requests of each client")
    parser.add_argument("--temperatures", type=float, nargs="+", default=[0, 0.8])
    parser.add_argument("--cache-type")
    options = parser.parse_args()

    start = time.perf_counter()
    model = tenon.LanguageModel(
        options.model,
        options.device,
        sequences=max(options.clients),
        cache_type=options.cache_type,
    )
    loaded = time.perf_counter()
    model.warm_up()
    print(f"loaded in {loaded - start:.1f} s, warm in {time.perf_counter() - loaded:.1f} s")
    print(model.info)
    for temperature in options.temperatures:
        settings = {"max_tokens": options.answer, "temperature": temperature}
        for clients in options.clients:
            source = requests(options.prompt, settings)
            bodies = [next(source) for _ in range(clients * options.turns)]
            figures = {"temperature": temperature} | measure(model, clients, bodies)
            print(json.dumps({name: round(each, 2) for name, each in figures.items()}), flush=True)


if __name__ == "__main__":
    main()
