"""The CUDA emulator itself: the faults that it reports, and instructions against Python's."""

import math
import sys
from pathlib import Path

import numpy as np
import pytest
from programs import TEST_PLUGINS, run

EMULATOR = TEST_PLUGINS / "cuda/emulator"
THREADS = 64

pytestmark = pytest.mark.skipif(
    not (EMULATOR / "libcuda.so.1").exists(),
    reason="the CUDA plugin is not built, or NVRTC is missing",
)


def launch(source, data):
    """Returns the finished process, and the data after the kernel."""
    file = source.with_suffix(".bin")
    data.tofile(file)
    script = Path(__file__).with_name("emulated_kernel.py")
    done = run(script, EMULATOR, source, file, THREADS, program=sys.executable, timeout=60)
    return done, np.fromfile(file, data.dtype).reshape(data.shape)


PTX = """.version 8.0
.target sm_90
.address_size 64
.visible .entry probe(.param .u64 data) {
  .reg .b64 %data; .reg .b32 %r<4>; .reg .pred %p;
  .shared .align 8 .b8 tile[16]; .local .align 4 .b8 frame[8];
  ld.param.u64 %data, [data]; mov.u32 %r0, %tid.x;
  BODY
}
"""


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("frobnicate.b32 %r1, %r0;", "unknown instruction frobnicate.b32"),
        ("add.sideways.s32 %r1, %r0, 1;", "unknown instruction add.sideways.s32"),
        ("mov.u32 %r1, %nothing;", "does not know the name %nothing"),
        ("ld.global.u32 %r1, [%data+2];", "misaligned"),
        ("ld.global.v2.u32 {%r1, %r2}, [%data+4];", "misaligned"),
        ("st.global.u32 [%data+64], %r0;", "offset 64 of an allocation of 64 bytes"),
        ("ld.u32 %r1, [%data+-4];", "out of bounds"),
        ("st.shared.u32 [tile+16], %r0;", "offset 16 of 16 bytes of shared memory"),
        ("ld.local.u32 %r1, [frame+64];", "bytes of local memory"),
        ("ld.param.u32 %r1, [data+8];", "offset 8 of 8 bytes of parameters"),
        ("mbarrier.arrive.shared.b64 _, [tile];", "not initialized"),
        ("shr.u32 %r1, %r0, 5; bar.sync %r1;", "deadlock"),
        (
            "mbarrier.init.shared.b64 [tile], 1; mbarrier.try_wait.parity.b64 %p, [tile], 0;",
            "deadlock",
        ),
        ("trap;", "a thread trapped"),
    ],
)
def test_a_fault_names_its_cause_the_kernel_and_the_line(body, cause, tmp_path):
    source = tmp_path / "probe.ptx"
    source.write_text(PTX.replace("BODY", body))
    done, _ = launch(source, np.zeros(64, np.uint8))
    assert done.returncode == 1
    for part in ("kernel probe", cause, f"PTX line 8: {body}"):
        assert part in done.stderr


def evaluate(folder, c_type, inputs, expressions, declarations=""):
    """Each expression's value in each thread `t`, whose inputs are `a` and `b`."""
    stores = "".join(f"data[{i + 2}][t] = {text};\n" for i, text in enumerate(expressions))
    source = folder / "probe.cu"
    source.write_text(
        f'{declarations}\nextern "C" __global__ void probe({c_type} (*data)[{THREADS}]) {{\n'
        f"const int t = threadIdx.x; const {c_type} a = data[0][t], b = data[1][t];\n{stores}}}"
    )
    done, data = launch(source, np.pad(inputs, ((0, len(expressions)), (0, 0))))
    assert done.returncode == 0, done.stderr
    return dict(zip(expressions, data[2:], strict=True))


