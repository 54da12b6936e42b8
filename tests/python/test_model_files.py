"""Model files as they arrive: sharded, cut short, misnamed or of a kind that is not supported."""

import json
import shutil

import numpy as np
import pytest
import small_models
from programs import PLUGINS, Session, as_json, distance, logits, refusal

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"


def refused(path, folder):
    return refusal("logits", path, "--tokens", "1", "--output", folder / "never.npy")


def copy_of(llama, kind, folder):
    """The model's path, and that of its weights."""
    if kind == "gguf":
        return (shutil.copy(llama.gguf, folder / "copy.gguf"),) * 2
    shutil.copytree(llama.folder, folder / "copy")
    return folder / "copy", folder / "copy/model.safetensors"


def test_gguf_shards_are_found_from_any_of_them(llama, tmp_path):
    small_models.write_gguf(llama.model, tmp_path / "model.gguf", split_max_tensors=8)
    shards = sorted(tmp_path.glob("model-*-of-00003.gguf"))
    assert len(shards) == 3
    whole = logits(llama.gguf, llama.tokens, tmp_path)
    for shard in shards:
        assert np.array_equal(logits(shard, llama.tokens, tmp_path), whole)
    shards[1].unlink()
    assert f"{shards[1]}: this shard is missing" in refused(shards[0], tmp_path)
    shards[0].unlink()
    assert f"{shards[0]}: this shard is missing" in refused(shards[2], tmp_path)


def test_safetensors_shards_are_found_by_their_index(llama, tmp_path):
    llama.model.save_pretrained(tmp_path / "model", max_shard_size="900KB")
    shards = sorted(tmp_path.glob("model/*-of-00003.safetensors"))
    assert len(shards) == 3
    whole = logits(llama.folder, llama.tokens, tmp_path)
    for path in (tmp_path / "model", shards[2]):
        assert np.array_equal(logits(path, llama.tokens, tmp_path), whole)
    shards[1].unlink()
    assert f"{shards[1]}: this shard is missing" in refused(tmp_path / "model", tmp_path)


def test_an_index_cannot_name_a_file_elsewhere(llama, tmp_path):
    folder, weights = copy_of(llama, "folder", tmp_path)
    weights.rename(tmp_path / "outside.safetensors")
    (folder / "model.safetensors.index.json").write_text(
        '{"weight_map": {"a": "../outside.safetensors"}}'
    )
    assert "outside its folder" in refused(folder, tmp_path)


@pytest.mark.parametrize("kind", ["gguf", "folder"])
@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (0, "is empty"),
        (3, "cut short"),
        (200, "inside its header"),
        (-1, "inside the tensor"),
        (None, "Git LFS pointer"),
    ],
)
def test_an_incomplete_file_is_named_with_the_cause(llama, kind, end, cause, tmp_path):
    path, weights = copy_of(llama, kind, tmp_path)
    weights.write_bytes(LFS_POINTER if end is None else weights.read_bytes()[:end])
    line = refused(path, tmp_path)
    assert str(weights) in line
    assert cause in line
    assert not (tmp_path / "never.npy").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_type": "mamba"}, 'architecture "mamba" is not supported'),
        (
            {"rope_parameters": {"rope_type": "longrope"}},
            'RoPE scaling "longrope" is not supported',
        ),
        ({"hidden_act": "relu2"}, 'activation "relu2" is not supported'),
        ({"quantization_config": {"bits": 4}}, "quantization_config.quant_method is missing"),
        ({"hidden_size": None}, "hidden_size is missing"),
        ({"hidden_size": "128"}, "hidden_size must be a number"),
        ({"num_attention_heads": 0}, "num_attention_heads cannot be 0"),
        (
            {"intermediate_size": 100},
            "gate_proj.weight is [352, 128], and the model's settings call for [100, 128]",
        ),
        ({"num_hidden_layers": 1}, "has no use for its tensor model.layers.1."),
        ({"rms_norm_eps": -1}, "epsilon of its norms cannot be -1"),
        ({"rms_norm_eps": "small"}, "rms_norm_eps: type must be number"),
        ({"rope_parameters": {"rope_type": "linear"}}, "factor must be given"),
        ({"rope_parameters": {"full_attention": {}}}, "rope_parameters must be one object"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight is missing"),
    ],
)
def test_unsupported_settings_are_named(llama, change, cause, tmp_path):
    folder, _ = copy_of(llama, "folder", tmp_path)
    (folder / "config.json").write_text(
        json.dumps(json.loads((folder / "config.json").read_text()) | change)
    )
    assert cause in refused(folder, tmp_path)


