"""Downloads, against a hub that the test serves on the loopback address."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import huggingface_hub
import pytest
import small_tokenizers
from mock_hub import COMMIT, Hub, etag
from programs import TENON, distance, logits, output, refusal, run

WEIGHTS = bytes(range(256)) * 40
PAGE = b"<html>Please sign in to the Wi-Fi</html>"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("HF_", "HUGGING")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    with Hub({"model.gguf": WEIGHTS}) as server:
        server.repository = tmp_path / "home/hub/models--owner--name"
        monkeypatch.setenv("HF_ENDPOINT", server.address)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "caches"))
        yield server


@pytest.fixture
def with_llama(hub, llama):
    hub.files = {file.name: file.read_bytes() for file in llama.folder.iterdir()}
    hub.files["pytorch_model.bin"] = b"unwanted"


def fetched(suffix="", **variables):
    return Path(output("download", f"hf:owner/name{suffix}", **variables).removesuffix("\n"))


def plant(hub, name, content):
    """Puts `content` where the cache keeps the hub's file of that name."""
    blob = hub.repository / "blobs" / etag(name, hub.files[name])
    link = hub.repository / "snapshots" / COMMIT / name
    for folder in (blob.parent, link.parent, hub.repository / "refs"):
        folder.mkdir(parents=True, exist_ok=True)
    blob.write_bytes(content)
    link.symlink_to(f"../../blobs/{blob.name}")
    (hub.repository / "refs/main").write_text(COMMIT)


@pytest.mark.usefixtures("with_llama")
def test_a_model_lands_in_the_standard_cache(hub, llama, tmp_path):
    assert distance(logits("hf:owner/name", llama.tokens, tmp_path), llama.logits) < 1e-5
    found = huggingface_hub.try_to_load_from_cache(
        "owner/name", "model.safetensors", tmp_path / "home/hub"
    )
    assert Path(found).read_bytes() == hub.files["model.safetensors"]
    assert Path(found).resolve().name == hashlib.sha256(hub.files["model.safetensors"]).hexdigest()
    assert not huggingface_hub.scan_cache_dir(tmp_path / "home/hub").warnings
    assert "pytorch_model.bin" not in dict(hub.downloads())
    hub.requests.clear()
    output("download", "hf:owner/name")
    assert hub.downloads() == []


@pytest.mark.usefixtures("with_llama")
def test_tokenizing_fetches_no_weights(hub):
    output("tokenize", "hf:owner/name", "Hello")
    assert "tokenizer.json" in dict(hub.downloads())
    assert "model.safetensors" not in dict(hub.downloads())
    assert "is not in the cache" in refusal("download", "hf:owner/name", HF_HUB_OFFLINE=1)


@pytest.mark.usefixtures("with_llama")
def test_tokenizer_model_is_fetched_only_without_tokenizer_json(hub):
    theirs = small_tokenizers.sentence_piece()
    hub.files["tokenizer.model"] = theirs.serialized_model_proto()
    hub.files["bare/tokenizer.model"] = hub.files["tokenizer.model"]
    output("download", "hf:owner/name")
    assert "tokenizer.model" not in dict(hub.downloads())
    ids = output("tokenize", "hf:owner/name/bare", "Hello").split()
    assert list(map(int, ids)) == theirs.encode("Hello")


@pytest.mark.usefixtures("with_llama")
def test_the_older_files_of_a_tokenizer_come_along(hub):
    hub.files["tokenizer_config.json"] = b"{}"
    hub.files["added_tokens.json"] = b'{"<tool call>": 9000}'
    hub.files["special_tokens_map.json"] = b'{"pad_token": "<the pad>"}'
    _start, *ids = output("tokenize", "hf:owner/name", "<tool call><the pad>").split()
    assert len(ids) == 2


@pytest.mark.usefixtures("with_llama")
def test_shards_are_those_that_the_index_names(hub):
    weights = hub.files.pop("model.safetensors")
    assert "has neither model.safetensors" in refusal("download", "hf:owner/name")
    index = b'{"weight_map": {"a": "part-1.safetensors"}}'
    hub.files |= {"model.safetensors.index.json": index, "part-1.safetensors": weights}
    output("download", "hf:owner/name")
    assert "part-1.safetensors" in dict(hub.downloads())


