"""Convolutions, pools, sorts, scans and sizes as expressions, against PyTorch and NumPy."""

import sys

import numpy as np
import pytest
import torch
from programs import BUILD, DEVICE, distance

sys.path.append(str(BUILD / "python"))
pytest.importorskip("tenon._native")
import tenon  # noqa: E402

functional = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


def channels_last(tensor):
    return tenon.array(tensor.movedim(1, -1).numpy(), device=DEVICE)


def assert_image(got, expected):
    assert got.shape == expected.movedim(1, -1).shape
    assert distance(got.numpy(), expected.movedim(1, -1).numpy()) < 1e-5


CONVOLUTIONS = [
    ((2, 6, 19), (4, 3, 5), {"stride": 2, "padding": 3, "groups": 2}),
    ((1, 32, 13, 9), (40, 32, 3, 3), {"padding": 1}),
    ((2, 10, 9, 8), (10, 1, 3, 2), {"dilation": (2, 1), "padding": (2, 0), "groups": 10}),
    ((1, 3, 5, 6, 7), (2, 3, 2, 3, 1), {"stride": (1, 2, 3)}),
]
NAMES = {"stride": "strides", "dilation": "dilations", "padding": "padding", "groups": "groups"}


@pytest.mark.parametrize(("image", "filters", "options"), CONVOLUTIONS)
def test_a_convolution_and_its_transpose(image, filters, options):
    x, weights = torch.randn(image), torch.randn(filters)
    ours = {NAMES[name]: value for name, value in options.items()}
    y = getattr(functional, f"conv{x.ndim - 2}d")(x, weights, **options)
    assert_image(tenon.convolution(channels_last(x), channels_last(weights), **ours), y)
    back = getattr(functional, f"conv_transpose{x.ndim - 2}d")(y, weights, **options)
    turned = weights.unflatten(0, (options.get("groups", 1), -1)).transpose(1, 2).flatten(0, 1)
    got = tenon.convolution(channels_last(y), channels_last(turned), transposed=True, **ours)
    assert_image(got, back)


def test_an_infinity_stays_one_in_the_windows_that_hold_it():
    x, weights = torch.randn(1, 16, 12, 12), torch.rand(16, 16, 3, 3) + 0.5
    x[0, 3, 5, 6] = torch.inf
    got = tenon.convolution(channels_last(x), channels_last(weights)).numpy()
    assert (got[0, 3:6, 4:7] == np.inf).all()
    assert np.isfinite(got).sum() == 16 * (100 - 9)


def test_pools():
    x = torch.randn(2, 5, 9, 11)
    window = {"strides": 2, "padding": 1}
    assert_image(tenon.max_pool(channels_last(x), 3, **window), functional.max_pool2d(x, 3, 2, 1))
    means = functional.avg_pool2d(x, 3, 2, 1)
    assert_image(tenon.sum_pool(channels_last(x), 3, **window) / 9, means)


def test_a_sort_is_stable_and_puts_nan_last():
    x = np.random.default_rng(0).integers(0, 50, (300, 2)).astype(np.float32)
    x[::17] = np.nan
    got = tenon.array(x, device=DEVICE).argsort(0).numpy()
    assert np.array_equal(got, x.argsort(0, kind="stable"))


def test_rows_add_up_where_their_indices_repeat():
    table, rows, indices = torch.randn(7, 3), torch.randn(90, 3), torch.randint(7, (90,))
    lazy = [tenon.array(each.numpy(), device=DEVICE) for each in (table, indices, rows)]
    expected = table.index_add(0, indices, rows).numpy()
    assert distance(tenon.scatter_add(*lazy).numpy(), expected) < 1e-6


def test_one_executable_takes_sums_and_quotients_of_its_sizes():
    graph = tenon.Graph()
    past, new = graph.symbol("past", 0, 40), graph.symbol("new", 1, 9)
    both = tenon.concat([graph.input("past", [past]), graph.input("new", [new])])
    assert both.shape == (graph.size("add", past, new),)
    half = graph.size("divide", both.shape[0], 2)
    rest = graph.size("subtract", both.shape[0], half)
    graph.output("y", both.apply("slice", both, axis=0, start=half, count=rest, step=1).cumsum())
    run = graph.compile(DEVICE)
    for before, added in ((0, 1), (40, 9), (3, 4), (17, 1)):
        x = np.arange(1, before + added + 1, dtype=np.float32)
        got = run(past=x[:before], new=x[before:])["y"].numpy()
        assert np.array_equal(got, x[len(x) // 2 :].cumsum())


def test_a_run_fails_if_a_size_would_be_negative():
    graph = tenon.Graph()
    x = graph.input("x", [1, graph.symbol("samples", 1, 30), 1])
    graph.output("y", tenon.max_pool(x, 5))
    run = graph.compile(DEVICE)
    assert run(x=np.ones((1, 6, 1), np.float32))["y"].shape == (1, 2, 1)
    with pytest.raises(tenon.Error, match="samples"):
        run(x=np.ones((1, 2, 1), np.float32))