def test_foreign_gguf_files_are_named(llama, tmp_path):
    path, _ = copy_of(llama, "gguf", tmp_path)
    original = path.read_bytes()
    for content, cause in [
        (b"PK\3\4" + original[4:], "is no GGUF file"),
        (original[:4] + b"\7" + original[5:], "GGUF version 7 is not supported"),
        (original.replace(b"llama", b"mamba", 1), 'architecture "mamba" is not supported'),
        (original.replace(b"llama", b"ll\xffm\xc3", 1), 'architecture "ll?m?" is not supported'),
    ]:
        path.write_bytes(content)
        assert cause in refused(path, tmp_path)
    small_models.write_gguf(
        llama.model,
        path,
        extend=lambda writer: writer.add_string("llama.rope.scaling.type", "longrope"),
    )
    assert 'RoPE scaling "longrope"' in refused(path, tmp_path)
    small_models.write_gguf(
        llama.model, path, extend=lambda writer: writer.add_tensor("extra", np.zeros(4, np.int16))
    )
    assert "the tensor extra has the GGUF type I16" in refused(path, tmp_path)
    assert "no such file or folder" in refused(tmp_path / "absent.gguf", tmp_path)
    assert "has no config.json" in refused(tmp_path, tmp_path)


@pytest.mark.parametrize("kind", ["gguf", "folder"])
def test_a_damaged_header_never_crashes_the_reader(llama, kind, tmp_path):
    path, weights = copy_of(llama, kind, tmp_path)
    original = weights.read_bytes()
    random = np.random.default_rng(5)
    header = original.rindex(b".weight") + 60
    refusals = 0
    for place in [
        *range(64),
        *random.integers(700, size=150),
        *random.integers(header - 1200, header, size=150),
    ]:
        with open(weights, "r+b") as file:
            file.write(
                original[:place]
                + bytes([original[place] ^ 1 << random.integers(8)])
                + original[place + 1 : header]
            )
        try:
            Session(path)
        except RuntimeError:
            refusals += 1
    assert refusals > 100


def test_paths_may_hold_any_characters(llama, tmp_path, monkeypatch):
    home = tmp_path / "模型 données"
    shutil.copytree(PLUGINS, home / "plugins")
    monkeypatch.setenv("TENON_PLUGIN_PATH", str(home / "plugins"))
    monkeypatch.setenv("TENON_CACHE_DIR", str(home / "cache"))
    assert all(device["path"].startswith(str(home)) for device in as_json("devices")["devices"])
    for kind in ("gguf", "folder"):
        path, _ = copy_of(llama, kind, home)
        assert (
            distance(
                logits(f"{path}/" if kind == "folder" else path, llama.tokens, home), llama.logits
            )
            < 1e-5
        )
        session = Session(path)
        session.feed(llama.tokens)
        assert distance(session.logits(small_models.VOCABULARY), llama.logits[-1]) < 1e-5
    tuned = {"TENON_STRATEGY": "autotune", "TENON_TUNING_BUDGET": 0.5}
    assert distance(logits(path, llama.tokens, home, **tuned), llama.logits) < 1e-5
    entries = as_json("cache", "list", "tuning")["entries"]
    assert entries
    assert all(e["path"].startswith(str(home)) and e["description"] != "damaged" for e in entries)


def test_a_named_safetensors_file_is_never_swapped_for_another(llama, tmp_path):
    folder, weights = copy_of(llama, "folder", tmp_path)
    assert "rename this file" in refused(
        shutil.copy(weights, folder / "tuned.safetensors"), tmp_path
    )


def test_a_nan_among_the_weights_is_no_answer(llama, tmp_path):
    folder, weights = copy_of(llama, "folder", tmp_path)
    weights.write_bytes(weights.read_bytes()[:-4] + np.float32("nan").tobytes())
    assert "a logit is NaN" in refusal("run", folder, "Hi")
