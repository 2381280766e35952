"""The kernels that PyTorch runs on a GPU: its own, cuBLAS, cuDNN and FlashAttention."""

from functools import partial

import pytest
import torch
from on_gpu import GPU, expect_right_and_wrong, normal, right_and_wrong
from torch import nn
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import flex_attention

from gradcheck.torch import check
from support import expect, scaled_gradient

each_narrow_dtype = pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str
)


def labels(count, classes):
    return torch.randint(classes, (count,), generator=torch.Generator().manual_seed(0)).to(GPU)


def batch_norm(x, weight, bias):
    return functional.batch_norm(x, None, None, weight, bias, training=True)


FUNCTIONS = {
    "matmul": (torch.mm, (256, 1024), (1024, 512)),
    "matmul with a split sum": (torch.mm, (16, 16384), (16384, 16)),
    "linear": (functional.linear, (4096, 64), (48, 64), (48,)),
    "conv": (partial(torch.conv2d, padding=1), (8, 64, 28, 28), (64, 64, 3, 3)),
    "depthwise conv": (partial(torch.conv2d, groups=32), (4, 32, 20, 20), (32, 1, 3, 3)),
    "batch norm": (batch_norm, (16, 32, 14, 14), (32,), (32,)),
    "layer norm": (lambda x, w, b: torch.layer_norm(x, w.shape, w, b), (512, 768), (768,), (768,)),
    "rms norm": (lambda x, w: torch.rms_norm(x, w.shape, w, 1e-6), (512, 4096), (4096,)),
    "softmax": (partial(torch.softmax, dim=-1), (256, 4096)),
    "gelu": (functional.gelu, (256, 4096)),
    "max pool": (partial(functional.max_pool2d, kernel_size=3, stride=2), (4, 8, 33, 33)),
    "cross-entropy": (lambda x: functional.cross_entropy(x, labels(64, 32000)), (64, 32000)),
    "embedding": (lambda table: functional.embedding(labels(4096, 100), table), (100, 256)),
    "upsampling": (
        partial(functional.interpolate, scale_factor=2, mode="bilinear"),
        (2, 8, 16, 16),
    ),
}


@each_narrow_dtype
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(name, dtype):
    function, *shapes = FUNCTIONS[name]
    inputs = [normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(shapes)]
    expect_right_and_wrong(function, *inputs)


def test_atomic_adds_are_accurate_enough_in_f32_only():
    def select(table):
        return table.index_select(0, labels(8192, 100))

    expect_right_and_wrong(select, normal(100, 256))
    for dtype in (torch.float16, torch.bfloat16):
        expect(check(select, normal(100, 256, dtype=dtype)), "fail", "atomic adds")


@pytest.mark.parametrize(
    ("dtype", "factor", "verdict"),
    [
        (torch.float32, 1, "pass"),
        (torch.float32, 1.05, "fail"),
        # With a sparse upstream gradient, rounding and a fault cannot be told apart in one weight.
        (torch.bfloat16, 1, "inconclusive"),
        (torch.bfloat16, 1.05, "fail"),
    ],
    ids=str,
)
def test_a_cudnn_lstm(dtype, factor, verdict):
    torch.manual_seed(0)
    lstm = nn.LSTM(32, 48).to(GPU, dtype)
    lstm.register_forward_pre_hook(lambda _, x: scaled_gradient(factor)(*x))
    expect(check(lstm, normal(12, 4, 32, dtype=dtype)), verdict)


def test_tf32_is_read_from_the_settings(monkeypatch):
    images = normal(8, 64, 28, 28), normal(64, 64, 3, 3, seed=1)
    expect(check(torch.conv2d, images), "pass", "it computes in tf32")
    expect(check(torch.conv2d, images, config={"arithmetic": "f32"}), "fail")
    matrices = normal(256, 512), normal(512, 128, seed=1)
    assert check(torch.mm, matrices).resolution < 1e-3
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    expect_right_and_wrong(torch.mm, *matrices, mentioning="it computes in tf32")
    expect(check(torch.mm, matrices, config={"arithmetic": "f32"}), "fail")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@right_and_wrong
def test_a_transformer_layer_under_autocast(dtype, factor, verdict):
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(64, 2, 128, 0, "gelu", batch_first=True).to(GPU)
    layer.register_forward_pre_hook(lambda _, x: scaled_gradient(factor)(*x))
    with torch.autocast(GPU, dtype):
        expect(check(layer, normal(2, 40, 64)), verdict, "autocast is on")


def heads(dtype):
    return [normal(2, 4, 200, 64, dtype=dtype, seed=seed) for seed in range(3)]


@pytest.mark.parametrize("dropout", [0, 0.1])
@pytest.mark.parametrize(
    ("backend", "dtype"),
    [
        ("FLASH_ATTENTION", torch.bfloat16),
        ("FLASH_ATTENTION", torch.float16),
        ("EFFICIENT_ATTENTION", torch.bfloat16),
        ("EFFICIENT_ATTENTION", torch.float32),
    ],
    ids=str,
)
def test_fused_attention(backend, dtype, dropout):
    attention = partial(functional.scaled_dot_product_attention, is_causal=True, dropout_p=dropout)
    with sdpa_kernel(getattr(SDPBackend, backend)):
        expect_right_and_wrong(attention, *heads(dtype))


def test_cudnn_attention_fails_while_it_keeps_the_strides_of_its_first_upstream_gradient():
    attention = functional.scaled_dot_product_attention
    q, k, v = (x.requires_grad_() for x in heads(torch.bfloat16))
    expanded = normal(*q.shape, dtype=q.dtype, seed=3)[:1].expand_as(q)
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
        gradients = [
            torch.autograd.grad(attention(q, k, v), v, upstream)[0]
            for upstream in (expanded.contiguous(), expanded)
        ]
        result = check(attention, (q, k, v))
    has_fault = not torch.allclose(*gradients, atol=0.1)
    others = {each.name: each.verdict for each in result.properties if each.verdict != "pass"}
    assert others == ({"LayoutInvariance": "fail"} if has_fault else {}), result


def test_flex_attention():
    def with_distance(score, batch, head, query, key):
        return score - (query - key).abs() / 64

    attention = partial(torch.compile(flex_attention), score_mod=with_distance)
    expect_right_and_wrong(attention, *heads(torch.bfloat16))


@right_and_wrong
def test_an_fp8_linear_layer(factor, verdict):
    def product(a, b):
        scales = [x.abs().max().float().clamp(min=1e-12) / 448 for x in (a, b)]
        a8, b8 = ((x / s).to(torch.float8_e4m3fn) for x, s in zip((a, b), scales, strict=True))
        return torch._scaled_mm(a8.contiguous(), b8.T.contiguous().T, *scales, out_dtype=a.dtype)

    class Linear(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, weight):
            ctx.save_for_backward(x, weight)
            return product(x, weight.T)

        @staticmethod
        def backward(ctx, g):
            x, weight = ctx.saved_tensors
            return factor * product(g, weight), product(g.T, x)

    inputs = normal(256, 512, dtype=torch.bfloat16), normal(128, 512, dtype=torch.bfloat16, seed=1)
    result = check(Linear.apply, inputs, reference=functional.linear, config={"arithmetic": "fp8"})
    expect(result, verdict)
