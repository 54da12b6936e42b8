"""Too little memory, too little disk, a kill, and a long life."""

import re
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import small_models
from programs import BUILD, DEVICE, PLUGINS, TEST_PLUGINS, as_json, distance, output, refusal, run


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A model of 30 MB with its logits, and a GPU that may use 28. The CPU can play one."""
    model = small_models.make(
        "llama3", hidden_size=256, intermediate_size=512, num_hidden_layers=12
    )
    path = small_models.write_gguf(model, tmp_path_factory.mktemp("large") / "model.gguf")
    tokens = small_models.tokens(20)
    variables = {"TENON_MEMORY_LIMIT": "28MB", "TENON_DEVICE": DEVICE}
    if DEVICE == "cpu":
        variables |= {
            "TENON_DEVICE": "first",
            "TENON_THREADS": 2,  # this GPU is the CPU plugin, with a workspace for each
            "TENON_PLUGIN_PATH": TEST_PLUGINS / "libtenon_first.so",
            "TENON_TEST_DONOR": PLUGINS / "libtenon_cpu.so",
        }
    return path, tokens, small_models.reference(model, tokens), variables


@pytest.mark.parametrize("feeding", [[], ["--step"]])
def test_the_layers_that_do_not_fit_run_on_the_cpu(large, feeding, tmp_path):
    path, tokens, expected, variables = large
    words = ["--tokens", ",".join(map(str, tokens)), "--output", tmp_path / "logits.npy", *feeding]
    done = run("logits", path, *words, **variables)
    assert done.returncode == 0, done.stderr
    assert re.search(r"bytes free, and the graph needs \d+ .* ops run on cpu:0", done.stderr)
    assert distance(np.load(tmp_path / "logits.npy"), expected) < 1e-3


@pytest.mark.skipif(DEVICE != "cpu", reason="memory_limit would hold for the CPU too")
@pytest.mark.parametrize("size", [8_000_000, 15_000_000])
def test_a_split_leaves_room_for_a_whole_chunk(large, size, tmp_path):
    path, tokens, expected, variables = large
    words = ["--tokens", ",".join(map(str, tokens * 25)), "--output", tmp_path / "logits.npy"]
    small = {"TENON_MEMORY_LIMIT": "none", "TENON_TEST_GPU_BYTES": size}
    output("logits", path, *words, **variables | small)
    assert distance(np.load(tmp_path / "logits.npy")[: len(tokens)], expected) < 1e-3


def test_a_split_model_crosses_over_in_one_place_and_keeps_each_cache_there(large):
    path, _, _, variables = large
    launches = as_json("explain", path, "--context-length=512", **variables)["launches"]
    attending = [each["device"] for each in launches if "attention" in each["ops"]]
    on_cpu = attending.count("cpu:0")
    assert 0 < on_cpu < 7
    assert set(attending[:on_cpu]) == {"cpu:0"}
    assert sum(each["kernel"] == "transfer" for each in launches) <= 7


def test_strict_mode_says_what_is_needed_and_what_to_lower(large):
    path, _, _, variables = large
    line = refusal("explain", path, "--strict", **variables)
    free, needed = map(int, re.search(r"has (\d+) bytes free, .* needs (\d+)", line).groups())
    assert free == 28_000_000
    assert needed > path.stat().st_size
    assert "memory_limit" in line
    assert "shrinks with the context length" in line


WRITER = """
import os, resource, signal, sys
from programs import call, create
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]),) * 2)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
signal.signal(signal.SIGXFSZ, signal.SIG_DFL if sys.argv[2] == "True" else signal.SIG_IGN)
runtime, path = create("runtime_create", None), os.fsencode(sys.argv[3])
if len(sys.argv) > 4:
    model = create("model_open", os.fsencode(sys.argv[4]))
    call("model_write", create("context_create", runtime, b"cpu"), model, b"f16", path)
else:
    create("cache_export", runtime, path)
"""
cut_off = pytest.mark.parametrize("killed", [False, True], ids=["full_disk", "killed"])


def write_with_room_for(size, killed, *words, **variables):
    """No file grows past the size: the write fails as on a full disk, or the process dies in it."""
    here = Path(__file__).parent
    done = run("-c", WRITER, size, killed, *words, program=sys.executable, cwd=here, **variables)
    assert done.returncode == (-signal.SIGXFSZ if killed else 1)
    assert killed or re.search("cannot (write|be written)", done.stderr)


@cut_off
def test_a_cache_entry_stays_whole_when_its_writer_is_cut_off(killed, tmp_path):
    own = {"TENON_CACHE_DIR": tmp_path / "cache", "TENON_STRATEGY": "autotune"}
    output("bench", "matmul", 8, 8, 8, "--device", "cpu", "--repeats", 1, **own)
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))
    output("cache", "export", tmp_path / "shipped", **own)
    before = {path: path.read_bytes() for path in (tmp_path / "shipped").iterdir()}
    assert before
    write_with_room_for(0 if killed else 100, killed, tmp_path / "shipped", **own)
    assert all(path.read_bytes() == content for path, content in before.items())


@cut_off
def test_a_model_stays_whole_when_its_writer_is_cut_off(llama, killed, tmp_path):
    (tmp_path / "model.gguf").write_text("old")
    write_with_room_for(100_000, killed, tmp_path / "model.gguf", llama.gguf)
    assert (tmp_path / "model.gguf").read_text() == "old"


def test_generating_for_long_keeps_memory_flat(llama):
    sys.path.append(str(BUILD / "python"))
    pytest.importorskip("tenon._native")
    import tenon

    runs = [0]

    def count(stage, done, total):
        runs[0] += stage == "running" and done == 0

    model = tenon.LanguageModel(llama.gguf, tenon.Context(DEVICE, progress=count))
    total = 100_000
    peaks = np.zeros((2, 2))
    while runs[0] < total:
        half = 2 * runs[0] // total
        prompt = f"{runs[0]} " * (1 + runs[0] % 37)
        "".join(model.generate(prompt, 300, temperature=1, seed=runs[0]))
        host = int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()
        peaks[half] = np.maximum(peaks[half], [host, model.context.memory[0]])
    assert peaks[1, 0] < peaks[0, 0] + 500_000
    assert peaks[1, 1] == peaks[0, 1]
