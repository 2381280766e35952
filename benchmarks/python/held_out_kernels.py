"""Bugs that a model wrote and labelled with no sight of the diagnosis's code or output."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from diagnosed_kernels import F32, Bug


def _batch_norm(x: Tensor, weight: Tensor) -> Tensor:
    return functional.batch_norm(x, None, None, training=True) * weight[:, None]


def _batch_norm_backward(g: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    count = x.shape[0] * x.shape[2]
    rstd = (x.var((0, 2), correction=0, keepdim=True) + 1e-5).rsqrt()
    centred = x - x.mean((0, 2), keepdim=True)
    mean_g = g.sum((0, 2), keepdim=True) / count
    projection = (g * centred).sum((0, 2), keepdim=True) / count * rstd
    return (g - mean_g - centred * projection) * rstd * weight[:, None]


def _flash_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return (q @ k.T / math.sqrt(q.shape[-1])).softmax(-1) @ v


def _flash_attention_backward(g: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    scale, log2e = 1 / math.sqrt(q.shape[-1]), math.log2(math.e)
    scores = q @ k.T * (scale * log2e)
    peak = scores.amax(-1, keepdim=True)
    total = (scores - peak).exp2().sum(-1, keepdim=True)
    lse = peak + total.log()
    delta = (g * _flash_attention(q, k, v)).sum(-1, keepdim=True)
    d_scores = (scores - lse).exp2() * (g @ v.T - delta)
    return d_scores @ k * scale


def _causal_attention(v: Tensor, q: Tensor, k: Tensor) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def _causal_attention_backward(g: Tensor, v: Tensor, q: Tensor, k: Tensor) -> Tensor:
    length, block_m, block_n = q.shape[2], 32, 16
    future = torch.arange(length)[:, None] < torch.arange(length)
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    probabilities = scores.masked_fill(future, -math.inf).softmax(-1)
    dv = torch.zeros_like(v)
    for n in range(0, length, block_n):
        first = (n + block_m - 1) // block_m * block_m
        for m in range(first, length, block_m):
            tile = probabilities[:, :, m : m + block_m, n : n + block_n]
            dv[:, :, n : n + block_n] += tile.mT @ g[:, :, m : m + block_m]
    return dv


def _alibi_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    heads, length = q.shape[1:3]
    slopes = 2 ** (-8 * torch.arange(1, heads + 1, dtype=q.dtype) / heads)
    distance = (torch.arange(length)[:, None] - torch.arange(length)).abs()
    scores = q @ k.mT / math.sqrt(q.shape[-1]) - slopes[:, None, None] * distance
    return scores.softmax(-1) @ v


def _alibi_attention_backward(g: Tensor, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    batch, heads, length, width = q.shape
    slopes = 2 ** (-8 * torch.arange(1, heads + 1, dtype=q.dtype) / heads)
    distance = (torch.arange(length)[:, None] - torch.arange(length)).abs()
    program = torch.arange(batch * heads).reshape(batch, heads, 1, 1)
    bias = -slopes[program // heads] * distance
    probabilities = (q @ k.mT / math.sqrt(width) + bias).softmax(-1)
    d_probabilities = g @ v.mT
    delta = (probabilities * d_probabilities).sum(-1, keepdim=True)
    return (probabilities * (d_probabilities - delta)) @ k / math.sqrt(width)


def _projection(x: Tensor, weight: Tensor) -> Tensor:
    return x @ weight.T


def _projection_backward(g: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    features, block = len(weight), 32
    dx = torch.zeros_like(x)
    for start in range(0, features, block):
        offsets = (start + torch.arange(block)) % features
        inside = offsets < features
        dx += (g[:, offsets] * inside) @ weight[offsets]
    return dx


def _quantized_linear(x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    return x @ ((codes - 8) * scales.repeat_interleave(32, 1)).T


def _quantized_linear_backward(g: Tensor, x: Tensor, codes: Tensor, scales: Tensor) -> Tensor:
    dx = torch.zeros_like(x)
    for start in range(0, x.shape[1], 64):
        columns = start + torch.arange(64)
        group = torch.full_like(columns, start) // 32
        weight = (codes[:, columns] - 8) * scales[:, group]
        dx[:, columns] = g @ weight
    return dx


def _residual_block(x: Tensor, weight: Tensor) -> Tensor:
    return x + functional.rms_norm(x, x.shape[-1:], eps=1e-6) @ weight.T / 8


def _residual_block_backward(g: Tensor, x: Tensor, weight: Tensor) -> Tensor:
    rstd = (x.square().mean(-1, keepdim=True) + 1e-6).rsqrt()
    normed = x * rstd
    d_normed = g @ weight / 8
    along = (d_normed * normed).mean(-1, keepdim=True)
    dx = rstd * (d_normed - normed * along + g)
    return dx


def _smoothed_loss(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits, labels, reduction="none", label_smoothing=0.1)


def _smoothed_loss_backward(g: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
    smoothing, (rows, classes) = 0.1, logits.shape
    block = 1 << (classes - 1).bit_length()
    logits = functional.pad(logits, (0, block - classes), value=-math.inf)
    d_logits = logits.softmax(-1) - smoothing / block
    d_logits[torch.arange(rows), labels] -= 1 - smoothing
    return g[:, None] * d_logits[:, :classes]


def _linear_loss(hidden: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(hidden @ weight.T / 8, labels, reduction="none")


def _linear_loss_backward(g: Tensor, hidden: Tensor, weight: Tensor, labels: Tensor) -> Tensor:
    d_hidden = torch.zeros_like(hidden)
    for start in range(0, len(hidden), 32):
        chunk = slice(start, start + 32)
        d_logits = (hidden[chunk] @ weight.T / 8).softmax(-1)
        rows = torch.arange(len(d_logits))
        d_logits[rows, labels[rows]] -= 1
        d_hidden[chunk] = (g[chunk, None] * d_logits) @ weight / 8
    return d_hidden


def _focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    signed = torch.where(targets, logits, -logits)
    return -((-signed).sigmoid() ** 2) * functional.logsigmoid(signed)


def _focal_loss_backward(g: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
    gamma, p = 2, logits.sigmoid()
    log_p = functional.logsigmoid(logits)
    positive = (1 - p) ** gamma * (gamma * p * log_p - (1 - p))
    negative = p**gamma * (p - gamma * (1 - p) * log_p)
    return g * torch.where(targets, positive, negative)


def _policy_loss(log_ratio: Tensor, advantage: Tensor) -> Tensor:
    ratio = log_ratio.exp()
    return -torch.minimum(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage)


def _policy_loss_backward(g: Tensor, log_ratio: Tensor, advantage: Tensor) -> Tensor:
    ratio = log_ratio.exp()
    above = (ratio > 1.2) & (advantage > 0)
    below = ratio < 0.8
    slope = torch.where(above | below, 0, -advantage * ratio)
    return g * slope


def _packed_geglu(x: Tensor) -> Tensor:
    value, gate = x.chunk(2, -1)
    return value * functional.gelu(gate)


def _packed_geglu_backward(g: Tensor, x: Tensor) -> Tensor:
    value, gate = x.chunk(2, -1)
    cdf = (1 + torch.erf(gate / math.sqrt(2))) / 2
    pdf = (-gate.square() / 2).exp() / math.sqrt(2 * math.pi)
    d_gate = g * value * (cdf + gate * pdf)
    d_value = g * gate * cdf
    return torch.cat([d_gate, d_value], -1)


def _shifted_windows(x: Tensor) -> Tensor:
    batch, height, width, channels = x.shape
    tiles = x.roll((-2, -2), (1, 2)).reshape(batch, height // 4, 4, width // 4, 4, channels)
    return tiles.transpose(2, 3).reshape(-1, 16, channels)


def _shifted_windows_backward(g: Tensor, x: Tensor) -> Tensor:
    batch, height, width, channels = x.shape
    tiles = g.reshape(batch, height // 4, width // 4, 4, 4, channels)
    merged = tiles.transpose(2, 3).reshape(x.shape)
    rows = (torch.arange(height) - 2 + height) % height
    columns = (torch.arange(width) + 2 + width) % width
    return merged[:, rows][:, :, columns]


def _reflection_pad(x: Tensor) -> Tensor:
    return functional.pad(x, (3, 3), mode="reflect")


def _reflection_pad_backward(g: Tensor, x: Tensor) -> Tensor:
    length = x.shape[-1]
    source = (torch.arange(g.shape[-1]) - 3).abs()
    source = torch.where(source >= length, 2 * length - 1 - source, source)
    dx = torch.zeros_like(x)
    dx.index_add_(2, source, g)
    return dx


def _bilinear_sample(image: Tensor, points: Tensor) -> Tensor:
    grid = points.tanh()[None, None]
    return functional.grid_sample(image[None], grid, align_corners=True)[0, :, 0]


def _bilinear_sample_backward(g: Tensor, image: Tensor, points: Tensor) -> Tensor:
    channels, height, width = image.shape
    x = (points[:, 0].tanh() + 1) / 2 * (width - 1)
    y = (points[:, 1].tanh() + 1) / 2 * (height - 1)
    left, top = x.long().clamp(max=width - 2), y.long().clamp(max=height - 2)
    lx, ly, corner = x - left, y - top, top * width + left
    d_image = image.new_zeros(channels, height * width)
    d_image.index_add_(1, corner, g * (1 - ly) * (1 - lx))
    d_image.index_add_(1, corner + 1, g * (1 - ly) * lx)
    d_image.index_add_(1, corner + width, g * (1 - ly) * lx)
    d_image.index_add_(1, corner + width + 1, g * ly * lx)
    return d_image.reshape(image.shape)


def _l2_norm(x: Tensor) -> Tensor:
    return x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt()


def _l2_norm_backward(g: Tensor, x: Tensor) -> Tensor:
    squares = x.square().sum(-1, keepdim=True)
    rstd = 1 / (squares.sqrt() + 1e-6)
    normed = x * rstd
    along = (g * normed).sum(-1, keepdim=True)
    return rstd * (g - normed * along)


def _instance_norm(x: Tensor) -> Tensor:
    centred = x - x.mean(-1, keepdim=True)
    return centred * (centred.square().mean(-1, keepdim=True) + 1e-5).rsqrt()


def _instance_norm_backward(g: Tensor, x: Tensor) -> Tensor:
    mean = x.mean(-1, keepdim=True)
    variance = x.square().mean(-1, keepdim=True) - mean.square()
    rstd = (variance.clamp(min=0) + 1e-5).rsqrt()
    normed = (x - mean) * rstd
    along = (g * normed).mean(-1, keepdim=True)
    return rstd * (g - g.mean(-1, keepdim=True) - normed * along)


def _packed_conv(x: Tensor, weight: Tensor, sequence: Tensor) -> Tensor:
    y = x * weight[0]
    for lag in range(1, len(weight)):
        same = sequence[lag:] == sequence[:-lag]
        y = y + functional.pad(x[:-lag] * weight[lag] * same[:, None], (0, 0, lag, 0))
    return y


def _packed_conv_backward(g: Tensor, x: Tensor, weight: Tensor, sequence: Tensor) -> Tensor:
    tokens = torch.arange(len(x))
    dx = torch.zeros_like(x)
    for lag in range(len(weight)):
        reader = (tokens + lag).clamp(max=len(x) - 1)
        valid = (tokens + lag < len(x)) & (sequence[reader] >= sequence)
        dx += g[reader] * weight[lag] * valid[:, None]
    return dx


def _discretize(dt: Tensor, bias: Tensor, a_log: Tensor) -> Tensor:
    return (-a_log.exp() * functional.softplus(dt + bias)).exp()


def _discretize_backward(g: Tensor, dt: Tensor, bias: Tensor, a_log: Tensor) -> Tensor:
    rate = -a_log.exp()
    step = functional.softplus(dt + bias)
    d_step = g * rate * (rate * step).exp()
    slope = torch.where(dt + bias <= 20, dt.sigmoid(), 1)
    return d_step * slope


def _bitmask_dropout(x: Tensor, bits: Tensor) -> Tensor:
    keep = (bits[..., None] >> torch.arange(8)) & 1
    return x * keep.flatten(1) * 1.25


def _bitmask_dropout_backward(g: Tensor, x: Tensor, bits: Tensor) -> Tensor:
    columns = torch.arange(x.shape[1])
    byte = bits[:, columns // 8]
    mask = 0x80 >> (columns % 8)
    keep = (byte & mask) != 0
    return torch.where(keep, g * 1.25, 0)


def bugs() -> list[Bug]:
    generator = torch.Generator().manual_seed(0)
    labels = torch.randint(300, (96,), generator=generator)
    codes = torch.randint(16, (48, 128), generator=generator)
    scales = 0.02 + 0.04 * torch.rand(48, 4, generator=generator)
    targets = torch.rand(64, 80, generator=generator) < 0.25
    log_ratio = 0.25 * torch.randn(16, 256, generator=generator)
    small = 0.002 * torch.randn(96, 64, generator=generator)
    uncentred = 100 + torch.randn(4, 16, 256, generator=generator)
    sequence = torch.arange(3).repeat_interleave(torch.tensor([40, 33, 55]))
    keep = torch.rand(48, 32, 8, generator=generator) < 0.8
    bits = (keep.long() << torch.arange(8)).sum(-1)
    return [
        Bug(
            "batch norm's projection has rstd for rstd squared",
            _batch_norm,
            _batch_norm_backward,
            [2 * torch.randn(8, 16, 50, generator=generator), (16,)],
            r"sum along ax[ei]s (0|2|0(,| and) 2) is (wrong|scaled by (roughly )?(2|1\.9)\b)"
            r"|multiple of (x\b|the output)",
            "not_rounding|function of x|upstream gradient is misread|wrong weight in",
            dtypes=F32,
        ),
        Bug(
            "flash attention takes a natural log for its base-2 logsumexp",
            _flash_attention,
            _flash_attention_backward,
            [(96, 32)] * 3,
            r"each index of axis 0 is scaled|^scaled: .*scaled by roughly [23](\.\d+)?\b",
            "not_rounding|wrong weight in",
        ),
        Bug(
            "causal attention rounds its first query block up",
            _causal_attention,
            _causal_attention_backward,
            [(2, 2, 96, 16)] * 3,
            r"axis 2 modulo 32 is (from |between |in |at least )?16"
            r"|leaves out .*\[:, :, (16:32|48:64|80:96|16:96)",
            r"^dropped_terms: a sum leaves out(?!.*\[\d*:?\d+, :, :)|wrong weight in"
            r"|from index 16 of axis 2|indices 16 to 95 of axis 2|not_rounding",
        ),
        Bug(
            "ALiBi picks its slope by the batch index for the head index",
            _alibi_attention,
            _alibi_attention_backward,
            [(2, 4, 48, 16)] * 3,
            r"off the diagonal|index of axis [01] is not equal to",
            r"not_rounding|wrong weight in|sum along axis 2 is wrong",
        ),
        Bug(
            "a matrix product masks its last tile after wrapping the offsets",
            _projection,
            _projection_backward,
            [(40, 64), (120, 64)],
            r"counts twice.*\[:, 0?:8\]",
            r"^doubled_terms(?!.*\[)|wrong weight in 8 of|sum along axis 1 is wrong|not_rounding",
        ),
        Bug(
            "a quantized linear layer loads one scale for a tile of two groups",
            _quantized_linear,
            _quantized_linear_backward,
            [(32, 128), codes, scales],
            r"axis 1 modulo 64 is (from |between |in |at least )?32"
            r"|indices 32 to 63\b.*96 to 127 of axis 1"
            r"|scales\b.*(misread|wrong place|shifted)",
            r"from index 32 of axis 1|indices 32 to 127 of axis 1|wrong weight in|not_rounding",
        ),
        Bug(
            "the residual's gradient is added before the norm's rstd is applied",
            _residual_block,
            _residual_block_backward,
            [(48, 64), (64, 64)],
            r"wrong weight in 1 of its|multiple of the upstream gradient",
            r"not_rounding",
        ),
        Bug(
            "label smoothing divides by the padded block for the number of classes",
            _smoothed_loss,
            _smoothed_loss_backward,
            [(96, 300), labels],
            r"off by (roughly )?(0\.0001[34]\d*|1\.[34]\d*e-0?4),? times the upstream gradient"
            r"|in each row the error is one number",
            r"not_rounding|function of logits|sum along axis 1 is wrong|wrong weight in 1 of",
            dtypes=F32,
        ),
        Bug(
            "every chunk of a fused linear cross entropy has the first chunk's labels",
            _linear_loss,
            _linear_loss_backward,
            [(96, 64), (300, 64), labels],
            r"from index 32 of axis 0|indices 32 to 95 of axis 0"
            r"|labels\b.*(misread|wrong place|shifted)",
            r"wrong weight in 1 of|not_rounding",
        ),
        Bug(
            "focal loss takes log p for log(1 - p) at the negatives",
            _focal_loss,
            _focal_loss_backward,
            [(64, 80), targets],
            r"where targets (is |==? )?(0|[Ff]alse|zero|<=? 0|< 1)|function of logits",
            r"not_rounding|wrong weight in 1 of",
        ),
        Bug(
            "PPO's lower clip ignores the sign of the advantage",
            _policy_loss,
            _policy_loss_backward,
            [log_ratio, (16, 256)],
            r"where log_ratio <=? -0\.2([12]\d*)?\b|where advantage >=? -?(0(\.0\d*)?(?![.\d])"
            r"|[\d.]+e-0?[3-9])",
            r"each wrong element is zero|leaves out|wrong weight in 1 of",
        ),
        Bug(
            "packed GEGLU stores its two halves in the other order",
            _packed_geglu,
            _packed_geglu_backward,
            [(48, 256)],
            r"axis 1 in another order|in another order.* axis 1|^misplaced: .*in another order$"
            r"|shifted.*\b128\b.* axis 1|axis 1 .*shifted.*\b128\b|^misplaced: [^0-9]*shifted$",
            r"wrong weight in|not_rounding",
        ),
        Bug(
            "shifted windows are rolled back the wrong way along the width",
            _shifted_windows,
            _shifted_windows_backward,
            [(2, 12, 20, 16)],
            r"(shifted|another order|wrong place).* axis 2|axis 2 .*(shifted|another order)"
            r"|^misplaced: [^0-9]*shifted$",
            r"upstream gradient is misread|^misplaced: [^0-9]*another order$|wrong weight in"
            r"|wrong place on axis [01]",
        ),
        Bug(
            "reflection padding repeats the edge on the right",
            _reflection_pad,
            _reflection_pad_backward,
            [(4, 16, 100)],
            r"from index 96 of axis 2|indices 96 to 99 of axis 2|\[:, :, 103:106\]",
            r"wrong place on axis 2|upstream gradient is misread|wrong weight in|not_rounding",
        ),
        Bug(
            "bilinear sampling gives the lower left corner the upper right one's weight",
            _bilinear_sample,
            _bilinear_sample_backward,
            [(8, 16, 16), (400, 2)],
            r"wrong weight in",
            r"not_rounding|from index 1 of axis 1|indices 1 to 15 of axis 1"
            r"|indices 0 to 14 of axis 2",
        ),
        Bug(
            "L2 norm adds its epsilon outside the square root",
            _l2_norm,
            _l2_norm_backward,
            [small],
            r"^not_rounding|epsilon|smooth in the inputs|each index of axis 0 is scaled",
            r"scaled by (roughly )?1\.00[12]\d*|wrong weight in",
            dtypes=F32,
        ),
        Bug(
            "instance norm's one-pass variance cancels when the mean is large",
            _instance_norm,
            _instance_norm_backward,
            [uncentred],
            r"^lost_precision|rounding errors of|each index of axes 0(,| and) 1 is scaled"
            r"|each row is scaled",
            r"^narrower_dtype|wrong weight in",
            dtypes=F32,
        ),
        Bug(
            "a convolution over packed sequences leaks across their boundaries",
            _packed_conv,
            _packed_conv_backward,
            [(128, 48), (4, 48), sequence],
            r"indices (37 to 39|70 to 72)\b.* axis 0|wrong place on axis 0"
            r"|\[(40:43|73:76), :\]|where sequence changes",
            r"upstream gradient is misread|wrong weight in|indices 37 to 72 of axis 0"
            r"|^isolated: .*at \[(3[789]|7[012]), |not_rounding",
        ),
        Bug(
            "the slope of Mamba's softplus is taken without the bias",
            _discretize,
            _discretize_backward,
            [(128, 32), (32,), (32,)],
            r"function of (dt and )?bias|each index of axis 1 is scaled",
            r"not_rounding|wrong weight in 1 of",
        ),
        Bug(
            "dropout unpacks its mask's bits in the other order",
            _bitmask_dropout,
            _bitmask_dropout_backward,
            [(48, 256), bits],
            r"bits\b.*(misread|reversed|another order|wrong place)",
            r"wrong weight in 1 of|leaves out|should be zero",
        ),
    ]
