"""The `tenon` package, as the build has it."""

import gc
import os
import re
import signal
import subprocess
import sys
import threading
import time
import wave
import weakref

import numpy as np
import pytest
from mock_hub import Hub
from onnx_sessions import write_model
from programs import BUILD, DEVICE, SOURCE, distance, download, output

PATH = str(BUILD / "python")
sys.path.append(PATH)
pytest.importorskip("tenon._native")
import tenon  # noqa: E402

RANDOM = np.random.default_rng(1)
on_cuda = pytest.mark.skipif(not DEVICE.startswith("cuda"), reason="it needs a CUDA device")


def noise(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def lazy(data, dtype=None):
    return tenon.array(data, dtype, DEVICE)


def test_devices_and_errors():
    assert "cpu:0" in [each.id for each in tenon.devices()]
    with pytest.raises(tenon.Error, match="there is no device"):
        tenon.Context("abacus")
    with pytest.raises(tenon.Error, match=r"add\(f32\[2\], f32\[3\]\)"):
        lazy(noise(2)) + lazy(noise(3))
    with pytest.raises(tenon.Error, match="another graph or stream"):
        lazy([1.0]) + tenon.array([1.0], device=tenon.Context("cpu"))
    with pytest.raises(ValueError, match="there is no type 'f64'"):
        lazy([1], "f64")
    with pytest.raises(IndexError):
        lazy(noise(2))[2]


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: (a + b) * 2 - 1 / (abs(b) + 1) ** 2,
        lambda a, b: (a < b) & ~(a == a[0]) | (b >= 0.5),
        lambda a, b: a @ a.transpose(0, 2, 1) + (a @ b)[..., None],
        lambda a, b: a[1, ::-1, 1:4:2] - a[None, -1, :, :2] + a[:, 5:].sum(),
        lambda a, b: a.max(1, keepdims=True) + a.mean() + a.T.min(0).reshape(2, 3, 1),
        lambda a, b: a.argmax(2) + a.argmin(),
        lambda a, b: (+a % b) + a // 0.3 + a.sum((0, -1), keepdims=True) + a[:, [2, 0, -1]],
        lambda a, b: (a * 9).astype(np.int32) // -4 + (a * 9).astype(np.int32) % 4,
        lambda a, b: a[:, b.argmax() - b.argmax() - 1],
    ],
)
def test_operators_agree_with_numpy(formula):
    a, b = noise(2, 3, 4), noise(4)
    got, expected = formula(lazy(a), lazy(b)).numpy(), formula(a, b)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-5)


def test_large_integers_stay_exact():
    large = 1700000000123456789
    x = lazy(np.int64([large]))
    assert [(x - large).tolist(), (x & 2**62 - 1).tolist()] == [[0], [large]]
    assert tenon.where(x == large, 2**24 + 1, 0).tolist() == [2**24 + 1]


@pytest.mark.parametrize("index", [([0, 1], [0, 1]), (0, slice(None), [1]), (True, 0)])
def test_an_index_that_numpy_reads_otherwise_is_refused(index):
    with pytest.raises(IndexError):
        lazy(noise(2, 2, 2))[index]


def test_two_threads_share_tensors_between_two_contexts():
    contexts = [tenon.Context("cpu"), tenon.Context("cpu")]
    sums = []

    def work(source, target):
        shared = (tenon.from_dlpack(tenon.array([1], device=source), target) for _ in range(2000))
        sums.append(sum(map(int, shared)))

    threads = [threading.Thread(target=work, args=contexts[::way], daemon=True) for way in (1, -1)]
    for step in (threading.Thread.start, lambda thread: thread.join(120)):
        list(map(step, threads))
    assert sums == [2000, 2000]


def test_numpys_arrays_and_pythons_numbers_mix_in():
    a = noise(3)
    assert np.array_equal(a + lazy(a) * np.float32(2), a + a * 2)
    assert (lazy([1, 2]) / 4).tolist() == [0.25, 0.5]
    assert (lazy([1]).dtype, lazy([2**40]).dtype, lazy(1.5, "bf16").tolist()) == ("i64", "i64", 1.5)
    assert repr(lazy([1, 2])).startswith("Tensor([1, 2], i64")
    assert [int(each) for each in lazy([4, 5])] == [4, 5]


@pytest.mark.parametrize("scheme", ["q8_0", "Q4_0", "nvfp4", tenon.Scheme("i4", 32, "f16")])
def test_a_graph_with_quantized_weights_is_fused(scheme):
    weights = noise(48, 64)
    graph = tenon.Graph()
    x = graph.input("x", [graph.symbol("rows", 1, 100), 64])
    quantized = tenon.quantize(graph.constant(weights), scheme)
    graph.output("y", tenon.maximum(tenon.linear(tenon.rms_norm(x), quantized), 0))
    layer = graph.compile(DEVICE, precision="exact")
    assert [launch.ops for launch in layer.plan(1)] == ["rms_norm matmul maximum"]
    decoded = tenon.quantize(lazy(weights), scheme).astype("f32").numpy()
    assert 1e-4 < distance(decoded, weights) < 0.15
    for given in (noise(1, 64), noise(30, 64)):
        normed = given / np.sqrt((given**2).mean(1, keepdims=True) + 1e-5)
        assert distance(layer(x=given)["y"].numpy(), np.maximum(normed @ decoded.T, 0)) < 1e-5
        layer.tune(1)
    assert 0 < layer.time(3, x=noise(1, 64)) < 60
    with pytest.raises(ValueError, match="at least 1 run"):
        layer.time(0, x=noise(1, 64))
    with pytest.raises(tenon.Error, match="the input x is missing"):
        layer()
    with pytest.raises(TypeError, match="there is no input z"):
        layer(z=1)