@pytest.mark.parametrize(
    "fault",
    [
        {"body": PAGE},
        {"body": PAGE, "sized": False},
        {"body": WEIGHTS[::-1]},
        {"body": WEIGHTS, "cut": 1000, "sized": False},
        {"body": WEIGHTS + b"more", "sized": False},
    ],
    ids=["a page", "a page of no length", "wrong bytes", "cut with no length", "too long"],
)
@pytest.mark.parametrize("name", ["model.gguf", "config.json"])
def test_wrong_bytes_are_fetched_again(hub, name, fault):
    hub.files, hub.faults = {name: WEIGHTS}, {"download": [{"status": 200, **fault}]}
    assert fetched(f"/{name}").read_bytes() == WEIGHTS


def test_wrong_bytes_are_never_kept(hub):
    hub.faults["download"] = [{"status": 200, "body": WEIGHTS[::-1]}] * 3
    done = run("download", "hf:owner/name")
    assert (done.returncode, done.stdout) == (1, "")
    assert "model.gguf does not have its length and hash" in done.stderr
    assert not list(hub.repository.glob("blobs/*"))
    assert fetched().read_bytes() == WEIGHTS


@pytest.mark.parametrize("bad", [PAGE, WEIGHTS[::-1], b""], ids=["a page", "wrong bytes", "empty"])
def test_a_bad_file_in_the_cache_is_healed(hub, bad):
    plant(hub, "model.gguf", bad)
    assert "model.gguf is damaged" in refusal("download", "hf:owner/name", HF_HUB_OFFLINE=1)
    assert fetched().read_bytes() == WEIGHTS
    fetched().write_bytes(bad)
    assert fetched().read_bytes() == WEIGHTS
    assert len(hub.downloads()) == 2


def test_a_sound_file_in_the_cache_is_not_fetched(hub):
    plant(hub, "model.gguf", WEIGHTS)
    assert fetched().read_bytes() == WEIGHTS
    assert hub.downloads() == []


def test_an_edit_in_the_cache_is_not_lost(hub):
    hub.files = {"config.json": b'{"a": 1}'}
    plant(hub, "config.json", b'{"a": 2}')
    assert fetched("/config.json").read_bytes() == b'{"a": 1}'
    assert (hub.repository / "tenon/edited/config.json").read_bytes() == b'{"a": 2}'


def test_a_mirror_may_have_etags_of_its_own(hub):
    hub.tag = "5f3a-2800"
    hub.faults["download"] = [{"status": 200, "body": PAGE}]
    assert fetched().read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    ("stage", "fault", "seconds"),
    [
        ("list", {"status": 429, "Retry_After": 2}, 3),
        ("describe", {"status": 503}, 1),
        ("download", {"status": 429, "RateLimit": '"resolvers";r=0;t=0', "Retry_After": 99}, 1),
    ],
)
def test_a_busy_hub_is_waited_for(hub, stage, fault, seconds):
    hub.faults[stage] = [fault]
    start = time.monotonic()
    done = run("download", "hf:owner/name")
    assert time.monotonic() - start >= seconds
    assert f"trying again in {seconds} s" in done.stderr
    assert Path(done.stdout.strip()).read_bytes() == WEIGHTS


def test_a_busy_hub_is_not_waited_for_if_the_cache_has_the_model(hub):
    path = fetched()
    hub.faults["list"] = [{"status": 429, "Retry_After": 600}]
    assert fetched(timeout=60) == path


def test_a_download_goes_on_while_it_advances(hub):
    hub.cut = 1000
    assert fetched().read_bytes() == WEIGHTS
    assert [start for _, start in hub.downloads()[1:]] == [
        f"bytes={start}-" for start in range(1000, len(WEIGHTS), 1000)
    ]


@pytest.mark.parametrize("ranges", [True, False])
def test_a_later_run_resumes_a_download(hub, ranges):
    hub.ranges = ranges
    hub.faults["download"] = [{"status": 200, "body": WEIGHTS, "cut": 1000}, {"status": 404}]
    assert run("download", "hf:owner/name").returncode == 1
    hub.requests.clear()
    assert fetched().read_bytes() == WEIGHTS
    assert hub.downloads() == [("model.gguf", "bytes=1000-")]


def test_a_download_that_stalls_is_given_up_after_five_retries(hub):
    hub.cut, hub.ranges = 1000, False
    done = run("download", "hf:owner/name")
    assert (done.returncode, done.stderr.count("trying again")) == (1, 5)
    assert "run again to resume" in done.stderr


def test_a_download_waits_for_another_program(hub):
    lock = hub.repository.parent / ".locks" / hub.repository.name
    lock.mkdir(parents=True)
    with (lock / f"{etag('model.gguf', WEIGHTS)}.lock").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        waiting = subprocess.Popen([TENON, "download", "hf:owner/name"], stderr=subprocess.PIPE)
        assert b"waiting for another program" in waiting.stderr.readline()
        plant(hub, "model.gguf", WEIGHTS)
    waiting.communicate()
    assert (waiting.returncode, hub.downloads()) == (0, [])


