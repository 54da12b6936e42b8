import os

import pytest


@pytest.fixture(autouse=True, scope="session")
def own_settings(tmp_path_factory):
    """The user's settings and caches neither change a test nor are changed by one."""
    for name in list(os.environ):
        if name.startswith("TENON_") and not name.startswith("TENON_TEST_"):
            del os.environ[name]
    home = tmp_path_factory.mktemp("tenon")
    (home / "tenon.toml").touch()
    os.environ["TENON_CONFIG"] = str(home / "tenon.toml")
    os.environ["TENON_CACHE_DIR"] = str(home / "cache")
    os.environ["TENON_STRATEGY"] = "default"


@pytest.fixture(scope="session")
def llama(tmp_path_factory):
    """A two-layer Llama with a tokenizer, as a folder and as a GGUF file, and reference logits."""
    import types

    import small_models
    import small_tokenizers

    root = tmp_path_factory.mktemp("llama")
    model = small_models.make("llama3")
    model.save_pretrained(root / "folder")
    tokenizer = small_tokenizers.byte_level("llama-bpe", small_models.VOCABULARY)
    tokenizer.save(str(root / "folder/tokenizer.json"))
    small_models.write_gguf(
        model,
        root / "model.gguf",
        extend=lambda writer: small_tokenizers.add_to_gguf(writer, tokenizer, "llama-bpe"),
    )
    tokens = small_models.tokens(12)
    return types.SimpleNamespace(
        model=model,
        folder=root / "folder",
        gguf=root / "model.gguf",
        tokens=tokens,
        logits=small_models.reference(model, tokens),
    )


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    """The folder of a model whose answers servers.py lists."""
    import servers

    return servers.write_scripted_model(tmp_path_factory.mktemp("served") / "scripted")