def test_dlpack_copies_nothing_either_way_and_keeps_its_source_alive():
    source = noise(7, 5)[1:]
    alive = weakref.ref(source)
    context = tenon.Context("cpu")
    shared = tenon.from_dlpack(source, context)
    assert np.shares_memory(np.from_dlpack(shared), source)
    turned = tenon.from_dlpack(source.T, context)
    source[0, 1] = 42
    assert float(turned[1, 0]) == 42
    doubled, expected = shared * 2, source * 2
    assert np.shares_memory(np.from_dlpack(doubled), np.from_dlpack(doubled))
    result = np.from_dlpack(doubled)
    with pytest.raises(BufferError, match="gaps"):
        tenon.from_dlpack(source[:, ::2])
    del source, doubled, turned
    assert alive() is not None
    del shared, context
    assert np.array_equal(result, expected)
    del result
    gc.collect()
    assert alive() is None


@on_cuda
def test_a_torch_tensor_goes_through_a_graph_with_no_copy_and_in_order():
    import torch

    graph = tenon.Graph()
    graph.output("y", graph.input("x", [4096, 4096]) * 2)
    double = graph.compile(DEVICE)
    double(x=torch.zeros(4096, 4096, device="cuda"))
    with torch.cuda.stream(torch.cuda.Stream()):
        x = torch.ones(4096, 4096, device="cuda")
        for _ in range(20):
            x = x @ x / 4096  # still at work when Tenon takes it
        assert torch.from_dlpack(tenon.from_dlpack(x)).data_ptr() == x.data_ptr()
        y = double(x=x)["y"]
        assert torch.from_dlpack(y).data_ptr() == torch.from_dlpack(y).data_ptr()
        assert bool((torch.from_dlpack(y) == 2).all())
        assert tenon.from_dlpack(x.view(-1)[3:6]).tolist() == [1, 1, 1]


@on_cuda
def test_work_goes_to_the_applications_stream():
    import torch

    with torch.cuda.stream(stream := torch.cuda.Stream()):
        context = tenon.Context(DEVICE, stream=stream.cuda_stream)
        x = torch.arange(1 << 24, device="cuda", dtype=torch.int32)
        y = torch.from_dlpack((tenon.from_dlpack(x, context) + 1).__dlpack__(stream=-1))
        assert bool((y == x + 1).all())


def slow_product(x):
    for _ in range(30):
        x = x @ x
    return x


def test_other_threads_run_while_it_computes():
    stop, ticks = threading.Event(), []

    def tick():
        while not stop.wait(0.001):
            ticks.append(time.monotonic())

    x = slow_product(tenon.array(np.eye(512), device="cpu"))
    (thread := threading.Thread(target=tick)).start()
    start = time.monotonic()
    x.numpy()
    end = time.monotonic()
    stop.set()
    thread.join()
    assert sum(start < each < end for each in ticks) > 5


