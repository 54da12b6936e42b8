"""The ops of experts and of recurrent layers, against PyTorch and transformers."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from programs import BUILD, DEVICE
from transformers.models.gemma2 import modeling_gemma2
from transformers.models.gpt_oss import modeling_gpt_oss
from transformers.models.mamba2.modeling_mamba2 import mamba2_chunk_scan
from transformers.models.qwen3_5.modeling_qwen3_5 import torch_chunk_gated_delta_rule

sys.path.append(str(BUILD / "python"))
pytest.importorskip("tenon._native")
import tenon  # noqa: E402

BATCH, TOKENS = 2, 75
PIECES = [slice(0, 70), slice(70, 71), slice(71, TOKENS)]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(1)


def lazy(tensor):
    return tenon.array(tensor.numpy(), device=DEVICE)


def assert_near(got, expected):
    np.testing.assert_allclose(got, expected.numpy(), rtol=1e-4, atol=2e-5)


def run_in_pieces(build, **sequences):
    """Feeds [batch, tokens, ...] to one executable, whose state must join the pieces."""
    graph = tenon.Graph()
    tokens = graph.symbol("tokens", 1, TOKENS)
    inputs = {n: graph.input(n, [BATCH, tokens, *x.shape[2:]]) for n, x in sequences.items()}
    graph.output("y", build(graph, **inputs))
    layer = graph.compile(DEVICE)
    runs = [layer(**{n: x[:, piece].numpy() for n, x in sequences.items()}) for piece in PIECES]
    return np.concatenate([each["y"].numpy() for each in runs], axis=1)


def test_a_mixture_of_experts():
    x, scores, experts = torch.randn(30, 24), torch.randn(30, 7), torch.randn(7, 10, 24)
    best, chosen = scores.topk(3)
    values, indices = tenon.top_k(lazy(scores), 3)
    assert (values.numpy() == best.numpy()).all()
    assert (indices.numpy() == chosen.numpy()).all()
    expected = torch.einsum("tk,tjnk->tjn", x, experts[chosen])
    assert_near(tenon.indexed_matmul(lazy(x), lazy(experts), indices).numpy(), expected)


def test_a_wide_index_out_of_range_gives_zeros():
    ones = lazy(torch.ones(1, 1, 1))
    products = tenon.indexed_matmul(ones, ones, lazy(torch.tensor([[0, 2**32, -(2**32)]])))
    assert products.numpy().ravel().tolist() == [1, 0, 0]


@pytest.mark.parametrize("dilation", [1, 3])
def test_the_convolution(dilation):
    x, weights = torch.randn(BATCH, TOKENS, 9), torch.randn(9, 4)
    padded = torch.nn.functional.pad(x.mT, (3 * dilation, 0))
    expected = torch.conv1d(padded, weights[:, None], dilation=dilation, groups=9).mT

    def build(graph, x):
        state = graph.state("state", [BATCH, 3 * dilation, 9])
        taps = graph.constant(weights.numpy())
        return tenon.causal_convolution(x, taps, state, dilation=dilation)

    assert_near(run_in_pieces(build, x=x), expected)


def test_the_gated_delta_rule():
    q, k = torch.nn.functional.normalize(torch.randn(2, BATCH, TOKENS, 2, 16), dim=-1)
    v = torch.randn(BATCH, TOKENS, 6, 12)
    g, beta = -(torch.rand(BATCH, TOKENS, 6) ** 4), torch.rand(BATCH, TOKENS, 6)
    shared = (each.repeat_interleave(3, dim=2) for each in (q, k))
    expected, _ = torch_chunk_gated_delta_rule(*shared, v, g, beta)

    def build(graph, q, k, v, g, beta):
        state = graph.state("state", [BATCH, 6, 12, 16])
        return tenon.linear_attention(q * 16**-0.5, k, v, g, state, beta=beta)

    assert_near(run_in_pieces(build, q=q, k=k, v=v, g=g, beta=beta), expected)


def test_the_scan_of_mamba_2():
    x, steps = torch.randn(BATCH, TOKENS, 6, 5), torch.rand(BATCH, TOKENS, 6)
    rates, (b, c) = -torch.rand(6), torch.randn(2, BATCH, TOKENS, 2, 8)
    expected = mamba2_chunk_scan(x, steps, rates, b, c, chunk_size=16)

    def build(graph, c, b, v, g):
        return tenon.linear_attention(c, b, v, g, graph.state("state", [BATCH, 6, 5, 8]))

    got = run_in_pieces(build, c=c, b=b, v=x * steps[..., None], g=steps * rates)
    assert_near(got, expected)


def test_sinks_and_the_soft_cap():
    q, (k, v), sinks = torch.randn(1, 20, 4, 8), torch.randn(2, 1, 20, 2, 8), torch.randn(4)
    layer = SimpleNamespace(num_key_value_groups=2, sinks=sinks, training=False)
    behind = torch.arange(20)[:, None] - torch.arange(20)
    mask = torch.where((behind >= 0) & (behind < 6), 0, -torch.inf)[None, None]
    given = (layer, *(each.transpose(1, 2) for each in (q, k, v)), mask)

    def attend(**options):
        qkv = map(lazy, (q, k, v))
        return tenon.attention(*qkv, causal=True, window=6, scale=0.7, **options).numpy()

    with_sinks, _ = modeling_gpt_oss.eager_attention_forward(*given, scaling=0.7)
    capped, _ = modeling_gemma2.eager_attention_forward(*given, scaling=0.7, softcap=1.5)
    assert_near(attend(sinks=lazy(sinks)), with_sinks)
    assert_near(attend(soft_cap=1.5), capped)
