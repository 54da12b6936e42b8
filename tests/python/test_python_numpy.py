"""The `tenon` package's operators, reductions and indices, against NumPy 2."""

import gc
import itertools
import operator
import sys
import weakref

import numpy as np
import pytest
from programs import BUILD, DEVICE

sys.path.append(str(BUILD / "python"))
pytest.importorskip("tenon._native")
import tenon  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32"]
NARROWED = {"float64": "float32", "uint64": "int64"}  # Tenon has neither
REALS = [0.0, -0.0, 1, -1, 2, 0.1, -7.5, 50, -101, 300, np.inf, -np.inf, np.nan]
SCALARS = [
    *(True, 0, 2, -3, 50, 300, 2**40, 2**62 + 1, 2.0, 0.5, 0.1, -7.5, np.inf, np.nan),
    *(np.bool_(True), np.int8(-3), np.uint8(200), np.int64(7), np.float16(0.1), np.float32(2.5)),
]
ARITHMETIC = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow"]
BITWISE = ["and_", "or_", "xor", "lshift", "rshift"]
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]
# Each kernel of another device is compiled, which takes a while.
STEP = 1 if DEVICE == "cpu" else 37


def lazy(data):
    return tenon.array(data, device=DEVICE) if isinstance(data, np.ndarray) else data


def samples(dtype, seed, bound=2**63):
    random = np.random.default_rng(seed)
    if dtype.startswith(("float", "bool")):
        return random.choice(REALS, 200).astype(dtype)
    least, most = max(np.iinfo(dtype).min, -bound), min(np.iinfo(dtype).max, bound)
    edges = [least, most, 0, 1, 2, 3, 7, 50, 100, max(least, -1), max(least, -101)]
    any_at_all = random.integers(least, most, 50, dtype, endpoint=True)
    return random.permutation(
        np.concatenate([random.choice(np.array(edges, dtype), 150), any_at_all])
    )


def check(formula, *operands, peer=None, tolerance=0):
    """The same type, shape and elements, or an error where NumPy has one."""
    try:
        expected = np.asarray((peer or formula)(*operands))
    except (TypeError, ValueError, OverflowError, IndexError) as error:
        kinds = (
            (TypeError, tenon.Error) if isinstance(error, TypeError) else type(error).__mro__[:-3]
        )
        with pytest.raises(kinds):
            formula(*map(lazy, operands)).numpy()
        return
    got = formula(*map(lazy, operands)).numpy()
    if expected.dtype.name == "float64":
        tolerance = max(tolerance, 3e-7)
    expected = expected.astype(NARROWED.get(expected.dtype.name, expected.dtype))
    told = [getattr(each, "dtype", each) for each in operands]
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), told
    if got.dtype.kind != "f":
        np.testing.assert_array_equal(got, expected, str(told))
        return
    tolerance = max(tolerance, 3e-7 if DEVICE != "cpu" else 0)
    tolerance = 1e-3 if tolerance and got.dtype == "float16" else tolerance
    np.testing.assert_allclose(got, expected, tolerance, 1e-37, err_msg=str(told))


def operands_for(name):
    for a, b in itertools.product(TYPES, TYPES + SCALARS):
        # Where NumPy's result is a float64, the integers are those that f32 holds.
        real = isinstance(b, float | np.floating) or "float" in a + str(b)
        bound = 2**12 if real and name not in COMPARISONS else 2**63
        x, y = samples(a, 1, bound), samples(b, 2, bound) if isinstance(b, str) else b
        if name in ("floordiv", "mod") and "float" not in a and repr(b) == "0.1":
            continue  # which f32 and float64 round to either side of a divisor of each integer
        if (name, a, repr(b)) == ("pow", "bool", "2"):
            continue  # NumPy's shortcut for squares gives int8, where its power gives int64
        yield x, y
        if not isinstance(b, str):
            yield y, x
        elif name == "pow" and "int" in b:
            yield x, np.maximum(y, 0)


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE + COMPARISONS)
def test_each_operator_on_each_pair_of_types_and_scalars(name):
    for a, b in itertools.islice(operands_for(name), 0, None, STEP):
        check(getattr(operator, name), a, b, tolerance=2e-5 if name == "pow" else 0)