def test_threads_take_turns_on_one_context():
    x = lazy(np.ones(8))
    results = {}

    def work(number):
        results[number] = {float((x * number + i).sum()) - 8 * i for i in range(200)}

    threads = [threading.Thread(target=work, args=(number,)) for number in range(4)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert results == {number: {8 * number} for number in range(4)}


def test_ctrl_c_stops_one_long_call_and_the_context_goes_on():
    script = """
import signal, numpy as np, tenon
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts without it
graph = tenon.Graph()
x = graph.input("x", [2048, 2048])
for _ in range(5000):
    x = x @ x
graph.output("y", x)
endless = graph.compile("cpu")
endless.plan()
try:
    print("running", flush=True)
    endless(x=np.eye(2048))
except KeyboardInterrupt:
    print((tenon.array([1], device="cpu") + 1).tolist())
"""
    environment = os.environ | {"PYTHONPATH": PATH}
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "running\n"
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[0] == "[2]\n"
        finally:
            process.kill()


def test_generation_is_an_iterator_that_a_callback_can_follow_and_cancel(llama):
    stages, cancel = set(), []

    def follow(stage, done, total):
        stages.add(stage)
        return not cancel

    model = tenon.LanguageModel(llama.gguf, tenon.Context(DEVICE, progress=follow))
    expected = output("run", llama.gguf, "The quick", "-n", 16, "--device", DEVICE)
    first, other = model.generate("The quick", 16), model.generate("Another text", 16)
    assert "".join(piece for piece in first if next(other, "") is not None) + "\n" == expected
    assert stages >= {"uploading", "feeding", "running"}
    cancel.append(True)
    with pytest.raises(tenon.Error, match="cancelled"):
        next(model.generate("The quick"))
    cancel.clear()
    assert "".join(model.generate("The quick", 16)) + "\n" == expected


def run_python(*words):
    return output(*words, program=sys.executable, PYTHONPATH=PATH)


def test_the_command_is_the_program():
    assert run_python("-m", "tenon", "--version") == output("--version")


@pytest.mark.skipif(not (SOURCE / "docs").exists(), reason="there are no docs here")
def test_the_manuals_code_and_the_embeddings_example_run():
    download("HuggingFaceTB/SmolLM2-135M-Instruct")
    pages = (SOURCE / "README.md").read_text() + (SOURCE / "docs/python.md").read_text()
    assert "Paris" in run_python("-c", "".join(re.findall(r"(?s)```python\n(.*?)```", pages)))
    lines = run_python(SOURCE / "examples/embeddings.py").splitlines()
    same, alike, other = (float(line.split()[0]) for line in lines)
    assert same == 1
    assert alike > other + 0.4


@pytest.mark.skipif(not (SOURCE / "docs").exists(), reason="there are no docs here")
def test_piper_speaks_a_sentence(tmp_path):
    run_python(SOURCE / "examples/speak.py", "--ipa", "ðə skˈaɪ ɪz blˈuː.", tmp_path / "sky.wav")  # noqa: RUF001
    with wave.open(str(tmp_path / "sky.wav")) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 32768
        assert 0.7 < len(samples) / file.getframerate() < 3
        loudest = np.abs(np.fft.rfft(samples)).argmax() * file.getframerate() / len(samples)
    assert samples.std() > 0.02
    assert 100 < loudest < 1200  # a voice's first harmonics


def test_settings_may_be_lists_and_tables_and_warnings_reach_logging(caplog):
    settings = {
        "plugin_path": ["absent", BUILD / "tests/plugins/libtenon_example.so"],
        "disabled_features": ["planes", "ray_query"],
        "plugins": {"example": {"unknown": 1}},
    }
    assert tenon.Context("example", settings).device.id == "example:0"
    (record,) = (each for each in caplog.records if "plugins.example.unknown" in each.message)
    assert (record.name, record.levelname) == ("tenon", "WARNING")


TWO_OUTPUTS = """(float[batch, 4] x, int64[?] ids) => (float[batch, 4] y, float[?, 4] rows) {
  y = MatMul(x, weights)
  rows = Gather(x, ids)
}"""


def test_an_onnx_session_tells_its_shapes_and_computes_the_chosen_outputs(tmp_path):
    weights = np.arange(16, dtype=np.float32).reshape(4, 4)
    file = write_model(tmp_path / "m.onnx", TWO_OUTPUTS, weights=weights)
    whole = tenon.OnnxSession(file, DEVICE)
    assert whole.input_shapes == {"x": ("batch", 4), "ids": (None,)}
    assert whole.output_shapes == {"y": ("batch", 4), "rows": (None, 4)}
    inputs = {"x": np.eye(4, dtype=np.float32), "ids": [9]}
    with pytest.raises(tenon.Error, match="9"):
        whole(**inputs)
    part = tenon.OnnxSession(file, DEVICE, outputs=["y"])
    part.tune(**inputs)
    assert [each.ops for each in part.plan(**inputs)] == ["matmul"]
    assert {name: y.tolist() for name, y in part(**inputs).items()} == {"y": weights.tolist()}
    for outputs, cause in [(["z"], "no output z"), (["y", "y"], "twice"), ([], "at least one")]:
        with pytest.raises(tenon.Error, match=cause):
            tenon.OnnxSession(file, DEVICE, outputs=outputs)


def test_an_onnx_model_may_be_bytes(tmp_path):
    onnx = pytest.importorskip("onnx")
    sessions = []
    for factor in (1, 2):  # they must not share weights
        weights = np.full((4, 4), factor, np.float32)
        file = write_model(tmp_path / "m.onnx", TWO_OUTPUTS, weights=weights)
        sessions.append(tenon.OnnxSession(file.read_bytes(), DEVICE))
    assert [each(x=np.ones((1, 4)), ids=[0])["y"].max().item() for each in sessions] == [4, 8]
    with pytest.raises(tenon.Error, match="the model's bytes"):
        tenon.OnnxSession(file.read_bytes()[:-9], DEVICE)
    onnx.save(onnx.load(file), file, save_as_external_data=True, size_threshold=0)
    with pytest.raises(tenon.Error, match="opened by its path"):
        tenon.OnnxSession(file.read_bytes(), DEVICE)


def test_an_onnx_model_may_be_on_the_hub(tmp_path, monkeypatch):
    file = write_model(tmp_path / "m.onnx", "(float[1] x) => (float[1] y) { y = Neg(x) }")
    with Hub({"m.onnx": file.read_bytes()}) as hub:
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", hub.address)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
        session = tenon.OnnxSession("hf:owner/name/m.onnx", DEVICE)
    assert session(x=[1])["y"].tolist() == [-1]
