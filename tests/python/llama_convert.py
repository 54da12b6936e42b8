"""Converts folders to GGUF with llama.cpp's converter: llama_convert.py SOURCE FOLDER...

Each FOLDER becomes FOLDER.gguf, in f32 and without a tokenizer. It is a program of its own, because
the converter needs the `gguf` package that lies beside it, and the tests import another.
"""

import json
import sys
from pathlib import Path

source, *folders = map(Path, sys.argv[1:])
sys.path[:0] = [str(source), str(source / "gguf-py")]

import conversion  # noqa: E402
import gguf  # noqa: E402
import torch  # noqa: E402


def without_tokenizer(model):
    model.gguf_writer.add_tokenizer_model("none")
    model.gguf_writer.add_vocab_size(model.hparams["vocab_size"])


def read_settings(folder, *_, **__):
    return json.loads((folder / "config.json").read_text())


# Through transformers 5.17, the converter gets other names for the layers of Nemotron-H and Qwen 4
# than their published files have, and misreads them.
conversion.ModelBase.load_hparams = staticmethod(read_settings)

for folder in folders:
    settings = read_settings(folder)
    name = conversion.get_model_architecture(settings, conversion.ModelType.TEXT)
    converter = conversion.get_model_class(name)
    if converter.supports_mtp_export:
        converter.no_mtp = not settings.get("num_nextn_predict_layers")
    # Gemma's converter cuts the embedding to the tokens that this file lists.
    tokens = {"model": {"vocab": [0] * settings["vocab_size"]}, "added_tokens": []}
    (folder / "tokenizer.json").write_text(json.dumps(tokens))
    with torch.inference_mode():
        model = converter(folder, gguf.LlamaFileType.ALL_F32, folder.with_suffix(".gguf"))
        writer = getattr(model, "impl", model)
        writer.set_vocab = lambda writer=writer: without_tokenizer(writer)
        model.write()
    (folder / "tokenizer.json").unlink()
