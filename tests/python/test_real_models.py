"""Published weights and tokenizers against transformers. Skipped where they cannot be had."""

import platform

import gguf
import pytest
import small_models
import small_tokenizers
import tokenizers
import torch
import transformers
from programs import Session, Tokenizer, distance, download, logits, output

MODELS = {"HuggingFaceTB/SmolLM2-135M-Instruct": "smollm", "openai-community/gpt2": "gpt-2"}
PROMPT = "In a distant valley, where the river bends twice before it reaches the sea, there"


@pytest.mark.parametrize("name", MODELS)
def test_logits_and_32_greedy_tokens_match(name, tmp_path):
    folder = download(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer.encode(PROMPT)
    whole = model.generate(
        torch.tensor([prompt]), do_sample=False, min_new_tokens=32, max_new_tokens=32
    )[0].tolist()
    expected = small_models.reference(model, whole)
    for way in ((), ("--step",)):
        error = distance(logits(folder, whole, tmp_path, *way, device="cpu"), expected)
        print(f"{name} {way}: {error:.1e}")
        assert error < 1e-3

    session = Session(folder)
    session.feed(prompt)
    for token in whole[len(prompt) :]:
        assert session.likeliest() == token
        session.feed([token])
    text = output("run", folder, PROMPT, "-n", 32, "--raw", "--device", "cpu")
    assert text == tokenizer.decode(whole[len(prompt) :]) + "\n"


def test_quantized_weights_stay_near_exact_on_a_run_of_special_tokens(tmp_path):
    """These tokens give outliers, which activations of 8 bits turn into errors of 48%, and an
    f16 cache into 4%."""
    model = tmp_path / "q8_0.gguf"
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    output("quantize", folder, "--type", "q8_0", "--output", model)
    tiers = ("avx2", "amx") if platform.machine() == "x86_64" else ("baseline",)
    # The longer run has enough rows for AMX.
    for tokens, way in ((range(1, 17), ()), (range(2, 18), ("--step",)), (range(2, 34), ())):
        exactly = ("--precision=exact", "--cache-type=f32")
        exact = logits(model, tokens, tmp_path, *exactly, device="cpu")
        for tier in tiers:
            got = logits(model, tokens, tmp_path, *way, device="cpu", TENON_PLUGINS_CPU_TIER=tier)
            assert distance(got, exact) < 0.03, (tokens, way, tier)


@pytest.mark.parametrize("name", MODELS)
def test_every_layer_of_an_ordinary_model_can_have_an_f16_cache(name, tmp_path):
    folder = download(name)
    config = transformers.AutoConfig.from_pretrained(folder)
    heads = config.num_attention_heads
    width = config.hidden_size // heads * getattr(config, "num_key_value_heads", heads)
    output("quantize", folder, "--type", "q4_0", "--output", tmp_path / "model.gguf")
    session = Session(tmp_path / "model.gguf", f16_cache=True)
    session.feed([1])
    assert session.cache_bytes() == config.num_hidden_layers * 2 * width * 2


@pytest.mark.parametrize(("name", "style"), MODELS.items())
def test_token_ids_match_on_1000_lines(name, style, tmp_path):
    folder = download(name)
    theirs = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    writer = gguf.GGUFWriter(tmp_path / "vocabulary.gguf", "llama")
    small_tokenizers.add_to_gguf(writer, theirs, style)
    for path in (folder, small_models.finish(writer, tmp_path / "vocabulary.gguf")):
        ours = Tokenizer(path)
        for line in small_tokenizers.lines():
            assert ours.encode(line) == theirs.encode(line).ids, line


def test_a_chat_is_encoded_as_the_template_would():
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    turns = [
        {"role": role, "content": f"Said by {role}."}
        for role in ("system", "user", "assistant", "user")
    ]
    for chat in (turns, turns[1:]):
        expected = theirs.apply_chat_template(chat, add_generation_prompt=True, return_dict=False)
        assert Tokenizer(folder).encode_chat(chat) == expected


def test_a_chat_remembers_earlier_turns():
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    answers = output(
        "run", folder, "-n", 24, stdin="My cat is called Biscuit.\nWhat is my cat called?\n"
    )
    assert "Biscuit" in answers.splitlines()[-1]
