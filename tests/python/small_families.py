"""Families with experts, recurrent or sliding layers, at small odd sizes with seeded weights."""

import copy
import functools
import json

import torch
import transformers
from small_models import VOCABULARY

WINDOW = 9
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 96,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "head_dim": 24,
    "max_position_embeddings": 1024,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "original_max_position_embeddings": 32}
EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 32}
DELTA_RULE = {
    "head_dim": 32,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "num_hidden_layers": 3,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e4,
        "partial_rotary_factor": 0.25,
        "mrope_section": [2, 1, 1],
    },
}
GEMMA4 = {
    "sliding_window": WINDOW,
    "global_head_dim": 48,
    "final_logit_softcapping": 3.0,
    "vocab_size_per_layer_input": VOCABULARY,
}
ROUTED = {
    "n_routed_experts": 6,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "routed_scaling_factor": 1.8,
}
MAMBA = {
    "mamba_num_heads": 6,
    "mamba_head_dim": 32,
    "ssm_state_size": 12,
    "n_groups": 2,
    "chunk_size": 16,
    # transformers makes it a floor in prompts, though not in decoding.
    "time_step_min": 1e-9,
}

# Each is a model_type and its settings. None removes one of SIZES.
FAMILIES = {
    "qwen3_moe": ("qwen3_moe", EXPERTS | {"norm_topk_prob": True}),
    "qwen3_5": ("qwen3_5_text", DELTA_RULE | {"tie_word_embeddings": True}),
    "qwen3_5_moe": (
        "qwen3_5_moe_text",
        DELTA_RULE | EXPERTS | {"shared_expert_intermediate_size": 64, "intermediate_size": None},
    ),
    "gpt_oss": (
        "gpt_oss",
        {
            "intermediate_size": 64,
            "num_local_experts": 5,
            "num_experts_per_tok": 2,
            "sliding_window": WINDOW,
            "rope_parameters": YARN | {"factor": 32.0, "truncate": False},
        },
    ),
    "gemma3": (
        "gemma3_text",
        {
            "num_hidden_layers": 6,
            "sliding_window": WINDOW,
            "query_pre_attn_scalar": 24,
            "rope_parameters": {
                "full_attention": {"rope_type": "linear", "rope_theta": 1e6, "factor": 8.0},
                "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
            },
        },
    ),
    "gemma4": (
        "gemma4_text",
        GEMMA4
        | {
            "num_hidden_layers": 4,
            "layer_types": ["sliding_attention", "full_attention"] * 2,
            "hidden_size_per_layer_input": 32,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
        },
    ),
    "gemma4_moe": (
        "gemma4_text",
        GEMMA4
        | {
            "layer_types": ["sliding_attention", "full_attention"],
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 7,
            "top_k_experts": 3,
            "moe_intermediate_size": 32,
        },
    ),
    "phi3": (
        "phi3",
        {
            "head_dim": None,
            "sliding_window": WINDOW,
            "original_max_position_embeddings": 32,
            "rope_parameters": {
                "rope_type": "longrope",
                "rope_theta": 1e4,
                "partial_rotary_factor": 0.75,
                "short_factor": [1.0, 1.1, 1.2, 1.3, 1.4, 1.5],
                "long_factor": [1.0, 2.0, 3.0, 5.0, 8.0, 13.0],
            },
        },
    ),
    "mixtral": ("mixtral", {"num_local_experts": 5, "intermediate_size": 64}),
    "ministral3": (
        "ministral3",
        {
            "rope_parameters": YARN
            | {"factor": 32.0, "mscale": 1.0, "mscale_all_dim": 1.0, "llama_4_scaling_beta": 0.3}
        },
    ),
    "glm4_moe_lite": (
        "glm4_moe_lite",
        ROUTED
        | {
            "head_dim": None,
            "num_key_value_heads": 6,
            "q_lora_rank": 64,
            "kv_lora_rank": 32,
            "qk_rope_head_dim": 8,
            "qk_nope_head_dim": 32,
            "v_head_dim": 16,
            "first_k_dense_replace": 1,
        },
    ),
    "lfm2": (
        "lfm2",
        {
            "head_dim": None,
            "num_hidden_layers": 3,
            "layer_types": ["conv", "full_attention", "conv"],
            "block_multiple_of": 32,
        },
    ),
    "nemotron_h": (
        "nemotron_h",
        MAMBA | {"num_hidden_layers": None, "hybrid_override_pattern": "M-*M"},
    ),
    "nemotron_h_moe": (
        "nemotron_h",
        MAMBA
        | ROUTED
        | {
            "num_hidden_layers": None,
            "hybrid_override_pattern": "ME*",
            "moe_shared_expert_intermediate_size": 64,
            "moe_latent_size": 64,
        },
    ),
    "qwen4_exp": (
        "qwen4_exp_text",
        DELTA_RULE
        | EXPERTS
        | {
            "shared_expert_intermediate_size": 64,
            "intermediate_size": None,
            "output_gate_type": "sigmoid",
            "hc_count": 3,
            "hc_lowrank": 32,
            "indexer_n_heads": 8,
            "indexer_kv_heads": 1,
            "indexer_head_dim": 16,
            "indexer_budget": 12,
            "indexer_compress_ratio": 4,
            "ple_layer_ids": [3],
            "ple_embed_dim": 128,
            "heads_per_ngram": 2,
            "ngram_vocab_size_base": 101,
            "split_ngram_parts": 4,
        },
    ),
}


def config_of(family, **changes):
    kind, settings = FAMILIES[family]
    settings = {key: each for key, each in (SIZES | settings | changes).items() if each is not None}
    return transformers.AutoConfig.for_model(kind, **copy.deepcopy(settings))


def seeded(model):
    """The usual initialization leaves biases zero and routers flat, which hides faults."""
    generator = torch.Generator().manual_seed(7)
    for name, tensor in model.state_dict().items():
        if not tensor.is_floating_point():
            continue
        noise = torch.randn(tensor.shape, generator=generator)
        if tensor.ndim == 1:
            tensor += noise / 5
        else:
            tensor.copy_(noise / (2 if "conv" in name.split(".")[-2] else 10))
    return model.eval()


def make(family, **changes):
    torch.manual_seed(7)
    return seeded(
        transformers.AutoModelForCausalLM.from_config(
            config_of(family, **changes),
            attn_implementation="eager",
            experts_implementation="eager",
        )
    )


cached = functools.cache(make)


def edit_config(folder, **changes):
    """A change to None removes the setting."""
    file = folder / "config.json"
    config = json.loads(file.read_text()) | changes
    removed = [key for key, value in changes.items() if value is None]
    file.write_text(json.dumps({key: config[key] for key in config if key not in removed}))


def save(model, folder):
    """As published checkpoints are, where transformers would save other settings than they have."""
    model.save_pretrained(folder)
    config = model.config
    if config.model_type == "qwen4_exp_text":
        kinds = [each.replace("qwen_sparse", "full") for each in config.layer_types]
        edit_config(folder, layer_types=kinds)
    if config.model_type == "nemotron_h":
        edit_config(
            folder,
            hybrid_override_pattern=config.hybrid_override_pattern,
            num_hidden_layers=config.num_hidden_layers,
            layers_block_type=None,
        )
        if "moe" not in config.layer_types:
            edit_config(folder, num_experts_per_tok=None)
    return folder
