"""A running `tenon serve`, and a model whose answers are known beforehand."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
from programs import DEVICE, PLUGINS, TENON, TEST_PLUGINS
from safetensors.numpy import save_file
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers

END = "<|im_end|>"
MARKUP = " <img src=x onerror=alert(1)>\n\ndata: [DONE]\u2028é"
GREETING = f"Hello{MARKUP}!"
ARGUMENTS = {"city": "Oslo"}
CALL = json.dumps({"name": "weather", "arguments": ARGUMENTS})
LETTERS = "abcdefghijklmnopqrstuvwxyz"
# Each token is followed by the next of its script. The letters never end.
SCRIPTS = [
    ["<think>", "Hmm", "</think>", "Hello"],
    ["<|answer|>", "Hello", MARKUP, "!", END],
    ["<|act|>", "<tool_call>", CALL, "</tool_call>", END],
    [*LETTERS, "a"],
]
TEMPLATE = """{{ tools | tojson if tools }}{% for m in messages %}
{{ raise_exception("refused: " ~ messages | tojson) if m.content == "show" }}
<|im_start|>{{ m.role }}:{{ m.content }}{% for call in m.tool_calls %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant:
{% if enable_thinking %}<think>{% elif tools and messages[-1].role == "user" %}<|act|>
{%- else %}<|answer|>{% endif %}{% endif %}"""
WIDTH = 320


def write_scripted_model(folder):
    """A Llama whose layer adds nothing, so that its next token depends only on the last."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({each: i for i, each in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([END, "<|im_start|>", "<|answer|>", "<|act|>"])
    phrases = [each for script in SCRIPTS for each in script if tokenizer.token_to_id(each) is None]
    tokenizer.add_tokens([AddedToken(each, normalized=False) for each in dict.fromkeys(phrases)])
    size, number = tokenizer.get_vocab_size(), tokenizer.token_to_id

    following = np.full(size, number("a"))
    for script in SCRIPTS:
        following[[*map(number, script[:-1])]] = [*map(number, script[1:])]
    output = np.zeros((size, WIDTH))
    output[following, np.arange(size)] = 1
    shapes = {f"self_attn.{each}_proj": (32, WIDTH) for each in "qkv"}
    shapes |= {f"mlp.{each}_proj": (32, WIDTH) for each in ("gate", "up")}
    shapes |= {"self_attn.o_proj": (WIDTH, 32), "mlp.down_proj": (WIDTH, 32)}
    shapes |= {"input_layernorm": WIDTH, "post_attention_layernorm": WIDTH}
    weights = {f"model.layers.0.{name}": np.zeros(shape) for name, shape in shapes.items()}
    weights |= {"model.embed_tokens": np.eye(size, WIDTH), "model.norm": np.ones(WIDTH)}
    weights["lm_head"] = output
    config = {"model_type": "llama", "vocab_size": size, "hidden_size": WIDTH, "head_dim": 32}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 32}
    config |= {"max_position_embeddings": 1 << 17, "eos_token_id": number(END)}

    folder.mkdir()
    tensors = {f"{name}.weight": each.astype(np.float32) for name, each in weights.items()}
    save_file(tensors, folder / "model.safetensors")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def write_lookup(folder, table, scripted, name="input_ids", shape=("batch", "length")):
    """An encoder whose states are the rows of a table."""
    make, integers = onnx.helper, onnx.TensorProto.INT64
    kind = make.np_dtype_to_tensor_dtype(table.dtype)
    graph = make.make_graph(
        [make.make_node("Gather", ["table", name], ["states"])],
        "lookup",
        [make.make_tensor_value_info(x, integers, shape) for x in (name, "attention_mask")],
        [make.make_tensor_value_info("states", kind, [*shape, table.shape[1]])],
        [onnx.numpy_helper.from_array(table, "table")],
    )
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)]), folder / "m.onnx")
    if scripted:
        (folder / "tokenizer.json").write_bytes((scripted / "tokenizer.json").read_bytes())
    return folder / "m.onnx"


