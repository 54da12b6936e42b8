"""Starts `tenon serve` and llama-server on the loopback, and checks what they compute."""

import json
import os
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from agreement import CHECKED_TOKENS
from http_load import Timing, run_load
from made_up_tokenizer import SPECIAL_TOKENS, byte_tokens, words
from probes import THREADS
from table import BUILD

CHECKED_ALTERNATIVES = 20
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Server:
    """It loads its model while the caller goes on."""

    def __init__(self, command: Iterable[object], **variables: str) -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port: int = free.getsockname()[1]
        self.command = [*map(str, command), "--host", "127.0.0.1", "--port", str(self.port)]
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.members: dict[str, object] = {}  # of each timed request
        self.variables = os.environ | variables
        self.process = subprocess.Popen(
            self.command, stdout=self.log, stderr=self.log, env=self.variables
        )

    def stream(self, prompts: list[list[int]], tokens: int, clients: int) -> Timing:
        return run_load(self.port, prompts, tokens, clients, **self.members)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        self.log.close()

    def ask(self, path: str, body: object = None) -> Any:
        data = None if body is None else json.dumps(body).encode()
        url, headers = f"http://127.0.0.1:{self.port}{path}", {"Content-Type": "application/json"}
        with OPENER.open(urllib.request.Request(url, data, headers)) as response:
            return json.load(response)

    def starts(self) -> bool:
        """Waits until it serves, or has ended."""
        while self.process.poll() is None:
            try:
                self.ask("/health")
                return True
            except OSError:
                time.sleep(0.05)
        return False

    def wait(self) -> None:
        if not self.starts():
            self.log.seek(0)
            said = self.log.read()[-2000:].decode(errors="replace")
            raise SystemExit(f"{' '.join(self.command)} has ended:\n{said}")

    def error(self, exact: Any) -> float:
        """Of the likeliest tokens' logits, relative to the size of a typical logit."""
        prompt = [(1000 + 7919 * i) % len(exact) for i in range(CHECKED_TOKENS)]
        body = {"prompt": prompt, "max_tokens": 1, "logprobs": CHECKED_ALTERNATIVES}
        body |= {"temperature": 0, "backend_sampling": False}
        scores = self.ask("/v1/completions", body)["choices"][0]["logprobs"]
        if "content" in scores:  # llama-server answers as for a chat
            got = {each["id"]: each["logprob"] for each in scores["content"][0]["top_logprobs"]}
        else:
            space, merged = byte_tokens()[ord(" ")], words(len(exact) - 256 - SPECIAL_TOKENS)
            ids = {word.replace(space, " "): 256 + i for i, word in enumerate(merged)}
            got = {ids[word]: x for word, x in scores["top_logprobs"][0].items() if word in ids}
        # A log probability is a logit less a constant.
        differences = list(got.values()) - exact[list(got)]
        return float(np.std(differences, ddof=1) / np.sqrt(np.mean(exact**2)))


def tenon_server(model: Path, device: str, tunes: bool, *options: object) -> Server:
    command = [BUILD / "bin/tenon", "serve", model, "--device", device, "--strict", "--no-api-key"]
    variables = {} if tunes else {"TENON_TUNING_BUDGET": "0"}
    return Server([*command, "--cache-type", "f16", "--threads", THREADS, *options], **variables)


def llama_server(
    program: Path, model: Path, device: str, clients: int, tokens: int, options: list[str]
) -> Server:
    """With a slot for each client, and without the copies of old prompts that cost it time."""
    command = [program, "-m", model, "-ngl", 0 if device == "cpu" else 999, "-fa", "on"]
    command += ["-np", clients, "-c", clients * (tokens + 16), "--cache-ram", 0, "--fit", "off"]
    command += ["-t", THREADS, "--threads-http", clients + 4, "--no-webui"]
    # Ahead of the build's libraries, which `./dev exec` puts in reach.
    folders = [program.parent, program.parents[1] / "lib", os.environ.get("LD_LIBRARY_PATH")]
    server = Server([*command, *options], LD_LIBRARY_PATH=":".join(str(x) for x in folders if x))
    # It fails an answer that is not UTF-8, and random weights would write such bytes.
    server.members["logit_bias"] = [[byte, False] for byte in range(128, 256)]
    return server
