"""/v1/embeddings, against transformers for a language model and ONNX Runtime for an encoder."""

import concurrent.futures
import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from programs import download, refusal
from servers import error_of, serving, write_lookup
from tokenizers import Tokenizer

MINILM = "Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
TEXTS = ["A cat sleeps on the sofa.", "Kitten", "Interest rates rose in May, naïvely. " * 3]


def unit(vector):
    return vector / np.linalg.norm(vector)


def embed(server, given, **members):
    """In base64, which the client asks for by default, and decodes after its check of types."""
    client = server.client().copy(_extra_kwargs={"_strict_response_validation": False})
    result = client.embeddings.create(model="any", input=given, **members)
    assert [each.index for each in result.data] == list(range(len(result.data)))
    return np.array([each.embedding for each in result.data]), result.usage.total_tokens


@pytest.mark.parametrize("pooling", ["last", "mean"])
def test_a_language_model_gives_its_pooled_states(llama, pooling):
    inputs = [list(map(int, llama.tokens[:count])) for count in (12, 5)]
    with torch.no_grad():
        states = [llama.model.model(torch.tensor([x])).last_hidden_state[0].numpy() for x in inputs]
    pooled = [each[-1] if pooling == "last" else each.mean(0) for each in states]
    with serving(llama.gguf, *(("--pooling", "mean") if pooling == "mean" else ())) as server:
        got, tokens = embed(server, inputs)
        assert got == pytest.approx(np.array([*map(unit, pooled)]), abs=5e-3)
        assert tokens == 17
        short = embed(server, inputs[0], dimensions=7, encoding_format="float")[0]
        assert short[0] == pytest.approx(unit(pooled[0][:7]), abs=1e-2)
        too_wide = server.request("/v1/embeddings", {"input": "a", "dimensions": 10**6})
        assert "more than the model's" in error_of(too_wide, 400)
        no_chat = server.request("/v1/responses", {"input": "a"})
        assert "has no chat template" in error_of(no_chat, 400)


def test_a_published_encoder_agrees_with_onnx_runtime():
    reference = onnxruntime.InferenceSession(path := download(MINILM))
    with serving(f"hf:{MINILM}") as server:
        tokenizer = Tokenizer.from_file(str(Path(path).parents[1] / "tokenizer.json"))
        tokenizer.no_padding()
        got, tokens = embed(server, TEXTS)
        for text, embedding in zip(TEXTS, got, strict=True):
            ids = np.array([tokenizer.encode(text).ids])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            assert embedding == pytest.approx(
                unit(reference.run(None, feed)[0][0].mean(0)), abs=2e-3
            )
            tokens -= ids.size
        assert tokens == 0
        too_long = server.request("/v1/embeddings", {"input": "word " * 600})
        assert "has 602 tokens, and the context holds 512" in error_of(too_long, 400)
        chat = server.request("/v1/chat/completions", {"messages": []})
        assert "serves only /v1/embeddings" in error_of(chat, 400)


TABLE = np.random.default_rng(0).standard_normal((50, 5))


@pytest.mark.parametrize(("kind", "shape"), [("f4", ("batch", "length")), ("f2", (2, 8))])
def test_one_clients_bad_token_fails_no_other_in_its_batch(scripted, tmp_path, kind, shape):
    table = TABLE.astype(kind)
    inputs = [[99 if i % 7 == 0 else i, *range(i % 5)] for i in range(50)]
    with (
        serving(write_lookup(tmp_path, table, scripted, shape=shape)) as server,
        concurrent.futures.ThreadPoolExecutor(16) as clients,
    ):
        responses = clients.map(lambda x: server.request("/v1/embeddings", {"input": x}), inputs)
        for ids, response in zip(inputs, responses, strict=True):
            if ids[0] == 99:
                assert "99" in error_of(response, 400)
            else:
                got = json.loads(response.body)["data"][0]["embedding"]
                assert got == pytest.approx(unit(table[ids].astype("f8").mean(0)), abs=1e-5)


def test_a_text_that_the_encoder_fails_on_fails_no_other(scripted, tmp_path):
    path = write_lookup(tmp_path, TABLE.astype("f4"), scripted)
    model = onnx.load(path)
    model.graph.node[0].output[0] = "rows"
    for name, value in (("start", 0), ("end", 4), ("axis", 1)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([value]), name))
    cut = onnx.helper.make_node("Slice", ["rows", "start", "end", "axis"], ["states"])
    model.graph.node.append(cut)  # so its output is too short for a text of five tokens
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_param = "kept"
    onnx.save(model, path)
    inputs = [[1] * (5 if i % 7 == 0 else 2) for i in range(50)]
    with serving(path) as server, concurrent.futures.ThreadPoolExecutor(16) as clients:
        responses = clients.map(lambda x: server.request("/v1/embeddings", {"input": x}), inputs)
        assert [x.status for x in responses] == [500 if len(x) == 5 else 200 for x in inputs]
        assert server.ask("/health")["status"] == "ok"


def test_an_encoder_is_pooled_as_its_folder_says(scripted, tmp_path):
    model = write_lookup(tmp_path, TABLE.astype("f4"), scripted)
    (tmp_path / "1_Pooling").mkdir()
    settings = tmp_path / "1_Pooling/config.json"
    settings.write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    with serving(model) as server:
        assert embed(server, [3, 4])[0][0] == pytest.approx(unit(TABLE[3]), abs=1e-6)
    settings.write_text('{"pooling_mode_max_tokens": true}')
    assert "choose one with --pooling" in refusal("serve", model, "--port", 0)
    with serving(model, "--pooling", "last") as server:
        assert embed(server, [3, 4])[0][0] == pytest.approx(unit(TABLE[4]), abs=1e-6)


def test_a_model_that_cannot_be_served_says_why(tmp_path):
    model = write_lookup(tmp_path, TABLE.astype("f4"), None)
    assert "needs its tokenizer.json" in refusal("serve", model, "--port", 0)
    model = write_lookup(tmp_path, TABLE.astype("f4"), None, name="pixels")
    assert "no encoder of texts, for its input pixels" in refusal("serve", model, "--port", 0)