@pytest.mark.parametrize(("c_type", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_the_math_library_agrees_with_pythons(c_type, dtype, tmp_path):
    functions = {
        "sin(a)": lambda a, b: math.sin(a),
        "cos(a * 1048576 * 1048576)": lambda a, b: math.cos(a * 2**40),
        "tan(a)": lambda a, b: math.tan(a),
        "pow(b, a)": lambda a, b: b**a,
        "exp(a)": lambda a, b: math.exp(a),
        "log(b)": lambda a, b: math.log(b),
        "erf(a)": lambda a, b: math.erf(a),
        "tanh(a)": lambda a, b: math.tanh(a),
        "cbrt(b)": lambda a, b: b ** (1 / 3),
        "rsqrt(b)": lambda a, b: b**-0.5,
        "atan2(a, b)": math.atan2,
        "hypot(a, b)": math.hypot,
        "fmod(a, b)": math.fmod,
        "copysign(b, a)": lambda a, b: math.copysign(b, a),
        "floor(a)": lambda a, b: math.floor(a),
        "rint(a)": lambda a, b: round(a),
        "(long long)a": lambda a, b: int(a),
    }
    inputs = np.random.default_rng(0).uniform([[-6], [0.1]], 6, (2, THREADS)).astype(dtype)
    for text, got in evaluate(tmp_path, c_type, inputs, functions).items():
        wanted = [functions[text](a, b) for a, b in inputs.T.tolist()]
        np.testing.assert_allclose(got, wanted, rtol=8 * np.finfo(dtype).eps, err_msg=text)


def test_floats_round_as_their_instructions_say(tmp_path):
    through_f16 = """__device__ float through_f16(float x) {
        asm("{ .reg .b16 h; cvt.rn.f16.f32 h, %0; cvt.f32.f16 %0, h; }" : "+f"(x));
        return x;
    }"""
    random = np.random.default_rng(1)
    inputs = np.ldexp(random.uniform(-1, 1, (2, THREADS)), np.arange(THREADS) - 36).astype("f4")
    inputs[0, :6] = [65519, 65520, 2**-25, 3 * 2**-25, 2049, 2051]  # at ties and limits
    expressions = ["through_f16(a)", "__fmul_rd(a, b)", "__fmul_ru(a, b)"]
    half, down, up = evaluate(tmp_path, "float", inputs, expressions, through_f16).values()
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(half, inputs[0].astype(np.float16))
    exact = inputs.astype(np.float64).prod(axis=0)
    assert np.all((down <= exact) & (exact <= up) & (up <= np.nextafter(down, np.float32("inf"))))


def signed(value, bits):
    return (value + 2 ** (bits - 1)) % 2**bits - 2 ** (bits - 1)


def test_integer_instructions_agree_with_pythons(tmp_path):
    def dot_of_bytes(a, b):
        return sum(signed(a >> i, 8) * signed(b >> i, 8) for i in range(0, 32, 8))

    functions = {
        "a / (b >> 20)": lambda a, b: a // (b >> 20),
        "(int)a % (int)b": lambda a, b: int(math.fmod(signed(a, 32), signed(b, 32))),
        "(long long)a >> b % 64": lambda a, b: signed(a, 64) >> b % 64,
        "(signed char)(a >> 8)": lambda a, b: signed(a >> 8, 8),
        "__umul64hi(a, b)": lambda a, b: a * b >> 64,
        "__mul64hi(a, b)": lambda a, b: signed(a, 64) * signed(b, 64) >> 64,
        "__mulhi(a, b)": lambda a, b: signed(a, 32) * signed(b, 32) >> 32,
        "__mul24(a, b)": lambda a, b: signed(signed(a, 24) * signed(b, 24), 32),
        "__usad(a, b, 0)": lambda a, b: abs(a % 2**32 - b % 2**32),
        "__dp4a((int)a, (int)b, 0)": dot_of_bytes,
        "__popcll(a)": lambda a, b: a.bit_count(),
        "__clzll(a >> b % 64)": lambda a, b: 64 - (a >> b % 64).bit_length(),
        "__ffsll(a)": lambda a, b: (a & -a).bit_length(),
        "__brevll(a)": lambda a, b: int(f"{a:064b}"[::-1], 2),
        "__byte_perm(a, b, 0x7610)": lambda a, b: a & 0xFFFF | b & 0xFFFF0000,
        "__funnelshift_r(a, a >> 32, b)": lambda a, b: (a >> b % 32) % 2**32,
    }
    inputs = np.random.default_rng(2).integers(2**64, size=(2, THREADS), dtype=np.uint64)
    for text, got in evaluate(tmp_path, "unsigned long long", inputs, functions).items():
        assert got.tolist() == [functions[text](a, b) % 2**64 for a, b in inputs.T.tolist()], text


COOPERATION = """
__constant__ int primes[4] = {2, 3, 5, 7};
__device__ int lock, total;

__device__ __noinline__ int2 sum_up_to(int count) {
    int2 sum{0, count};
    for (volatile int i = 0; i <= count; i = i + 1) sum.x += i;
    return sum;
}

__device__ int sum_under_lock(int value) {
    while (atomicCAS(&lock, 0, 1) != 0) {}
    *(volatile int*)&total += value;
    atomicExch(&lock, 0);
    __syncthreads();
    return total;
}
"""


def test_threads_diverge_and_meet_again(tmp_path):
    inputs = np.random.default_rng(3).integers(20, size=(2, THREADS), dtype=np.int32)
    a = inputs[0].tolist()

    def lanes_where(t, holds):
        return signed(sum(holds(a[t & 32 | lane]) << lane for lane in range(32)), 32)

    functions = {
        "primes[a % 4]": lambda t: [2, 3, 5, 7][a[t] % 4],
        "a % 2 ? sum_up_to(a).x : sum_up_to(a + 1).y": lambda t: (
            sum(range(a[t] + 1)) if a[t] % 2 else a[t] + 1
        ),
        "__shfl_up_sync(~0u, a, 3, 16)": lambda t: a[t - 3 if t % 16 >= 3 else t],
        "__shfl_down_sync(~0u, a, 3, 8)": lambda t: a[t + 3 if t % 8 < 5 else t],
        "__shfl_sync(~0u, a, 5, 8)": lambda t: a[t & ~7 | 5],
        "t % 2 ? __shfl_xor_sync(0xaaaaaaaa, a, 2) : 0": lambda t: t % 2 * a[t ^ 2],
        "__ballot_sync(~0u, a > 9)": lambda t: lanes_where(t, lambda x: x > 9),
        "__match_any_sync(~0u, a)": lambda t: lanes_where(t, lambda x: x == a[t]),
        "__reduce_min_sync(~0u, a - 9)": lambda t: min(a[t & 32 :][:32]) - 9,
        "__syncthreads_count(a > 9)": lambda t: sum(x > 9 for x in a),
        "__syncthreads_and(a >= 0)": lambda t: 1,
        "sum_under_lock(a)": lambda t: sum(a),
    }
    for text, got in evaluate(tmp_path, "int", inputs, functions, COOPERATION).items():
        assert got.tolist() == [functions[text](t) for t in range(THREADS)], text
