"""Downloads, against a hub that the test serves on the loopback address."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlparse

import huggingface_hub
import pytest
from programs import distance, logits, output, refusal, run

COMMIT = "c0ffee" * 6 + "c0de"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", cut=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:cut])

    def do_GET(self):
        hub = self.server
        path = urlparse(self.path).path
        name = path.rsplit("/", 1)[-1]
        hub.requests.append((self.command, self.path, self.headers.get("Range")))
        if hub.token and self.headers.get("Authorization") != f"Bearer {hub.token}":
            self.answer(401)
        elif path == "/api/models/owner/name/revision/main":
            self.answer(
                200,
                json.dumps(
                    {"sha": hub.commit, "siblings": [{"rfilename": file} for file in hub.files]}
                ).encode(),
            )
        elif path.startswith(f"/owner/name/resolve/{COMMIT}/"):
            tag = hub.tag or hashlib.sha256(hub.files[name]).hexdigest()
            self.answer(
                302,
                Location=f"/storage/{name}",
                X_Linked_ETag=f'"{tag}"',
                X_Linked_Size=len(hub.files[name]),
            )
        elif path.startswith("/storage/"):
            start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
            self.answer(206 if start else 200, hub.files[name][start:], hub.cut, ETag='"other"')
        else:
            self.answer(404)

    do_HEAD = do_GET


@pytest.fixture
def hub(llama, tmp_path, monkeypatch):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files = {file.name: file.read_bytes() for file in llama.folder.iterdir()} | {
        "pytorch_model.bin": b"unwanted"
    }
    server.requests, server.token, server.cut, server.ranges = [], None, None, True
    server.commit, server.tag = COMMIT, None
    server.address = f"http://127.0.0.1:{server.server_port}"
    for name in (
        "HF_HUB_CACHE",
        "HF_HUB_OFFLINE",
        "HF_TOKEN",
        "http_proxy",
        "HTTP_PROXY",
        "no_proxy",
        "NO_PROXY",
        "all_proxy",
        "ALL_PROXY",
    ):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_ENDPOINT", server.address)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def downloads(hub):
    return [
        (path.rsplit("/", 1)[-1], start)
        for method, path, start in hub.requests
        if method == "GET" and "/storage/" in path
    ]


def test_a_model_lands_in_the_standard_cache(hub, llama, tmp_path):
    assert distance(logits("hf:owner/name", llama.tokens, tmp_path), llama.logits) < 1e-5
    found = huggingface_hub.try_to_load_from_cache(
        "owner/name", "model.safetensors", tmp_path / "home/hub"
    )
    assert Path(found).read_bytes() == hub.files["model.safetensors"]
    assert Path(found).resolve().name == hashlib.sha256(hub.files["model.safetensors"]).hexdigest()
    assert "pytorch_model.bin" not in dict(downloads(hub))
    hub.requests.clear()
    output("download", "hf:owner/name")
    assert downloads(hub) == []


def test_tokenizing_fetches_no_weights(hub):
    output("tokenize", "hf:owner/name", "Hello")
    assert "tokenizer.json" in dict(downloads(hub))
    assert "model.safetensors" not in dict(downloads(hub))
    assert "is not in the cache" in refusal("download", "hf:owner/name", HF_HUB_OFFLINE=1)


def test_shards_are_those_that_the_index_names(hub):
    weights = hub.files.pop("model.safetensors")
    assert "has neither model.safetensors" in refusal("download", "hf:owner/name")
    index = b'{"weight_map": {"a": "part-1.safetensors"}}'
    hub.files |= {"model.safetensors.index.json": index, "part-1.safetensors": weights}
    output("download", "hf:owner/name")
    assert "part-1.safetensors" in dict(downloads(hub))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes(hub, ranges):
    hub.cut, hub.ranges = 100_000, ranges
    done = run("download", "hf:owner/name")
    assert done.returncode == 1
    assert "run again to resume" in done.stderr
    hub.cut = None
    hub.requests.clear()
    folder = Path(output("download", "hf:owner/name").strip())
    assert ("model.safetensors", "bytes=400000-" if ranges else "bytes=100000-") in downloads(hub)
    assert (folder / "model.safetensors").read_bytes() == hub.files["model.safetensors"]


def test_the_cache_serves_when_the_hub_cannot(hub):
    assert "is not in the cache, and HF_HUB_OFFLINE is set" in refusal(
        "download", "hf:owner/name", HF_HUB_OFFLINE=1
    )
    folder = output("download", "hf:owner/name")
    hub.requests.clear()
    assert output("download", "hf:owner/name", HF_HUB_OFFLINE=1) == folder
    assert hub.requests == []
    hub.shutdown()
    hub.server_close()
    assert output("download", "hf:owner/name") == folder
    assert "cannot get hf:owner/other" in refusal("download", "hf:owner/other")


def test_a_token_and_a_proxy_are_used(hub):
    hub.token = "secret"
    assert "set HF_TOKEN" in refusal("download", "hf:owner/name")
    output("download", "hf:owner/name", HF_TOKEN="secret", HTTP_PROXY=hub.address)
    assert hub.requests[-1][1].startswith(hub.address)


def test_a_gguf_file_is_chosen_by_name(hub, llama):
    hub.files = {"small.gguf": llama.gguf.read_bytes(), "large.gguf": b"unwanted"}
    assert "/large.gguf /small.gguf" in refusal("download", "hf:owner/name")
    assert output("run", "hf:owner/name/small.gguf", "Hi", "-n", 3) == output(
        "run", llama.gguf, "Hi", "-n", 3
    )


def test_bad_names_are_refused(hub):
    assert "404" in refusal("download", "hf:owner/absent")
    assert "hf:owner/name" in refusal("download", "hf:name")
    assert "no valid repository" in refusal("download", "hf:../name")
    hub.files = {"../../outside.gguf": b"unwanted"}
    assert "no valid file name" in refusal("download", "hf:owner/name")


def test_no_name_from_the_hub_leads_outside_the_cache(hub, tmp_path):
    hub.commit = "../../../../outside"
    assert "outside" in refusal("download", "hf:owner/name")
    hub.commit, hub.tag = COMMIT, "../../../../outside"
    assert run("download", "hf:owner/name").returncode == 1
    hub.tag = None
    del hub.files["model.safetensors"]
    for index, cause in (
        (b'{"weight_map": {"a": "../../../../../outside"}}', "no valid file name"),
        (b'{"weight_map": ', "index.json is no JSON"),
    ):
        hub.files["model.safetensors.index.json"] = index
        shutil.rmtree(tmp_path / "home", ignore_errors=True)
        assert cause in run("download", "hf:owner/name").stderr
        assert not list(tmp_path.rglob("outside*"))
