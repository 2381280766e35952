"""Further ordinary bugs, in backward passes that are written out in full."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from diagnosed_kernels import F32, Bug


def _angles(x: Tensor) -> Tensor:
    tokens, half = x.shape[-2], x.shape[-1] // 2
    frequencies = 10000 ** (-torch.arange(half, dtype=x.dtype) / half)
    return torch.arange(tokens, dtype=x.dtype)[:, None] * frequencies


def _rotary(x: Tensor) -> Tensor:
    cos, sin = _angles(x).cos(), _angles(x).sin()
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def _rotary_backward(g: Tensor, x: Tensor) -> Tensor:
    cos, sin = _angles(x).cos(), _angles(x).sin()
    first, second = g.chunk(2, -1)
    d_first = first * cos + second * sin
    d_second = second * cos + first * sin
    return torch.cat([d_first, d_second], -1)


def _causal_conv(x: Tensor, weight: Tensor) -> Tensor:
    padded = functional.pad(x, (weight.shape[1] - 1, 0))
    return functional.conv1d(padded, weight[:, None], groups=len(weight))


def _causal_conv_backward(g: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    width, length = weight.shape[1], x.shape[-1]
    padded = functional.pad(g, (0, width - 1))
    dx = torch.zeros_like(x)
    for tap in range(width):
        dx += weight[:, tap, None] * padded[..., tap : tap + length]
    return dx


def _dilated_conv(weight: Tensor, x: Tensor) -> Tensor:
    return functional.conv2d(x, weight, dilation=2)


def _dilated_conv_backward(g: Tensor, weight: Tensor, x: Tensor) -> Tensor:
    height, width = g.shape[2:]
    dw = torch.zeros_like(weight)
    for i in range(weight.shape[2]):
        for j in range(weight.shape[3]):
            top, left = 2 * i, j
            patch = x[:, :, top : top + height, left : left + width]
            dw[:, :, i, j] = torch.einsum("nohw,nchw->oc", g, patch)
    return dw


def _average_pool(x: Tensor) -> Tensor:
    return functional.avg_pool2d(x, 3, stride=1, padding=1, count_include_pad=False)


def _average_pool_backward(g: Tensor, x: Tensor) -> Tensor:
    height, width = x.shape[2:]
    top, left = torch.arange(height) - 1, torch.arange(width) - 1
    rows = (top + 3).clamp(max=height) - top.clamp(min=0)
    columns = (left + 3).clamp(max=width + 1) - left.clamp(min=0)
    shares = functional.pad(g / (rows[:, None] * columns), (1, 1, 1, 1))
    dx = torch.zeros_like(x)
    for i in range(3):
        for j in range(3):
            dx += shares[:, :, i : i + height, j : j + width]
    return dx


def _max_pool(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 3, stride=2, padding=1)


def _max_pool_backward(g: Tensor, x: Tensor) -> Tensor:
    _, winners = functional.max_pool2d(x, 3, stride=2, padding=1, return_indices=True)
    winners, g = winners.flatten(2), g.flatten(2)
    dx = torch.zeros_like(x).flatten(2)
    dx.scatter_(2, winners, g)
    return dx.reshape(x.shape)


def _gated_scan(x: Tensor, gate: Tensor) -> Tensor:
    decay, states = gate.sigmoid(), [x[:, 0]]
    for t in range(1, x.shape[1]):
        states.append(decay[:, t] * states[-1] + x[:, t])
    return torch.stack(states, 1)


def _gated_scan_backward(g: Tensor, x: Tensor, gate: Tensor) -> Tensor:
    decay = gate.sigmoid()
    dx = torch.zeros_like(x)
    dx[:, -1] = g[:, -1]
    for t in reversed(range(x.shape[1] - 1)):
        dx[:, t] = g[:, t] + decay[:, t] * dx[:, t + 1]
    return dx


def _running_sum(x: Tensor) -> Tensor:
    return x.cumsum(1)


def _running_sum_backward(g: Tensor, x: Tensor) -> Tensor:
    dx = torch.zeros_like(x)
    carry = torch.zeros_like(x[:, :1])
    for start in reversed(range(0, x.shape[1], 64)):
        chunk = g[:, start : start + 64]
        dx[:, start : start + 64] = chunk.flip(1).cumsum(1).flip(1) + carry
        carry = chunk.sum(1, keepdim=True)
    return dx


def _mean_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, ignore_index=-100)


def _mean_loss_backward(g: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    kept = labels != -100
    tokens = kept.numel()
    d_logits = logits.softmax(-1)
    d_logits[torch.arange(len(labels)), labels.clamp(min=0)] -= 1
    return d_logits * kept[:, None] * g / tokens


def _z_loss(logits: Tensor, labels: Tensor) -> Tensor:
    lse = logits.logsumexp(-1)
    return lse - logits.gather(1, labels[:, None])[:, 0] + 1e-4 * lse.square()


def _z_loss_backward(g: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    lse = logits.logsumexp(-1, keepdim=True)
    probabilities = (logits - lse).exp()
    d_logits = probabilities + 1e-4 * lse * probabilities
    d_logits[torch.arange(len(labels)), labels] -= 1
    return g[:, None] * d_logits


def _local_attention(v: Tensor, q: Tensor, k: Tensor) -> Tensor:
    distance = torch.arange(q.shape[2])[:, None] - torch.arange(k.shape[2])
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    return scores.masked_fill((distance < 0) | (distance > 16), -math.inf).softmax(-1) @ v


def _local_attention_backward(g: Tensor, v: Tensor, q: Tensor, k: Tensor) -> Tensor:
    distance = torch.arange(q.shape[2])[:, None] - torch.arange(k.shape[2])
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    lse = scores.masked_fill((distance < 0) | (distance > 16), -math.inf).logsumexp(-1, True)
    visible = (distance >= 0) & (distance < 16)
    probabilities = torch.where(visible, (scores - lse).exp(), 0)
    return probabilities.mT @ g


def _dropout_attention(q: Tensor, k: Tensor, v: Tensor, keep: Tensor) -> Tensor:
    probabilities = (q @ k.mT / math.sqrt(q.shape[-1])).softmax(-1)
    return (probabilities * keep / 0.9) @ v


def _dropout_attention_backward(g: Tensor, q: Tensor, k: Tensor, v: Tensor, keep: Tensor) -> Tensor:
    scale = 1 / math.sqrt(q.shape[-1])
    probabilities = (q @ k.mT * scale).softmax(-1)
    output = (probabilities * keep / 0.9) @ v
    delta = (g * output).sum(-1, keepdim=True)
    d_probabilities = g @ v.mT * keep
    d_scores = probabilities * (d_probabilities - delta)
    return d_scores @ k * scale


def _combine_experts(outputs: Tensor, gates: Tensor, slots: Tensor) -> Tensor:
    return (outputs[slots] * gates.softmax(-1)[..., None]).sum(1)


def _combine_experts_backward(g: Tensor, outputs: Tensor, gates: Tensor, slots: Tensor) -> Tensor:
    tokens, top_k = slots.shape
    choice = slots.flatten().argsort()
    token = choice // top_k
    weights = gates.softmax(-1).flatten()[torch.arange(tokens * top_k)]
    return (g[token] * weights[:, None]).reshape(outputs.shape)


def _embedding(table: Tensor, ids: Tensor) -> Tensor:
    return table[ids] * (ids != 1)[..., None]


def _embedding_backward(g: Tensor, table: Tensor, ids: Tensor) -> Tensor:
    ids, g = ids.flatten(), g.flatten(0, 1)
    real = ids >= 0
    d_table = torch.zeros_like(table)
    d_table.index_add_(0, ids[real], g[real])
    return d_table


def _upsample(x: Tensor) -> Tensor:
    return functional.interpolate(x, scale_factor=2, mode="linear", align_corners=False)


def _upsample_backward(g: Tensor, x: Tensor) -> Tensor:
    length, scale = x.shape[-1], x.shape[-1] / g.shape[-1]
    source = (torch.arange(g.shape[-1], dtype=x.dtype) + 0.5) * scale - 0.5
    low = source.long()
    high = (low + 1).clamp(max=length - 1)
    fraction = source - low
    dx = torch.zeros_like(x)
    dx.index_add_(2, low, g * (1 - fraction))
    dx.index_add_(2, high, g * fraction)
    return dx


def _group_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.group_norm(x, 4) * weight[:, None]


def _group_norm_backward(g: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    batch, channels, _ = x.shape
    grouped = x.reshape(batch, 4, -1)
    rstd = (grouped.var(-1, correction=0, keepdim=True) + 1e-5).rsqrt()
    normed = (grouped - grouped.mean(-1, keepdim=True)) * rstd
    channel = torch.arange(channels // 4).repeat(4)
    scaled = (g * weight[channel, None]).reshape(batch, 4, -1)
    along = (scaled * normed).mean(-1, keepdim=True)
    return (rstd * (scaled - scaled.mean(-1, keepdim=True) - normed * along)).reshape(x.shape)


def _gemma_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt() * (1 + weight)


def _gemma_norm_backward(g: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    normed = x * rstd
    scaled = g * weight
    along = (scaled * normed).mean(-1, keepdim=True)
    return rstd * (scaled - normed * along)


def _celu(x: Tensor) -> Tensor:
    return torch.where(x > 0, x, 1.5 * torch.expm1(x.clamp(max=0) / 1.5))


def _celu_backward(g: Tensor, x: Tensor) -> Tensor:
    alpha = 1.5
    exponential = (x.clamp(max=0) / alpha).exp()
    slope = torch.where(x > 0, 1, alpha * exponential)
    return g * slope


def _sequence_mean(x: Tensor, lengths: Tensor) -> Tensor:
    inside = torch.arange(x.shape[1]) < lengths[:, None]
    return (x * inside[..., None]).sum(1) / lengths[:, None]


def _sequence_mean_backward(g: Tensor, x: Tensor, lengths: Tensor) -> Tensor:
    positions = torch.arange(x.shape[1])
    share = g / lengths[:, None]
    inside = positions <= lengths[:, None]
    return torch.where(inside[..., None], share[:, None], 0)


def _bias_relu_squared(bias: Tensor, x: Tensor) -> Tensor:
    return (x + bias).relu().square()


def _bias_relu_squared_backward(g: Tensor, bias: Tensor, x: Tensor) -> Tensor:
    terms = 2 * g * (x + bias).relu()
    blocks = terms.split(128)
    partials = torch.zeros(len(blocks), len(bias), dtype=torch.float16)
    for index, block in enumerate(blocks):
        partials[index] = block.sum(0)
    return partials.to(bias.dtype).sum(0)


def _padded_log_softmax(logits: Tensor) -> Tensor:
    return logits[:, :500].log_softmax(-1)


def _padded_log_softmax_backward(g: Tensor, logits: Tensor) -> Tensor:
    rows, classes = g.shape
    values = g - logits[:, :classes].softmax(-1) * g.sum(-1, keepdim=True)
    offsets = torch.arange(rows)[:, None] * classes + torch.arange(classes)
    d_logits = logits.new_zeros(logits.numel())
    d_logits[offsets] = values
    return d_logits.reshape(logits.shape)


def bugs() -> list[Bug]:
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(500, (64,), generator=generator)
    some_ignored = labels.masked_fill(torch.arange(64) % 32 < 6, -100)
    keep = torch.rand(2, 2, 48, 48, generator=generator) < 0.9
    slots = torch.randint(8, (192,), generator=generator).argsort(stable=True).argsort()
    ids = torch.randint(2, 200, (4, 64), generator=generator)
    ids[1:, 52:] = 1
    return [
        Bug(
            "rotary has the sine's sign wrong in the second half",
            _rotary,
            _rotary_backward,
            [(2, 4, 48, 32)],
            r"from index 16 of axis 3|indices 16 to 31 of axis 3|wrong weight in 1 of its 2",
            "misread_upstream|wrong place on axis 3|not_rounding",
        ),
        Bug(
            "a causal convolution's taps are not reversed",
            _causal_conv,
            _causal_conv_backward,
            [(2, 32, 100), (32, 4)],
            "wrong weight in 4 of its 4 terms",
            "upstream gradient is misread|not_rounding",
        ),
        Bug(
            "a convolution's weight gradient ignores the dilation along the width",
            _dilated_conv,
            _dilated_conv_backward,
            [(8, 6, 3, 3), (2, 6, 20, 20)],
            r"from index 1 of axis 3|indices 1 to 2 of axis 3|(wrong place|shifted).* axis 3",
            "upstream gradient is misread|not_rounding",
        ),
        Bug(
            "average pooling counts the padding at the right edge",
            _average_pool,
            _average_pool_backward,
            [(2, 8, 28, 28)],
            r"from index 26 of axis 3|indices 26 to 27 of axis 3|\[:, :, :, 27(:28)?\]",
            "not_rounding",
        ),
        Bug(
            "max pooling stores where overlapping windows should add",
            _max_pool,
            _max_pool_backward,
            [(2, 8, 32, 32)],
            "overwritten|should accumulate",
            r"leaves out|where x >",
        ),
        Bug(
            "a gated scan takes the decay of step t for that of step t + 1",
            _gated_scan,
            _gated_scan_backward,
            [(2, 48, 32), (2, 48, 32)],
            r"gate\b.*(shifted|misread|wrong place|off by one)|(shifted|misread) gate",
            "indices 0 to 46 of axis 1|sum along axis 1 is wrong",
        ),
        Bug(
            "a chunked cumulative sum carries only the next chunk",
            _running_sum,
            _running_sum_backward,
            [(32, 256)],
            r"indices 0 to 127 of axis 1|leaves out .*\[:, (128|192):256\]",
            "row_sum|sum along axis 1 is wrong|not_rounding",
        ),
        Bug(
            "the mean loss counts the ignored tokens",
            _mean_loss,
            _mean_loss_backward,
            [(64, 500), some_ignored],
            r"scaled by 0\.81[23]?\d*|13/16|52/64",
            "slice_factor|not_rounding",
        ),
        Bug(
            "the z-loss lacks its factor of 2",
            _z_loss,
            _z_loss_backward,
            [(64, 500), labels],
            r"a small term|sum along axis 1 is scaled by 0\.999|multiple of (the )?softmax",
            r"not_rounding|function of logits|slice_factor|scaled by 0\.999|sum along axis 1",
            dtypes=F32,
        ),
        Bug(
            "the backward's sliding window is one key short",
            _local_attention,
            _local_attention_backward,
            [(2, 2, 64, 16)] * 3,
            r"indices 0 to 47 of axis 2|leaves out .*(axis 2|\[:, :, 16:64, :\])",
            "dropped_terms|wrong place on axis 2|not_rounding",
        ),
        Bug(
            "attention's dP is not rescaled for dropout",
            _dropout_attention,
            _dropout_attention_backward,
            [(2, 2, 48, 16), (2, 2, 48, 16), (2, 2, 48, 16), keep],
            r"scaled by (0\.(9|90\d*|89\d*)|1\.11\d*)\b",
            "not_rounding|slice_factor",
        ),
        Bug(
            "the experts' gradient reads the routing weights unsorted",
            _combine_experts,
            _combine_experts_backward,
            [(192, 64), (96, 2), slots.reshape(96, 2)],
            r"each index of axis 0 is scaled|gates\b.*(misread|another order|wrong place)",
            "not_rounding",
        ),
        Bug(
            "the embedding's padding row gets a gradient",
            _embedding,
            _embedding_backward,
            [(200, 64), ids],
            r"\b(at|only) index 1 of axis 0|indices 1 to 1 of axis 0|at \[1, :\]",
            "should be zero|at the index that ids gives",
        ),
        Bug(
            "linear upsampling does not clamp its source coordinate at 0",
            _upsample,
            _upsample_backward,
            [(4, 16, 100)],
            r"indices 0 (to|and) 1 of axis 2|\[:, :, 0(:1|:2)?\]",
            "wrong place on axis 2|not_rounding",
        ),
        Bug(
            "every group of a group norm has the first group's weights",
            _group_norm,
            _group_norm_backward,
            [(4, 32, 100), (32,)],
            r"from index 8 of axis 1|indices 8 to 31 of axis 1|each index of axis 1 is scaled",
            "not_rounding",
        ),
        Bug(
            "Gemma's norm multiplies by weight for 1 + weight",
            _gemma_norm,
            _gemma_norm_backward,
            [(32, 512), (512,)],
            r"function of weight|1 \+ weight|each index of axis 1 is scaled"
            r"|off by (roughly )?-(1|0\.9\d*|1\.0\d*) times the upstream gradient",
            "not_rounding",
        ),
        Bug(
            "CELU has ELU's factor of alpha",
            _celu,
            _celu_backward,
            [(64, 500)],
            r"where x <=? -?(0(\.00\d*)?(?![.\d])|[\d.]+e-0?[3-9])",
            "function of x",
        ),
        Bug(
            "a mean over sequences includes the first padding token",
            _sequence_mean,
            _sequence_mean_backward,
            [(8, 40, 64), torch.tensor([40, 17, 33, 8, 25, 39, 12, 21])],
            "index of axis 1 is equal to lengths",
            "should be zero|^isolated|^region",
        ),
        Bug(
            "a bias gradient's partial sums are kept in f16",
            _bias_relu_squared,
            _bias_relu_squared_backward,
            [(96,), (1024, 96)],
            r"^lost_precision|only as accurate as f(p|loat)?16",
            "^nonlinear",
            dtypes=F32,
        ),
        Bug(
            "rows are stored with the stride of the unpadded vocabulary",
            _padded_log_softmax,
            _padded_log_softmax_backward,
            [(32, 512)],
            r"^misplaced|\bstride|from index 1 of axis 0",
            "upstream gradient is misread|wrong place on axis [01]",
        ),
    ]
