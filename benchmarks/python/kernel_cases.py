"""Triton kernels of Liger and flash-linear-attention, each checked in one line with no reference.

No extent is a power of two, where the op allows that, so that each kernel meets its masks.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from gradcheck import Result
from gradcheck.torch import check

Cases = dict[str, Callable[[], Result]]


class Draw:
    """Tensors of one dtype. Those that get a gradient say so."""

    def __init__(self, dtype: torch.dtype, device: str, seed: int) -> None:
        self._dtype, self._device = dtype, device
        self._generator = torch.Generator().manual_seed(seed)

    def __call__(self, *shape: int, then: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
        return self.fixed(*shape, then=then).requires_grad_()

    def fixed(self, *shape: int, then: Callable[[Tensor], Tensor] = torch.clone) -> Tensor:
        return then(torch.randn(shape, generator=self._generator)).to(self._device, self._dtype)

    def labels(self, count: int, classes: int) -> Tensor:
        """The second is ignored."""
        labels = torch.randint(classes, (count,), generator=self._generator)
        return labels.index_fill(0, torch.tensor(1), -100).to(self._device)


def _case(fn: Callable[..., Any], *inputs: Any, overwrites: Any = (), **keywords: Any) -> Any:
    return partial(check, partial(fn, **keywords), inputs, overwrites=overwrites)


def _small(x: Tensor) -> Tensor:
    return x / 8


_probabilities, _log_probabilities = (
    partial(torch.softmax, dim=-1),
    partial(torch.log_softmax, dim=-1),
)
_log_gate = torch.nn.functional.logsigmoid
_unit = partial(torch.nn.functional.normalize, dim=-1)


def liger(t: Draw) -> Cases:
    f = import_module("liger_kernel.transformers.functional")
    x, w, y, up = t(12, 200), t(200), t.labels(12, 200), "upstream"
    z, b, head = t(12, 200), t(200), t(200, 24, then=_small)
    log_p, q = t(12, 200, then=_log_probabilities), t.fixed(12, 200, then=_probabilities)
    angles = t.fixed(1, 7, 12).repeat(1, 1, 2)
    heads = t(2, 3, 7, 24), t(2, 2, 7, 24), angles.cos(), angles.sin()
    teacher = t.fixed(12, 24), t.fixed(200, 24, then=_small)
    return {
        "rms_norm": _case(f.liger_rms_norm, x, w, 1e-6, overwrites=up),
        "rms_norm, gemma": _case(f.liger_rms_norm, x, w, 1e-6, 1.0, "gemma", False),
        "fused_add_rms_norm": _case(f.liger_fused_add_rms_norm, x, z, w, 1e-6, overwrites=up),
        "modulated_rms_norm": _case(f.liger_modulated_rms_norm, x, w, z, overwrites=up),
        "layer_norm": _case(f.liger_layer_norm, x, w, b, 1e-6),
        "group_norm": _case(f.liger_group_norm, t(3, 6, 50), t(6), t(6), 6, 2, 1e-6),
        "poly_norm": _case(f.liger_poly_norm, x, t(3), t(), overwrites=up),
        "swiglu": _case(f.liger_swiglu, x, z, overwrites=(0, 1)),
        "geglu": _case(f.liger_geglu, x, z, overwrites=(0, 1)),
        "relu_squared": _case(f.liger_relu_squared, x),
        "softmax": _case(f.liger_softmax, x),
        "sparsemax": _case(f.liger_sparsemax, x),
        "rope": _case(f.liger_rope, *heads, overwrites=(0, 1, up)),
        "cross_entropy": _case(f.liger_cross_entropy, x, y, label_smoothing=0.1, overwrites=0),
        "fused_linear_cross_entropy": _case(
            f.liger_fused_linear_cross_entropy, t(12, 24), head, y, b
        ),
        "fused_linear_jsd": _case(f.liger_fused_linear_jsd, t(12, 24), head, *teacher),
        "kl_div": _case(f.liger_kl_div, log_p, q, reduction="batchmean"),
        "jsd": _case(f.liger_jsd, log_p, q.log()),
        "tvd": _case(f.liger_tvd, t(12, 200, then=_probabilities), q),
        "multi_token_attention": _case(
            f.liger_multi_token_attention, t(1, 2, 9, 9), t(2, 2, 3, 3), padding=1
        ),
        "attn_res": _case(f.liger_attn_res, t(3, 2, 5, 40), t(40, then=_small), t(40)),
    }


def fla(t: Draw) -> Cases:
    ops, modules = import_module("fla.ops"), import_module("fla.modules")
    act, norm = (
        import_module("fla.modules.activations"),
        import_module("fla.modules.norm.layernorm"),
    )
    gated = import_module("fla.modules.norm.fused_norm_gate")
    x, z, w, b, y = t(2, 9, 40), t(2, 9, 40), t(40), t(40), t.labels(12, 200)
    # Two chunks, of which the second is short.
    q, k, v = t(1, 70, 1, 16), t(1, 70, 1, 16, then=_unit), t(1, 70, 1, 16)
    g, beta = t(1, 70, 1, then=_log_gate), t(1, 70, 1, then=torch.sigmoid)
    gates, angles = t(1, 70, 1, 16, then=_log_gate), t.fixed(70, 8)
    short = t(1, 9, 1, 16), t(1, 9, 1, 16, then=_unit), t(1, 9, 1, 16)
    return {
        "rms_norm": _case(norm.rms_norm, x, w, b),
        "layer_norm": _case(norm.layer_norm, x, w, b),
        "group_norm": _case(norm.group_norm, x, w, b, num_groups=2),
        "rms_norm_gated": _case(gated.rms_norm_gated, x, z, w, b),
        "l2norm": _case(import_module("fla.modules.norm.l2norm").l2norm, x),
        "swiglu": _case(act.swiglu, x, z),
        "swish": _case(act.swish, x),
        "sigmoid": _case(act.sigmoid, x),
        "logsigmoid": _case(act.logsigmoid, x),
        "rotary": _case(modules.rotary.rotary_embedding, q, angles.cos(), angles.sin()),
        "token_shift": _case(import_module("fla.modules.token_shift").token_shift, x),
        "causal_conv1d": _case(_causal_conv1d(), x, t(40, 4), b, activation="silu"),
        "cross_entropy": _case(modules.fused_cross_entropy.cross_entropy_loss, t(12, 200), y),
        "chunk_gla": _case(ops.chunk_gla, q, k, v, gates),
        "chunk_simple_gla": _case(ops.chunk_simple_gla, q, k, v, g),
        "chunk_retention": _case(ops.chunk_retention, q, k, v),
        "chunk_gated_delta_rule": _case(ops.chunk_gated_delta_rule, q, k, v, g, beta),
        "fused_recurrent_gla": _case(
            ops.fused_recurrent_gla, *short, t(1, 9, 1, 16, then=_log_gate)
        ),
        "fused_recurrent_hgrn": _case(ops.fused_recurrent_hgrn, x, t(2, 9, 40, then=_log_gate)),
        "parallel_attn": _case(ops.parallel_attn, q, k, v),
    }


def liger_bugs(t: Draw) -> Cases:
    f, y = import_module("liger_kernel.transformers.functional"), t.labels(12, 200)
    linear = t(12, 24), t(200, 24, then=_small)
    return {
        "cross_entropy": _case(
            f.liger_cross_entropy, t(12, 200), y, reduction="none", overwrites=0
        ),
        "fused_linear_cross_entropy": _case(
            f.liger_fused_linear_cross_entropy, *linear, y, reduction="none"
        ),
    }


def fla_bugs(t: Draw) -> Cases:
    return {"causal_conv1d": _case(_causal_conv1d(), t(2, 9, 40), t(40, 4), t(40))}


def _causal_conv1d() -> Any:
    try:
        return import_module("fla.modules.causal_conv1d").causal_conv1d
    except ModuleNotFoundError:
        return import_module("fla.modules.convolution").causal_conv1d
