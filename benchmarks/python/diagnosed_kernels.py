"""Backward passes with one ordinary bug each, and what a report should say of it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from gradcheck._names import argument_names, renamed

BOTH = (torch.float32, torch.bfloat16)
F32 = (torch.float32,)


@dataclass(frozen=True)
class Bug:
    name: str
    forward: Callable[..., Tensor]
    backward: Callable[..., Tensor]
    """From the upstream gradient and the inputs to the first input's gradient."""
    shapes: Sequence[Sequence[int] | Tensor]
    """Each input is normal values of this shape, or this tensor."""
    right: str
    """A regular expression for "pattern: diagnosis" that names the cause or the place."""
    harmless: str = ""
    """One for a diagnosis that is true, and leads to neither."""
    dtypes: Sequence[torch.dtype] = BOTH

    def inputs(self, dtype: torch.dtype, seed: int) -> list[Tensor]:
        generator = torch.Generator().manual_seed(seed)
        inputs = [
            each if isinstance(each, Tensor) else torch.randn(tuple(each), generator=generator)
            for each in self.shapes
        ]
        inputs = [x.to(dtype, copy=True) if x.is_floating_point() else x for x in inputs]
        inputs[0].requires_grad_()
        return inputs

    def function(self) -> Callable[..., Tensor]:
        """As a fused kernel: it computes in f32 or f64, and rounds once."""

        def wide(tensors: Sequence[Tensor]) -> list[Tensor]:
            return [x.float() if x.dtype == torch.bfloat16 else x.contiguous() for x in tensors]

        def forward(ctx: Any, *inputs: Tensor) -> Tensor:
            ctx.save_for_backward(*inputs)
            return self.forward(*wide(inputs)).to(inputs[0].dtype)

        def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
            first, *others = ctx.saved_tensors
            gradient = self.backward(*wide([upstream, first, *others]))
            return gradient.to(first.dtype), *(None for _ in others)

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        kernel: Any = type("Kernel", (torch.autograd.Function,), methods)
        return renamed(kernel.apply, "kernel", argument_names(self.forward, len(self.shapes)))


def right_gradient(forward: Callable[..., Tensor], g: Tensor, x: Tensor, *others: Tensor) -> Tensor:
    with torch.enable_grad():
        x = x.detach().requires_grad_()
        return torch.autograd.grad(forward(x, *others), x, g)[0]


def _gelu(x: Tensor, cubic: float = 0.044715) -> Tensor:
    return x / 2 * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + cubic * x**3)))


def _layer_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.layer_norm(x, x.shape[-1:], weight)


