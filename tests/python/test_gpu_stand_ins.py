"""What differs on a GPU, as far as the CPU can stand in for one. tests/gpu needs a real one."""

import os
import subprocess
import sys
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.nn.attention import flex_attention

import gradcheck
from gradcheck.jax import _arithmetic as jax_arithmetic
from gradcheck.torch import _arithmetic, _asserts, _subject, check
from support import custom, expect, normal, scaled_gradient

GPU = torch.device("cuda", 0)


@pytest.fixture
def hopper(monkeypatch):
    """Each tensor counts as one on a GPU with TF32."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (9, 0))
    of_setting = _arithmetic.of_setting
    monkeypatch.setattr(_arithmetic, "of_setting", lambda family, _: of_setting(family, GPU))
    precision = torch.backends.cuda.matmul.fp32_precision
    yield
    torch.backends.cuda.matmul.fp32_precision = precision


def as_tf32(x):
    if x.dtype != torch.float32:
        return x
    return ((x.contiguous().view(torch.int32) + 0x1000) & -0x2000).view(torch.float32)


def in_tf32(product, factor=1):
    rounded = custom(lambda x: as_tf32(x).clone(), lambda g, x: factor * g)
    rounding_gradient = custom(torch.clone, lambda g, x: as_tf32(g).clone())

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return product(as_tf32(a), as_tf32(b))

        @staticmethod
        @torch.enable_grad()
        def backward(ctx, g):
            inputs = [x.detach().requires_grad_() for x in ctx.saved_tensors]
            return torch.autograd.grad(rounding_gradient(product(*map(rounded, inputs))), inputs, g)

    return Product.apply


@pytest.mark.usefixtures("hopper")
def test_a_convolution_is_tf32_by_default_and_a_matmul_is_not(monkeypatch):
    images = normal(2, 8, 9, 9), normal(4, 8, 3, 3, seed=1)
    matrices = normal(16, 32), normal(32, 8, seed=1)
    expect(check(in_tf32(torch.conv2d), images), "pass", "cudnn.conv.fp32_precision is 'tf32'")
    expect(check(in_tf32(torch.conv2d, 1.01), images), "fail")
    expect(check(in_tf32(torch.mm), matrices), "fail")
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    expect(check(in_tf32(torch.mm), matrices), "pass", "it computes in tf32")
    expect(check(in_tf32(torch.mm), matrices, config={"arithmetic": "f32"}), "fail")
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    expect(check(in_tf32(torch.mm), matrices), "fail")


@pytest.mark.usefixtures("hopper")
@pytest.mark.parametrize(
    ("precision", "operands", "verdict"),
    [
        (", inputPrecision = tf32", "f32", "pass"),
        (", inputPrecision = tf32x3", "f32", "fail"),
        (", inputPrecision = tf32", "bf16", "fail"),
        ("", "f32", "fail"),
    ],
)
def test_the_precision_of_a_triton_dot(monkeypatch, precision, operands, verdict):
    block = f"tensor<16x16x{operands}>"
    ir = f"%y = tt.dot %a, %b, %c{precision} : {block} * {block} -> tensor<16x16xf32> loc(#loc9)"

    class JITFunction:
        def run(self):
            return types.SimpleNamespace(asm={"ttir": ir})

    def launch(a, b):
        JITFunction().run()
        return in_tf32(torch.mm)(a, b)

    jit = types.SimpleNamespace(JITFunction=JITFunction)
    monkeypatch.setitem(sys.modules, "triton.runtime.jit", jit)
    expect(check(launch, (normal(16, 32), normal(32, 8, seed=1))), verdict)


@pytest.mark.parametrize(
    ("platform", "capability", "precision", "expected"),
    [
        ("gpu", "9.0", None, {"tf32"}),
        ("gpu", "9.0", "highest", set()),
        ("gpu", "7.5", None, set()),
        ("tpu", None, None, {"bf16"}),
        ("cpu", None, None, set()),
    ],
)
def test_the_precision_of_a_jax_product(platform, capability, precision, expected):
    x = jnp.ones((4, 4))
    program = jax.make_jaxpr(jax.jit(lambda x: jnp.matmul(x, x, precision=precision)))(x)
    device = types.SimpleNamespace(platform=platform, compute_capability=capability)
    assert {each.name for each in jax_arithmetic.of_products(program.jaxpr, device)} == expected


def test_jax_reports_the_arithmetic_that_it_is_set_to():
    a, b = (jnp.asarray(normal(16, 16, seed=seed).numpy()) for seed in (0, 1))
    with jax.default_matmul_precision("BF16_BF16_F32"):
        expect(gradcheck.jax.check(lambda a, b: a @ b, (a, b)), "pass", "it computes in bf16")
        wrong = gradcheck.jax.check(lambda a, b: (2 * a - jax.lax.stop_gradient(a)) @ b, (a, b))
        expect(wrong, "fail")


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.1, "fail")])
def test_no_probe_reaches_a_kernel_that_would_assert(monkeypatch, factor, verdict):
    monkeypatch.setattr(_asserts, "ASSERTING_DEVICES", ("cpu",))
    raised = set()

    def loss(p):
        try:
            return functional.binary_cross_entropy(
                scaled_gradient(factor)(p), torch.zeros_like(p), reduction="none"
            )
        except Exception as exception:
            raised.add(type(exception))
            raise

    p = torch.tensor([1e-9, 0.25, 0.5], dtype=torch.float64)
    expect(check(loss, p, domains=gradcheck.Domain.range(0, 1)), verdict)
    check(loss, torch.tensor([0.0, 0.5], dtype=torch.float64))
    expect(check(loss, p + 1), "error", "out of range")
    assert raised == {_asserts.WouldAssert}


def test_an_unaligned_layout_stays_out_of_the_callers_process(monkeypatch):
    def needs_alignment(g, x):
        return g * x.cos() * (x.data_ptr() % 16 == 0 or not x.is_contiguous())

    function = custom(torch.sin, needs_alignment)
    expect(check(function, normal(4, 8), properties="LayoutInvariance"), "fail")
    on_gpu = property(lambda _: True, lambda *_: None)
    monkeypatch.setattr(_subject.TorchSubject, "is_on_gpu", on_gpu)
    expect(check(function, normal(4, 8), properties="LayoutInvariance"), "pass", "unaligned")


@pytest.fixture(scope="module")
def fused_attention():
    """Like a GPU's: one seeded operator for narrow inputs, and PyTorch's plain form for f64."""

    @torch.library.custom_op(
        "gradcheck_tests::scaled_dot_product",
        mutates_args=(),
        tags=[torch.Tag.nondeterministic_seeded],
    )
    def kernel(
        query: torch.Tensor, key: torch.Tensor, value: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        kept = 2 * (torch.rand(len(key), len(query)).T < 0.5)
        return ((query @ key.T).softmax(-1) * kept) @ value, kept

    class Fused(torch.autograd.Function):
        @staticmethod
        def forward(ctx, *inputs):
            output, kept = kernel(*inputs)
            ctx.save_for_backward(kept, *inputs)
            return output

        @staticmethod
        @torch.enable_grad()
        def backward(ctx, g):
            kept, *inputs = ctx.saved_tensors
            q, k, v = (x.detach().double().requires_grad_() for x in inputs)
            return torch.autograd.grad(((q @ k.T).softmax(-1) * kept) @ v, (q, k, v), g)

    def attention(q, k, v):
        if q.dtype != torch.float64:
            return Fused.apply(q, k, v)
        return functional.dropout((q @ k.T).softmax(-1)) @ v

    return attention


@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.001, "fail")])
def test_fused_dropout_is_replayed_in_f64(fused_attention, factor, verdict):
    def function(q, k, v):
        y = fused_attention(scaled_gradient(factor)(q), k, v)
        return y * torch.rand_like(y)

    result = check(function, (normal(6, 4), normal(10, 4, seed=1), normal(10, 4, seed=2)))
    expect(result, verdict)
    assert {each.name: each.verdict for each in result.properties}["ForwardConsistency"] == "pass"
    assert "other random numbers" not in str(result)


def test_running_out_of_memory_is_not_the_edge_of_a_domain():
    def function(x):
        if x.dtype == jnp.float64:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: while allocating 8 bytes")
        return jnp.sin(x)

    expect(gradcheck.jax.check(function, jnp.arange(8.0)), "error", "RESOURCE_EXHAUSTED")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_is_not_asked_for_a_cpu(monkeypatch, dtype):
    def refuse(*_, **__):
        raise RuntimeError("Unknown backend cpu")

    x = jnp.asarray(np.linspace(-2, 2, 64), dtype)
    for owner, name in [(jax, "devices"), (jax, "local_devices"), (jax.dlpack, "from_dlpack")]:
        monkeypatch.setattr(owner, name, refuse)
    expect(gradcheck.jax.check(jnp.sin, x), "pass")
    expect(gradcheck.jax.check(lambda x: x * jax.lax.stop_gradient(x), x), "fail")


def test_a_python_op_on_cuda_needs_only_its_frameworks_gpu(tmp_path):
    (tmp_path / "ops.py").write_text("""