def letters_after(letter, count):
    return "".join(LETTERS[(LETTERS.index(letter) + 1 + i) % 26] for i in range(count))


def with_second_device(lost_if=""):
    """The variables that add `failing:0`, a CPU that is lost once that file exists."""
    return {
        "TENON_PLUGIN_PATH": TEST_PLUGINS / "failing",
        "TENON_TEST_DONOR": PLUGINS / "libtenon_cpu.so",
        "TENON_TEST_LOSE_DEVICE": lost_if,
    }


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.01)
    return result


def events_of(body):
    """The data of a whole stream's events."""
    lines = [line for line in body.decode().splitlines() if line.startswith("data: ")]
    return [line[6:] if line == "data: [DONE]" else json.loads(line[6:]) for line in lines]


def error_of(response, status):
    """The message of an error, which must be in OpenAI's form."""
    assert response.status == status, response.body
    assert response.getheader("Content-Type") == "application/json"
    error = json.loads(response.body)["error"]
    assert set(error) == {"message", "type", "param", "code"}
    return error["message"]


def response_on(link, method="POST"):
    response = http.client.HTTPResponse(link, method=method)
    response.begin()
    response.body = response.read()
    return response


class Server:
    def __init__(self, process, log):
        self.process, self.log_file = process, log
        line = process.stdout.readline()
        assert line.startswith("http://"), self.log()
        self.port = int(line.rsplit(":", 1)[1])
        self.url = f"http://127.0.0.1:{self.port}"

    def log(self):
        return Path(self.log_file.name).read_text()

    def client(self, key="none"):
        """OpenAI's, which checks each response against its types."""
        import openai

        return openai.OpenAI(
            base_url=f"{self.url}/v1",
            api_key=key,
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=False),
            _strict_response_validation=True,
        )

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)

    def message(self, path, body=None, method=None, **headers):
        """A request's bytes. An underscore in a header's name stands for a hyphen."""
        data = (
            body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
        )
        headers = {"Host": f"127.0.0.1:{self.port}", "Content_Length": len(data)} | headers
        lines = [f"{method or ('GET' if body is None else 'POST')} {path} HTTP/1.1"]
        lines += [f"{k.replace('_', '-')}: {v}" for k, v in headers.items() if v is not None]
        return "\r\n".join([*lines, "", ""]).encode() + data

    def send(self, data, method="POST"):
        with self.connect() as link:
            link.sendall(data)
            return response_on(link, method)

    def request(self, path, body=None, method=None, **headers):
        return self.send(self.message(path, body, method, **headers), method)

    def ask(self, path, body=None, **headers):
        response = self.request(path, body, **headers)
        assert response.status == 200, response.body
        return json.loads(response.body)

    def begin(self, **members):
        """A stream of letters whose first has come. Closing the response leaves the server."""
        body = {"prompt": "a", "max_tokens": -1, "stream": True} | members
        with self.connect() as link:
            link.sendall(self.message("/v1/completions", body))
            response = http.client.HTTPResponse(link)
        response.begin()
        assert response.status == 200
        return response

    def metrics(self):
        """By the name without `tenon_`, followed by the labels' values."""
        samples = re.findall(r"(?m)^tenon_(\w+)(.*) (\S+)$", self.request("/metrics").body.decode())
        return {
            " ".join([name, *re.findall('"(.*?)"', labels)]): float(value)
            for name, labels, value in samples
        }

    def is_idle(self):
        now = self.metrics()
        names = ("open_requests", "running_sequences", "waiting_sequences", "cache_used_pages")
        return not any(now[name] for name in names)


@contextlib.contextmanager
def serving(model, *words, device=DEVICE, **variables):
    """At its end the server must stop cleanly, unless the test has seen it end."""
    command = [TENON, "serve", model, "--port", 0, "--device", device, "--threads", 1, *words]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(
            [*map(str, command)],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            server = Server(process, log)
            yield server
            if process.returncode is None:
                process.terminate()
                assert process.wait(60) == 0, server.log()
        finally:
            process.kill()