def _layer_norm_backward(
    g: Tensor, x: Tensor, weight: Tensor, less: int = 0, centres: bool = True
) -> Tensor:
    rstd = (x.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()
    normed, g = (x - x.mean(-1, keepdim=True)) * rstd, g * weight
    sums = centres * g.sum(-1, keepdim=True) + normed * (g * normed).sum(-1, keepdim=True)
    return rstd * (g - sums / (x.shape[-1] - less))


def _rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.rms_norm(x, x.shape[-1:], weight, 1e-6)


def _rms_norm_backward(
    g: Tensor, x: Tensor, weight: Tensor, columns: int | None = None, saved: Any = None
) -> Tensor:
    rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    rstd = rstd.to(saved or x.dtype).to(x.dtype)
    along = (g * weight * x)[..., :columns].sum(-1, keepdim=True) / x.shape[-1]
    return rstd * (g * weight - x * rstd**2 * along)


def _losses(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, reduction="none")


def _losses_backward(g: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    return right_gradient(_losses, g, logits, labels)


def _capped_losses(logits: Tensor, labels: Tensor) -> Tensor:
    return _losses(30 * torch.tanh(logits / 30), labels)


def _attention(k: Tensor, q: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    if causal:
        scores = scores.masked_fill(torch.ones_like(scores).triu(1).bool(), -math.inf)
    return scores.softmax(-1) @ v


def _grouped_attention(k: Tensor, q: Tensor, v: Tensor) -> Tensor:
    return _attention(k.repeat_interleave(4, 1), q, v.repeat_interleave(4, 1))


def _sums_wrong_heads(g: Tensor, k: Tensor, q: Tensor, v: Tensor) -> Tensor:
    keys, values = k.repeat_interleave(4, 1), v.repeat_interleave(4, 1)
    return right_gradient(_attention, g, keys, q, values).view(len(k), 4, *k.shape[1:]).sum(1)


def _silu(x: Tensor) -> Tensor:
    return functional.silu(x)


def _silu_backward(g: Tensor, x: Tensor) -> Tensor:
    return right_gradient(_silu, g, x)


def _softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def _linear(weight: Tensor, x: Tensor) -> Tensor:
    return x @ weight.T


def _saves_rounded_logsumexp(g: Tensor, x: Tensor) -> Tensor:
    return g[:, None] * (x - x.logsumexp(-1, keepdim=True).bfloat16()).exp()


def _zeroed(gradient: Tensor, *where: Any) -> Tensor:
    gradient[where] = 0
    return gradient


def _racy() -> Callable[[Tensor, Tensor], Tensor]:
    calls = count()
    return lambda g, x: _zeroed(_silu_backward(g, x), next(calls) % len(x))


def _labels(rows: int, classes: int) -> Tensor:
    return torch.randint(classes, (rows,), generator=torch.Generator().manual_seed(0))


def bugs() -> list[Bug]:
    rows, norm = (64, 1000), [(32, 768), (768,)]
    vocabulary = ((16, 50257), _labels(16, 50257))
    tokens = ((64, 1000), _labels(64, 1000))
    heads = [(2, 4, 32, 16)] * 3
    return [
        Bug(
            "GELU has 0.04715 for 0.044715",
            lambda x: _gelu(x),
            lambda g, x: right_gradient(lambda x: _gelu(x, 0.04715), g, x),
            [rows],
            "function of x|a constant or a small term",
            dtypes=F32,
        ),
        Bug(
            "layer norm divides by C - 1",
            _layer_norm,
            partial(_layer_norm_backward, less=1),
            norm,
            "sum along axis 1 is scaled by 1.0013",
            "not_rounding",
            dtypes=F32,
        ),
        Bug(
            "a soft cap's slope is left out",
            _capped_losses,
            lambda g, x, labels: _losses_backward(g, 30 * torch.tanh(x / 30), labels),
            tokens,
            "function of logits",
            "not_rounding",
            dtypes=F32,
        ),
        Bug(
            "grouped-query attention sums the wrong heads",
            _grouped_attention,
            _sums_wrong_heads,
            [(2, 2, 128, 64), (2, 8, 128, 64), (2, 2, 128, 64)],
            "wrong place on axis 1",
        ),
        Bug(
            "the last column is skipped",
            _losses,
            lambda *args: _zeroed(_losses_backward(*args), ..., -1),
            vocabulary,
            "from index 50256 of axis 1",
        ),
        Bug(
            "81 columns are left at zero",
            _losses,
            lambda *args: _zeroed(_losses_backward(*args), ..., slice(50176, None)),
            vocabulary,
            "from index 50176 of axis 1",
        ),
        Bug(
            "every token has the first one's upstream gradient",
            _losses,
            lambda g, *args: _losses_backward(g[:1].expand_as(g), *args),
            tokens,
            "takes its first element|takes index 0 of axis 0",
            "slice_factor",
        ),
        Bug(
            "wrong only where x > 1",
            _silu,
            lambda g, x: torch.where(x > 1, g, _silu_backward(g, x)),
            [rows],
            r"where x >=? 1(\.0\d*)?\b",
            "function of x",
        ),
        Bug("a race", _silu, _racy(), [rows], "^race"),
        Bug(
            "layer norm leaves out the mean of g",
            _layer_norm,
            partial(_layer_norm_backward, centres=False),
            norm,
            "sum along axis 1 is wrong|^row_sum: in each row the error is one number",
        ),
        Bug(
            "RMS norm's sum stops at the last whole tile",
            _rms_norm,
            partial(_rms_norm_backward, columns=4096),
            [(32, 4104), (4104,)],
            r"leaves out .* at \[:, 4096:4104\]|sum along axis 1 is wrong",
        ),
        Bug(
            "RMS norm saves rstd in bf16",
            _rms_norm,
            partial(_rms_norm_backward, saved=torch.bfloat16),
            norm,
            "^lost_precision|each index of axis 0 is scaled",
            dtypes=F32,
        ),
        Bug(
            "softmax leaves out the row's sum",
            _softmax,
            lambda g, x: g * _softmax(x),
            [(64, 128)],
            "sum along axis 1 is missing|multiple of the output",
        ),
        Bug(
            "the weight's gradient drops the last rows",
            _linear,
            lambda g, _, x: g[:4096].T @ x[:4096],
            [(32, 48), (4100, 48)],
            r"leaves out .* at \[4096:4100, :\]",
        ),
        Bug(
            "the weight's gradient is transposed",
            _linear,
            lambda g, _, x: x.T @ g,
            [(64, 64), (100, 64)],
            "^transposed",
        ),
        Bug(
            "attention forgets its scale",
            _attention,
            lambda *args: 4 * right_gradient(_attention, *args),
            heads,
            r"^scaled: scaled by 4\b",
        ),
        Bug(
            "attention's backward has no causal mask",
            lambda k, q, v: _attention(k, q, v, True),
            lambda *args: right_gradient(_attention, *args),
            heads,
            "wrong place on axis 2",
        ),
        Bug(
            "heads are written in another order",
            _attention,
            lambda *args: right_gradient(_attention, *args)[:, [0, 2, 1, 3]],
            heads,
            "axis 1 in another order|indices 1 to 2 of axis 1",
        ),
        Bug(
            "heads and tokens are not transposed back",
            _attention,
            lambda *args: right_gradient(_attention, *args).transpose(1, 2).reshape(2, 4, 32, 16),
            heads,
            "order 0, 2, 1, 3",
        ),
        Bug(
            "each tile's last lane is masked",
            _silu,
            lambda *args: _zeroed(_silu_backward(*args), ..., slice(63, None, 64)),
            [rows],
            "axis 1 modulo 64 is 63",
        ),
        Bug(
            "SwiGLU leaves out its other factor",
            lambda gate, up: _silu(gate) * up,
            lambda g, gate, _: _silu_backward(g, gate),
            [rows, rows],
            "not multiplied by up",
        ),
        Bug(
            "the label's 1 is not taken off",
            _losses,
            lambda g, x, _: g[:, None] * _softmax(x),
            tokens,
            "at the index that labels gives($|: off by)",
        ),
        Bug(
            "the gradient is clamped",
            _silu,
            lambda *args: _silu_backward(*args).clamp(-1, 1),
            [rows],
            "^nonlinear",
        ),
        Bug(
            "the slope is computed in bf16",
            _silu,
            lambda g, x: g * _silu_backward(torch.ones_like(g), x).bfloat16(),
            [rows],
            "^lost_precision|^narrower_dtype",
            dtypes=F32,
        ),
        Bug(
            "logsumexp is saved in bf16",
            lambda x: x.logsumexp(-1),
            _saves_rounded_logsumexp,
            [rows],
            "^lost_precision|each index of axis 0 is scaled",
            dtypes=F32,
        ),
    ]