import os, torch, gradcheck.torch

assert os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
torch.cuda.device_count = lambda: int(os.environ["GPUS"])

class Op(gradcheck.torch.Op):
    def _tensor(self, array, device, wants_gradient):
        return super()._tensor(array, "cpu", wants_gradient)

OPS = [Op("wrong", lambda x: x * x.detach(), devices="cuda", examples=[[(3,)]])]
""")

    def run(gpus):
        command = [sys.executable, "-m", "gradcheck", "check", "--plugin", "ops.py"]
        environment = {**os.environ, "GPUS": gpus}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True).stdout

    assert run("1").startswith(b"fail    wrong f32 cuda")
    assert b"PyTorch finds no cuda device" in run("0")


@pytest.mark.filterwarnings("ignore:flex_attention called without")
@pytest.mark.parametrize(("factor", "verdict"), [(1, "pass"), (1.05, "fail")])
def test_flex_attention(monkeypatch, factor, verdict):
    # Its unfused backward pass runs anywhere, but is refused on the CPU.
    monkeypatch.setattr(flex_attention, "_validate_device", lambda *_, **__: None)

    def with_distance(score, batch, head, query, key):
        return score - (query - key).abs() / 64

    def attention(q, k, v):
        return flex_attention.flex_attention(scaled_gradient(factor)(q), k, v, with_distance)

    heads = tuple(normal(1, 2, 40, 16, dtype=torch.bfloat16, seed=seed) for seed in range(3))
    expect(check(attention, heads), verdict)


def test_a_function_that_breaks_under_watch_is_allowed_nothing_for_it():
    def function(x):
        is_watched = torch._C._len_torch_dispatch_stack() > 0
        return scaled_gradient(1e3 if is_watched else 1.05)(x.sin()).tanh()

    expect(check(function, normal(8, 64, dtype=torch.bfloat16)), "fail", "scaled by 1.05")
