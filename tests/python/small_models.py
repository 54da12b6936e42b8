"""Small models with seeded random weights, made by transformers and written as GGUF by gguf."""

import re

import gguf
import numpy as np
import torch
import transformers

VOCABULARY = 384
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 128,
    "intermediate_size": 352,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500000.0,
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
YARN_ROPE = {
    "rope_type": "yarn",
    "rope_theta": 1e6,
    "factor": 4.0,
    "original_max_position_embeddings": 256,
}

VARIANTS = {
    "llama2": ("llama", {"num_key_value_heads": 4}),
    "llama2_linear": (
        "llama",
        {"rope_parameters": {"rope_type": "linear", "rope_theta": 1e4, "factor": 2.0}},
    ),
    "llama3": ("llama", {"rope_parameters": LLAMA3_ROPE, "head_dim": 64, "rms_norm_eps": 1e-5}),
    "mistral": ("mistral", {"sliding_window": 9}),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}),
    "qwen2_yarn": ("qwen2", {"rope_parameters": YARN_ROPE}),
    "qwen3": ("qwen3", {"head_dim": 128}),
    "smollm2": (
        "llama",
        {
            "hidden_size": 192,
            "num_attention_heads": 3,
            "num_key_value_heads": 1,
            "tie_word_embeddings": True,
        },
    ),
    "smollm3": ("smollm3", {"num_hidden_layers": 4}),
    "gpt2": ("gpt2", {"n_inner": 512}),
}


def make(variant, **changes):
    kind, settings = VARIANTS[variant]
    settings = SIZES | settings | changes
    config = transformers.AutoConfig.for_model(
        kind, **{k: v.copy() if isinstance(v, dict) else v for k, v in settings.items()}
    )
    model = transformers.AutoModelForCausalLM.from_config(
        config, attn_implementation="eager"
    ).eval()
    # The usual initialization leaves biases zero, norms one and attention flat, which hides faults.
    generator = torch.Generator().manual_seed(7)
    for name, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        is_norm = parameter.ndim == 1 and name.endswith("weight")
        parameter.data = 1 + noise / 5 if is_norm else noise / 10
    return model


def tokens(count):
    return np.random.default_rng(count).integers(VOCABULARY, size=count).tolist()


def reference(model, ids):
    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0].double().numpy()


def add_settings(writer, config):
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_head_count(config.num_attention_heads)
    if config.model_type == "gpt2":
        writer.add_feed_forward_length(config.n_inner)
        writer.add_layer_norm_eps(config.layer_norm_epsilon)
        return
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    if getattr(config, "head_dim", None):
        writer.add_key_length(config.head_dim)
    if config.model_type == "mistral":
        writer.add_sliding_window(config.sliding_window)
    rope = config.rope_parameters
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(rope["rope_type"]))
        writer.add_rope_scaling_factor(rope["factor"])
        writer.add_rope_scaling_orig_ctx_len(rope.get("original_max_position_embeddings", 1))


def write_gguf(model, path, matrix_type="F32", extend=None, **options):
    """Also rounds the model's own matrices to what the file holds."""
    config = model.config
    architecture = "llama" if config.model_type == "mistral" else config.model_type
    writer = gguf.GGUFWriter(path, architecture, **options)
    add_settings(writer, config)
    if getattr(config, "rope_parameters", None) and config.rope_parameters["rope_type"] == "llama3":
        scaled = model.model.rotary_emb.inv_freq.double().numpy()
        plain = config.rope_parameters["rope_theta"] ** (-np.arange(len(scaled)) / len(scaled))
        writer.add_tensor("rope_freqs.weight", (plain / scaled).astype(np.float32))
    known = next(key for key, name in gguf.MODEL_ARCH_NAMES.items() if name == architecture)
    names = gguf.get_tensor_name_map(known, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        values = parameter.data.numpy()
        if re.search(r"\.c_\w+\.weight", name):
            values = values.T
        kind = gguf.GGMLQuantizationType[matrix_type if values.ndim == 2 else "F32"]
        stored = gguf.quants.quantize(np.ascontiguousarray(values), kind).copy()
        values[...] = gguf.quants.dequantize(stored, kind)
        if architecture in ("llama", "smollm3") and re.search("[qk]_proj", name):
            heads = config.num_attention_heads if "q_proj" in name else config.num_key_value_heads
            halves = np.arange(len(stored)).reshape(heads, 2, -1)
            stored = stored[halves.transpose(0, 2, 1).ravel()]
        writer.add_tensor(
            names.get_name(name, try_suffixes=(".weight", ".bias")), stored, raw_dtype=kind
        )
    if extend:
        extend(writer)
    return finish(writer, path)


def finish(writer, path):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
