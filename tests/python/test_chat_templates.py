"""Real chat templates against transformers."""

import re

import conversations
import llama_source
import pytest
import small_tokenizers
import transformers
from conversations import applied
from programs import Tokenizer, download

# Python prints these with their addresses.
ADDRESS = re.compile(r"<(built-in method|generator object) [^>]* at 0x[0-9a-f]+>")


@pytest.fixture(scope="module")
def sources():
    paths = sorted((llama_source.models_folder() / "templates").glob("*.jinja"))
    assert len(paths) == 82
    return {path.stem: path.read_text() for path in paths}


def pair_for(source, folder):
    """Tenon's and transformers' tokenizer. What the template spells like <|this|> is special."""
    tokenizer = small_tokenizers.byte_level("qwen2", 300)
    tokenizer.add_special_tokens(sorted(set(re.findall(r"<[|｜][\w▁]+[|｜]>|</?s>", source))))
    tokenizer.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>", "[INST]", "\n\n"])
    theirs = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=source
    )
    theirs.save_pretrained(folder)
    return Tokenizer(folder), theirs


def outcome(render):
    try:
        return render()
    except Exception as error:
        return error


def test_every_template_gives_transformers_prompt_or_fails_where_it_does(sources, tmp_path):
    differences, rendered = [], 0
    for name, source in sources.items():
        ours, theirs = pair_for(source, tmp_path)
        for shape, conversation in conversations.ALL.items():
            before = outcome(lambda: applied(theirs, conversation, tokenize=False))  # noqa: B023
            got = outcome(lambda: ours.render_chat(conversation))  # noqa: B023
            if isinstance(before, Exception) or isinstance(got, Exception):
                if not (isinstance(before, Exception) and isinstance(got, RuntimeError)):
                    differences.append((name, shape, before, got))
                continue
            rendered += 1
            # A template may print the time.
            expected = before if got[0] == before else applied(theirs, conversation, tokenize=False)
            expected = ADDRESS.sub(r"<\1>", expected)
            if got != (expected, theirs.encode(expected, add_special_tokens=False)):
                differences.append((name, shape, expected, got[0]))
    print(f"{rendered} of {len(sources) * len(conversations.ALL)} render")
    assert not differences, [each[:2] for each in differences]
    assert rendered > 1500


def test_no_template_lets_a_conversation_spell_a_special_token(sources, tmp_path):
    """<|fim_pad|> ends every text, in a value or a key, that does not steer the template."""

    def marked(value, key=""):
        if isinstance(value, dict):
            renames = key in ("arguments", "properties") and "city" in value
            return {
                marked(name) if renames else name: marked(each, name)
                for name, each in value.items()
            }
        if isinstance(value, list):
            return [marked(each) for each in value]
        keeps = key in ("role", "type", "id", "tool_call_id") or not isinstance(value, str)
        return value if keeps else value + "<|fim_pad|>"

    spelled = 0
    for name, source in sources.items():
        ours, theirs = pair_for(source + "{# <|fim_pad|> #}", tmp_path)
        token = theirs.convert_tokens_to_ids("<|fim_pad|>")
        for shape, conversation in conversations.ALL.items():
            got = outcome(lambda: ours.render_chat(marked(conversation)))  # noqa: B023
            if not isinstance(got, Exception):
                spelled += "<|fim_pad|>" in got[0]
                assert token not in got[1], (name, shape)
                assert ours.decode(got[1], keep_special=True) == got[0], (name, shape)
    assert spelled > 1400


@pytest.mark.parametrize(
    ("name", "end", "others"),
    [
        ("Qwen-Qwen3-0.6B", "<|im_end|>", ["<|im_start|>", "</think>"]),
        ("meta-llama-Llama-3.1-8B-Instruct", "<|eot_id|>", ["<|start_header_id|>"]),
        ("microsoft-Phi-3.5-mini-instruct", "<|end|>", ["<|user|>"]),
        ("NousResearch-Hermes-3-Llama-3.1-8B-tool_use", "<|im_end|>", ["<|im_start|>"]),
        ("Kimi-K3", "<|end_of_msg|>", ["<|close|>", "<|sep|>"]),
        ("thinkingmachines-Inkling", "<|content_model_end_sampling|>", ["<|end_message|>"]),
        ("upstage-Solar-Open-100B", "</s>", ["<|end|>", "<|begin|>", "<|content|>"]),
        ("GLM-4.6", "<|user|>", ["<|assistant|>"]),
        ("openai-gpt-oss-120b", "<|return|>", ["<|end|>", "<|start|>"]),
    ],
)
def test_a_turn_ends_with_what_the_template_writes_after_it(sources, name, end, others, tmp_path):
    ours, theirs = pair_for(sources[name], tmp_path)
    assert ours.is_end(theirs.convert_tokens_to_ids(end))
    assert not any(map(ours.is_end, theirs.convert_tokens_to_ids(others)))


def test_a_real_tokenizer_gives_transformers_ids(sources):
    folder = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    ours, theirs = Tokenizer(folder), transformers.AutoTokenizer.from_pretrained(folder)
    for source in (theirs.chat_template, sources["Qwen-Qwen3-0.6B"]):
        changed = ours.with_template(source)
        for conversation in conversations.ALL.values():
            expected = outcome(lambda: applied(theirs, conversation, chat_template=source))  # noqa: B023
            if not isinstance(expected, Exception):
                assert changed.render_chat(conversation)[1] == expected