def test_without_a_lock_a_partial_file_is_not_shared(hub):
    theirs = hub.repository / "blobs" / f"{etag('model.gguf', WEIGHTS)}.incomplete"
    theirs.parent.mkdir(parents=True)
    theirs.write_bytes(WEIGHTS[:1000])
    (hub.repository.parent / ".locks").write_text("no folder")
    assert fetched().read_bytes() == WEIGHTS
    assert theirs.read_bytes() == WEIGHTS[:1000]


@pytest.mark.parametrize(
    ("suffix", "files"),
    [
        ("/My Model.Q4_0.gguf", ["My Model.Q4_0.gguf"]),
        ("/模型 (v2)+#1?%.gguf", ["模型 (v2)+#1?%.gguf"]),
        (":q4_0", ["My Model.Q4_0.gguf"]),
        (":Q4_K_M", ["m-Q4_K_M.gguf"]),
        (":Q4_K", ["m-Q4_K.gguf"]),
        (":F16", ["m-f16.gguf"]),
        (":Q8_0", ["big/m-Q8_0-00001-of-00002.gguf", "big/m-Q8_0-00002-of-00002.gguf"]),
        ("/big/", ["big/m-Q8_0-00001-of-00002.gguf", "big/m-Q8_0-00002-of-00002.gguf"]),
        ("/small", ["small/config.json", "small/model.safetensors"]),
        ("/onnx/model.onnx", ["onnx/model.onnx", "onnx/model.onnx_data"]),
    ],
)
def test_a_name_chooses_its_files(hub, suffix, files):
    others = ["m-Q4_K_M.gguf", "m-IQ4_K.gguf", "m-bf16.gguf", "mmproj-f16.gguf", "config.json"]
    hub.files = {name: name.encode() for name in files + others}
    path = fetched(suffix)
    assert [name for name, _ in hub.downloads()] == files
    snapshot = hub.repository / "snapshots" / COMMIT
    assert path == snapshot / ("small" if suffix == "/small" else files[0])
    assert all((snapshot / name).read_bytes() == name.encode() for name in files)
    assert fetched(suffix, HF_HUB_OFFLINE=1) == path


@pytest.mark.parametrize(
    ("suffix", "revision"),
    [
        ("@refs/pr/1", "refs%2Fpr%2F1"),
        ("@refs/pr/1/model.gguf", "refs%2Fpr%2F1"),
        ("@fix%2Frope", "fix%2Frope"),
        (f"@{COMMIT}/model.gguf", COMMIT),
    ],
)
def test_a_name_chooses_its_revision(hub, suffix, revision):
    hub.revision = revision
    assert fetched(suffix).read_bytes() == WEIGHTS
    assert fetched(suffix, HF_HUB_OFFLINE=1).read_bytes() == WEIGHTS


def test_a_gated_model_says_what_is_missing(hub):
    hub.faults["describe"] = [{"status": each, "X_Error_Code": "GatedRepo"} for each in (401, 403)]
    assert "set HF_TOKEN" in refusal("download", "hf:owner/name")
    cause = refusal("download", "hf:owner/name", HF_TOKEN="secret")
    assert f"ask for access at {hub.address}/owner/name" in cause
    assert "set HF_TOKEN" not in cause
    assert "secret" not in cause


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", ["hf_secret", " hf_secret\r\n\r\n", '"hf_secret" \n'])
def test_a_token_file_is_read_as_it_is_saved(hub, tmp_path, text, encoding):
    hub.token = "hf_secret"
    (tmp_path / "token").write_bytes(text.encode(encoding))
    assert fetched(HF_TOKEN_PATH=tmp_path / "token").read_bytes() == WEIGHTS


def test_a_token_cannot_add_a_header(hub):
    cause = refusal("download", "hf:owner/name", HF_TOKEN="secret\r\nRange: bytes=1-")
    assert "HF_TOKEN must hold the token and nothing else" in cause
    assert hub.requests == []


def test_the_token_does_not_follow_a_redirect(hub):
    with Hub(hub.files) as storage:
        hub.token, hub.storage = "secret", storage.address
        assert fetched(HF_TOKEN="secret").read_bytes() == WEIGHTS
    assert storage.authorizations == {None}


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


@pytest.mark.usefixtures("with_llama")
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
