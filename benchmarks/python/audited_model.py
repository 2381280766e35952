"""A small transformer with five custom ops, and faults that can be planted in their backwards."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd import Function

FAULTS = {
    "RmsNorm": (
        "the row's sum lacks its last 8 columns",
        "the row's sum is divided by a padded width",
        "the weight's gradient lacks the last row",
        "the row's sum leaves out the weight",
    ),
    "Rope": (
        "the last position is not rotated back",
        "the slowest pair is rotated the wrong way",
        "positions are off by one",
    ),
    "Attention": (
        "the mask lets one later key through",
        "the last query is missing from the keys' gradient",
        "the scale is 3% off",
        "the values' gradient counts one query twice",
    ),
    "SwiGlu": (
        "the last column lacks a term",
        "the slope is cut off below -2",
        "the gate's gradient is 2% off",
    ),
    "CrossEntropy": (
        "ignored tokens count in the mean",
        "the last class gets no gradient",
        "the upstream gradient is taken for 1",
        "ignored tokens get a gradient",
    ),
}
planted: set[str] = set()


class RmsNorm(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        rstd = (x.float().square().mean(-1, keepdim=True) + 1e-6).rsqrt()
        ctx.save_for_backward(x, weight, rstd)
        return (x * rstd * weight).to(x.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        x, weight, rstd = ctx.saved_tensors
        unit, width = x * rstd, x.shape[-1]
        terms, of_weight = upstream * unit, upstream.to(rstd.dtype) * weight
        row = terms if "the row's sum leaves out the weight" in planted else terms * weight
        row = row[..., :-8] if "the row's sum lacks its last 8 columns" in planted else row
        width += 64 * ("the row's sum is divided by a padded width" in planted)
        rows = terms.flatten(0, -2)
        rows = rows[:-1] if "the weight's gradient lacks the last row" in planted else rows
        return rstd * (of_weight - unit * row.sum(-1, keepdim=True) / width), rows.sum(0)


def _rotated(x: Tensor, angles: Tensor) -> Tensor:
    (a, b), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(x.dtype)


class Rope(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, angles: Tensor) -> Tensor:
        ctx.save_for_backward(angles)
        return _rotated(x, angles)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        angles = -ctx.saved_tensors[0]
        if "the last position is not rotated back" in planted:
            angles[-1] = 0
        if "the slowest pair is rotated the wrong way" in planted:
            angles[:, -1] *= -1
        if "positions are off by one" in planted:
            angles = angles + angles[1]
        return _rotated(upstream, angles), None


def _at_least_f32(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _scores(q: Tensor, k: Tensor, reach: int = 0) -> Tensor:
    scores: Tensor = _at_least_f32(q) @ _at_least_f32(k).mT * q.shape[-1] ** -0.5
    is_later = scores.new_ones(scores.shape[-2:], dtype=torch.bool).triu(1 + reach)
    return scores.masked_fill(is_later, -torch.inf)


class Attention(Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = _scores(q, k)
        logsumexp = scores.logsumexp(-1, keepdim=True)
        y = ((scores - logsumexp).exp() @ _at_least_f32(v)).to(q.dtype)
        ctx.save_for_backward(q, k, v, y, logsumexp)
        return y

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        q, k, v, y, logsumexp, upstream = map(_at_least_f32, (*ctx.saved_tensors, upstream))
        p = (_scores(q, k, "the mask lets one later key through" in planted) - logsumexp).exp()
        scale = q.shape[-1] ** -0.5 * (1.03 if "the scale is 3% off" in planted else 1)
        of_scores = p * (upstream @ v.mT - (upstream * y).sum(-1, keepdim=True)) * scale
        count = q.shape[-2] - ("the last query is missing from the keys' gradient" in planted)
        if "the values' gradient counts one query twice" in planted:
            p[..., p.shape[-2] // 2, :] *= 2
        return of_scores @ k, of_scores[..., :count, :].mT @ q[..., :count, :], p.mT @ upstream


class SwiGlu(Function):
    @staticmethod
    def forward(ctx: Any, gate: Tensor, up: Tensor) -> Tensor:
        ctx.save_for_backward(gate, up)
        return (nn.functional.silu(gate.float()) * up).to(gate.dtype)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, Tensor]:
        gate, up = map(_at_least_f32, ctx.saved_tensors)
        sigmoid = gate.sigmoid()
        slope = sigmoid * (1 + gate * (1 - sigmoid))
        if "the last column lacks a term" in planted:
            slope[..., -1] = sigmoid[..., -1]
        if "the slope is cut off below -2" in planted:
            slope[gate < -2] = 0
        if "the gate's gradient is 2% off" in planted:
            slope *= 1.02
        return slope * up * upstream, gate * sigmoid * upstream


class CrossEntropy(Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, labels: Tensor) -> Tensor:
        ctx.save_for_backward(logits, labels)
        return nn.functional.cross_entropy(logits.float(), labels)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, None]:
        logits, labels = ctx.saved_tensors
        gradient, is_kept = _at_least_f32(logits).softmax(-1), labels >= 0
        gradient[is_kept, labels[is_kept]] -= 1
        if "ignored tokens get a gradient" not in planted:
            gradient[~is_kept] = 0
        if "the last class gets no gradient" in planted:
            gradient[:, -1] = 0
        count = len(labels) if "ignored tokens count in the mean" in planted else is_kept.sum()
        factor = 1 if "the upstream gradient is taken for 1" in planted else upstream
        return gradient * factor / count, None


@dataclass(frozen=True)
class Size:
    width: int = 512
    heads: int = 8
    hidden: int = 1408
    classes: int = 4096
    batch: int = 2
    length: int = 128


def _apply(op: type[Function], *inputs: Tensor) -> Tensor:
    output: Tensor = op.apply(*inputs)
    return output


class Norm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, x: Tensor) -> Tensor:
        return _apply(RmsNorm, x, self.weight)


class Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.heads, self.norm, self.second_norm = size.heads, Norm(size.width), Norm(size.width)
        self.qkv = nn.Linear(size.width, 3 * size.width, bias=False)
        self.mix = nn.Linear(size.width, size.width, bias=False)
        self.up = nn.Linear(size.width, 2 * size.hidden, bias=False)
        self.down = nn.Linear(size.hidden, size.width, bias=False)

    def forward(self, x: Tensor, angles: Tensor) -> Tensor:
        q, k, v = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        y = _apply(Attention, _apply(Rope, q, angles), _apply(Rope, k, angles), v)
        x = torch.add(x, self.mix(y.transpose(1, 2).flatten(2)))
        gated = _apply(SwiGlu, *self.up(self.second_norm(x)).chunk(2, -1))
        change: Tensor = self.down(gated)
        return x + change


class Transformer(nn.Module):
    """Two layers in bf16, as just initialised, with one batch."""

    def __init__(self, size: Size, seed: int = 0) -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.embedding, self.norm = nn.Embedding(size.classes, size.width), Norm(size.width)
        self.blocks = nn.ModuleList(Block(size) for _ in range(2))
        self.head = nn.Linear(size.width, size.classes, bias=False)
        self.bfloat16()
        pairs = size.width // size.heads // 2
        self.angles = torch.arange(size.length)[:, None] * 1e4 ** (-torch.arange(pairs) / pairs)
        self.tokens, self.labels = torch.randint(size.classes, (2, size.batch, size.length))
        self.labels[:, : size.length // 16] = -100

    def forward(self) -> Tensor:
        x = self.embedding(self.tokens)
        for block in self.blocks:
            x = block(x, self.angles)
        return _apply(CrossEntropy, self.head(self.norm(x)).flatten(0, 1), self.labels.flatten())

    def step(self) -> None:
        self.zero_grad()
        self().backward()