def test_results_that_a_narrow_type_would_spoil():
    assert (lazy(np.uint8([100, 200])) * 2.0).tolist() == [200, 400]
    assert int(lazy(np.int32([2**30] * 4)).sum()) == 2**32
    assert (lazy(np.int8([-101])) // 50).tolist() == [-3]
    assert (lazy(np.float32([-7.5])) // np.inf).tolist() == [-1]
    assert [each.tolist() for each in divmod(7, lazy(np.int32([2, -2])))] == [[3, -4], [1, -1]]
    odd = lazy(np.int32([2**24 + 1]))
    assert [(odd % 2.0).tolist(), (odd == lazy(np.float32([2**24]))).tolist()] == [[1], [False]]
    assert np.signbit((lazy(np.float32([4, -4])) % lazy(np.float32([-2, 2]))).numpy()).tolist() == [
        1,
        0,
    ]
    assert (tenon.array([0.1], "bf16", DEVICE) == 0.1).tolist() == [True]
    assert tenon.array([2.0**24 + 1], "i32", DEVICE).tolist() == [2**24 + 1]
    with pytest.raises(OverflowError):
        tenon.array([2**32 + 1], "i32", DEVICE)


def test_the_integers_of_python_are_i64():
    x = tenon.array([100_000], device=DEVICE)
    results = [x * x, x << 33, x[None] @ x, tenon.where(x > 0, 100_000, 0) * 100_000]
    assert [each.tolist() for each in results] == [[10**10], [100_000 << 33], [10**10], [10**10]]
    assert x.astype("int32").dtype == "i32"


def test_an_input_takes_the_integers_that_fit_it():
    graph = tenon.Graph()
    graph.output("y", graph.input("x", [2], "i32") + 1)
    run = graph.compile(DEVICE)
    for given in ([1, 2], [1.0, 2.0], np.uint8([1, 2]), tenon.array([1, 2], device=DEVICE)):
        assert run(x=given)["y"].tolist() == [2, 3]
    with pytest.raises(OverflowError, match=str(2**31)):
        run(x=np.array([1, 2**31]))
    with pytest.raises(ValueError, match="whole numbers"):
        run(x=[1.5, 2])


def test_attention_with_a_scale_of_zero_is_a_mean():
    keys = lazy(np.eye(2, dtype=np.float32).reshape(1, 2, 1, 2))
    assert tenon.attention(keys[:, :1], keys, keys, scale=0).reshape(2).tolist() == [0.5, 0.5]


@pytest.mark.parametrize("dtype", TYPES)
def test_functions_promote(dtype):
    x, mask = samples(dtype, 1, 2**12), samples("bool", 2)
    for function in (operator.neg, operator.invert, abs):
        check(function, x)
    for name in ("sqrt", "tanh"):
        check(getattr(tenon, name), x, peer=getattr(np, name), tolerance=1e-5)
    for other in [*(samples(each, 3, 2**12) for each in TYPES), 2, 2.5, np.int16(300)][::STEP]:
        check(tenon.minimum, x, other, peer=np.minimum)
        check(tenon.maximum, other, x, peer=np.maximum)
        check(tenon.where, mask, other, x, peer=np.where)
        if isinstance(other, np.ndarray):
            check(lambda *parts: tenon.concat(parts), x, other, peer=lambda *p: np.concatenate(p))
            a, b = (
                np.nan_to_num(each.clip(-1, 3)).astype(int).astype(each.dtype)
                for each in (x, other)
            )
            if (dtype, b.dtype) != ("int8", "int8"):  # whose product is i32
                check(operator.matmul, a.reshape(2, 20, 5), b[:15].reshape(5, 3))
                check(operator.matmul, a[:5], b[:30].reshape(2, 5, 3))


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("name", ["sum", "prod", "mean", "max", "min", "argmax", "argmin"])
def test_reductions(name, dtype):
    x = samples(dtype, 1)[:24].reshape(2, 3, 4)
    if dtype.startswith("float"):
        x = np.random.default_rng(1).choice([0.5, 1, -2, 4], x.shape).astype(dtype)
    elif name == "mean":
        x = abs(x // 2) if dtype != "bool" else x  # float64 does not cancel exactly
    axes = [None, 0, -1, 3] + [(0, 2), (), (1, -2)] * (not name.startswith("arg"))
    for each in list(itertools.product([x, x[:, :0]], axes, [False, True]))[::STEP]:
        given, axis, keepdims = each
        check(lambda y: getattr(y, name)(axis, keepdims=keepdims), given, tolerance=3e-7)  # noqa: B023


@pytest.mark.parametrize("dtype", TYPES)
def test_spreads_truths_and_running_totals(dtype):
    x = np.random.default_rng(1).choice([0, 1, 2, 4], (2, 3, 5)).astype(dtype)
    for given, axis in list(itertools.product([x, x[:, :0]], [None, 0, -1, 1, 3]))[::STEP]:
        for name, options in [
            *((name, {"keepdims": axis == 0}) for name in ("any", "all", "var", "std")),
            *(("var", {"ddof": 1}), ("cumsum", {}), ("cumprod", {})),
        ]:
            check(operator.methodcaller(name, axis, **options), given, tolerance=1e-6)


def test_a_spread_survives_large_values():
    assert lazy(np.int64([2**60, 2**60 + 2])).std().item() == 1
    assert lazy(np.int64([-(2**63), 2**63 - 1])).std().item() == 2**63
    assert lazy(np.float16([-1000, 1000])).std().item() == 1000
    assert lazy(np.ones(5000, np.float16)).cumsum()[-1].item() == 5000


@pytest.mark.parametrize("dtype", TYPES)
def test_clip(dtype):
    x = samples(dtype, 1, 2**12)
    limits = [(1, 7), (None, 2), (0.5, None), (3, 1), (-300, 300), (np.int16(2), x[::-1].copy())]
    for least, most in limits[::STEP]:
        check(lambda y, a, b: y.clip(a, b), x, least, most)


def test_rearranging_methods():
    x = np.arange(6, dtype=np.float32).reshape(1, 2, 1, 3)
    for axis in (None, 0, (0, -2), 1, 4):
        check(operator.methodcaller("squeeze", axis), x)
    check(operator.methodcaller("swapaxes", 1, -1), x)
    check(lambda y: y.T.flatten(), x)
    assert (lazy(x).size, lazy(x)[0, 1, 0, 2].item()) == (6, 5)
    with pytest.raises(ValueError, match="one element"):
        lazy(x).item()


@pytest.mark.parametrize("axis", [0, 1, -1, 3])
def test_softmax_along_any_axis(axis):
    x = np.random.default_rng(1).standard_normal((2, 3, 4), np.float32)
    check(
        lambda y: tenon.softmax(y, axis),
        x,
        peer=lambda y: np.exp(y) / np.exp(y).sum(axis, keepdims=True),
        tolerance=1e-5,
    )


def test_masks():
    x = np.random.default_rng(1).standard_normal((2, 3, 4), np.float32)
    for formula in (
        lambda y: y[y > 0],
        lambda y: y[y > 9],
        lambda y: y[y[..., 0] > 0],
        lambda y: y[..., y[0] > 0],
        lambda y: y[None, ::-1, [True, False, True], 1:],
        lambda y: y[True],
        lambda y: y[np.array([True, False, True])],
        lambda y: y[0][y > 0],
    ):
        check(formula, x)
    rows = tenon.Graph().input("rows", [3, 2])
    assert rows[[True, False, True]].shape == (2, 2)
    with pytest.raises(IndexError, match="tenon.where"):
        rows[rows > 0]


def test_types_may_have_the_names_of_numpy():
    for given, name in [(np.dtype("int16"), "i16"), (np.float16, "f16"), ("uint8", "u8")]:
        assert tenon.array([1], given, DEVICE).dtype == name
    assert [lazy(np.int8([1])).astype(each).dtype for each in (float, "float64")] == ["f32"] * 2
    graph = tenon.Graph()
    graph.output("y", graph.input("x", [1], np.int32) + 1)
    assert graph.compile(DEVICE)(x=[1])["y"].tolist() == [2]


def test_a_sum_over_several_axes_of_f16_is_rounded_once():
    x = np.float16([[[60000, 60000]], [[-60000, -59008]]])
    assert lazy(x).sum((0, 2)).tolist() == [992]


def test_written_out_formulas_in_f16_do_not_overflow_on_the_way():
    def formulas(x, f):
        centred = x - x.mean()
        squares = centred * centred
        return [
            centred / f.sqrt(squares.mean() + 1e-5),
            x / f.sqrt((x**2).sum()),
            (x * x).mean() - x.mean() ** 2,
            f.exp(x / 16) / f.exp(x / 16).sum(),
            x * x * x / 1024,
        ]

    x = np.float16([300, 1, 2, -300])
    for fuses in (True, False):
        context = tenon.Context(DEVICE, {"fusion": {"enabled": fuses}})
        graph = tenon.Graph()
        for number, y in enumerate(formulas(graph.input("x", [4], "f16"), tenon)):
            graph.output(str(number), y)
        lazily = formulas(tenon.array(x, device=context), tenon)
        for results in (graph.compile(context)(x=x).values(), lazily):
            for got, due in zip(results, formulas(x.astype(float), np), strict=True):
                np.testing.assert_allclose(got.numpy(), due, 2e-3, 1e-6)


def test_a_state_in_f16_lasts_between_runs():
    graph = tenon.Graph()
    x, total = graph.input("x", [2], "f16"), graph.state("total", [2], "f16")
    x.apply("assign", total, total + x * x)
    graph.output("y", total * 2)
    run = graph.compile(DEVICE)
    assert [run(x=[1, 2])["y"].tolist() for _ in range(2)] == [[2, 8], [4, 16]]


def random_index(random, shape):
    def bound():
        return random.choice([None, *range(-5, 6)])

    index = []
    for size in shape[: random.integers(len(shape) + 1)]:
        index += [None] * (len(shape) < 4 and random.random() < 0.2)
        part = slice(bound(), bound(), random.choice([None, -1, -2, 2]))
        index.append(int(random.integers(-size, size)) if size and random.random() < 0.2 else part)
    return tuple(index)


def test_views_of_views_that_may_be_empty():
    x = np.arange(20, dtype=np.float32).reshape(4, 1, 5)
    check(lambda y: y[::-1, 1:, None][::-1] + 1, x)
    random = np.random.default_rng(1)
    uses = [
        *(
            lambda y: y + 1,
            lambda y: y.T.reshape(-1),
            lambda y: y.sum(),
            lambda y: y[..., None].sum(0),
        ),
        *(
            lambda y: y[..., None, None] @ y[..., None, None],
            lambda y: y[None][..., None, :] @ y[None, ..., None],
        ),
    ]
    for number in range(400 // STEP):
        first = random_index(random, x.shape)
        second = random_index(random, x[first].shape)
        use = uses[number % len(uses)]
        check(lambda y: use((y * 2)[first][second]), x)  # noqa: B023


def through_a_graph(pick, x, *indices):
    graph = tenon.Graph()
    rows = graph.input("x", [graph.symbol("rows", 0, 9), *x.shape[1:]])
    names = [graph.input("i", each.shape, each.dtype) for each in indices]
    graph.output("y", pick(rows, *names))
    results = graph.compile(DEVICE)(x=x, **dict(zip("i", indices, strict=False)))
    assert list(results) == ["y"]
    return results["y"].numpy()


def test_negative_indices_count_from_the_end_of_any_axis():
    x = np.arange(12, dtype=np.float32).reshape(4, 3)
    for index in (
        [-1],
        -1,
        2,
        [[0, -4], [3, -2]],
        [],
        np.uint16([3]),
        (..., [-3]),
        (None, (1, -1)),
    ):
        check(lambda y: y[index], x)  # noqa: B023
        assert np.array_equal(through_a_graph(lambda y: y[index], x), x[index])  # noqa: B023
    for index in (np.int8([-1, 0]), np.uint8([3]), np.int32([[-4]]), np.array(-2)):
        check(operator.getitem, x, index)
        assert np.array_equal(through_a_graph(operator.getitem, x, index), x[index])
    assert lazy(np.arange(300))[lazy(np.int8([-1]))].tolist() == [299]


@pytest.mark.parametrize("bad", [4, -5, 2**32, -(2**63), 2**63 - 1])
def test_an_index_out_of_range_is_named(bad):
    x = np.ones((4, 4), np.float32)
    indices = np.array([0, bad, -1])
    for attempt in (
        lambda: lazy(x)[bad],
        lambda: lazy(x)[[0, bad]],
        lambda: lazy(x)[:, lazy(indices) + 0],
        lambda: through_a_graph(lambda y: y[[bad]], x),
        lambda: through_a_graph(operator.getitem, x, indices),
        lambda: through_a_graph(lambda y, i: y[:, i], x, indices),
    ):
        with pytest.raises(IndexError, match=f"the index {bad} is out of range"):
            attempt()
    with pytest.raises(IndexError, match="the index 0 "):
        through_a_graph(lambda y: y[0], x[:0])


OPS = [
    *(lambda x: x + 1, lambda x: 7 // (x + 1), lambda x: x.sum(0), lambda x: x.max(), lambda x: +x),
    *(lambda x: x.T, lambda x: x[1], lambda x: x[:], lambda x: x.reshape(-1), lambda x: x[[1, 0]]),
    *(lambda x: x @ x, lambda x: x.astype(np.float32), lambda x: x.astype(np.int32)),
]


@pytest.mark.parametrize("order", "CF")
def test_an_op_sees_a_shared_array_as_it_is_at_the_call(order):
    source = np.float32([[1, 2], [3, 4]]).copy(order)
    shared = tenon.from_dlpack(source)
    for _ in range(2):
        results, expected = [op(shared) for op in OPS], [op(source.copy()) for op in OPS]
        results.append(tenon.linear(tenon.array(source, device="cpu"), shared))
        expected.append(source @ source.T)
        assert shared.tolist() == source.tolist()
        source += 10
        assert [each.tolist() for each in results] == [each.tolist() for each in expected]


def test_an_op_sees_an_exported_tensor_as_it_is_at_the_call():
    torch = pytest.importorskip("torch")
    x = tenon.array([1.0, 2.0], device="cpu") * 2
    view, before = x[1:], x + 1
    exported = torch.from_dlpack(x)
    after = [x + 1, view + 1]
    exported += 10
    assert [each.tolist() for each in (before, *after, x)] == [[3, 5], [3, 5], [5], [12, 14]]


def test_no_plan_keeps_a_shared_array_alive():
    graph = tenon.Graph()
    graph.output("y", graph.input("x", [3]) * 2)
    double = graph.compile("cpu")
    source = np.ones(3, np.float32)
    alive = weakref.ref(source)
    shared = tenon.from_dlpack(source)
    results = [each for _ in range(3) for each in (shared * 2, double(x=shared)["y"])]
    del source, shared
    gc.collect()
    assert alive() is None
    assert [each.tolist() for each in results] == [[2, 2, 2]] * 6
    assert double(x=[1, 2, 3])["y"].tolist() == [2, 4, 6]
