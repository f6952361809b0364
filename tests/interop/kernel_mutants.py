"""Right kernels and their mutants, to measure what `primref.testing` finds.

The kernels imitate GPU kernels with PyTorch's ops, on any device. A mutant is a right kernel with one `bug` switched
on, and its witness makes arguments on which it is far off. `python -m kernel_libraries mutants` runs them all.

  KERNELS    name: (right kernel, reference, maker of the example, options of primref.testing.check)
  MUTANTS    "name/bug": kernel
  WITNESS    "name/bug": maker of arguments
"""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import bfloat16, float16, float32, rand, randint, randn

INF = math.inf
KEPT = {}  # What the stateful mutants keep between calls.


def dense_strides(x):
    return torch.empty(x.shape, device="meta").stride()


def write_past(out, count):
    """A store without a mask. It stays within what the allocator rounds up to."""
    if count * out.itemsize < 16 and out.numel() and out.is_contiguous():
        storage = torch._C._construct_storage_from_data_pointer(out.data_ptr(), out.device, out.nbytes + 16)
        torch.empty(0, dtype=out.dtype, device=out.device).set_(storage)[out.numel() :][:count] = 0


def gelu(x, bias, *, bug=None):
    if bug == "bias_stride_ignored":
        bias = bias.as_strided(bias.shape, (1,))
    z = x.float() + bias.float()
    inner = math.sqrt(2 / math.pi) * (z + (0.044 if bug == "short_constant" else 0.044715) * z**3)
    power = (2 * inner).exp()
    tanh = (power - 1) / (power + 1) if bug == "tanh_overflows" else 1 - 2 / (power + 1)
    out = torch.empty(x.shape, dtype=x.dtype)
    flat, values = out.view(-1), (0.5 * z * (1 + tanh)).flatten()
    count = len(flat)
    if bug == "grid_rounds_down" and count > 256:
        count -= count % 256
    if bug == "grid_capped":
        count = min(count, 4096 * 256)
    flat[:count] = values[:count]
    if bug == "vector_store_unmasked":
        write_past(out, -len(flat) % 2)
    return out


def softplus(x, *, bug=None):
    z = x.float()
    if bug == "no_threshold":
        return z.exp().log1p().to(x.dtype)
    return (z.clamp(min=0) + (1 + (-z.abs()).exp()).log()).to(x.dtype)


class LogSoftmax(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, saves_lse, bug):
        z = x.float()
        top = z.amax(-1, keepdim=True)
        if bug == "max_starts_at_zero":
            top = top.clamp(min=0)
        if bug == "max_of_first_block":
            top = z[..., :64].amax(-1, keepdim=True)
        log_sum = (z - top).exp().sum(-1, keepdim=True).log()
        if saves_lse or bug == "lse_saved_in_half":
            top, log_sum = (top + log_sum).to(x.dtype if bug else float32).float(), torch.zeros_like(top)
        ctx.save_for_backward(x, top, log_sum)
        ctx.bug = bug
        return (z - top - log_sum).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        x, top, log_sum = ctx.saved_tensors
        if ctx.bug == "row_stride_of_x_for_dy":
            dy = dy.as_strided(dy.shape, dense_strides(x))
        seen = dy[..., :2048] if ctx.bug == "backward_sums_one_block" else dy
        shares = (x.float() - top - log_sum).exp()
        return (dy.float() - shares * seen.float().sum(-1, keepdim=True)).to(x.dtype), None, None


def log_softmax(x, *, saves_lse=False, bug=None):
    return LogSoftmax.apply(x, saves_lse, bug)


def group_norm(x, weight, bias, *, bug=None):
    rows = x.as_strided(x.shape, dense_strides(x)) if bug == "assumes_channels_first" else x
    groups = rows.float().reshape(len(x), 2, -1)
    count = groups.shape[2]
    mean = groups.sum(2, keepdim=True) / count
    if bug == "mean_in_half":
        mean = mean.to(x.dtype).float()
    squares = (groups - mean).square().sum(2, keepdim=True)
    if bug == "padding_in_variance":
        squares = squares + (-count % 32) * mean.square()
    normed = ((groups - mean) * (squares / count + 1e-5).rsqrt()).view(x.shape)
    if bug == "weight_by_place_in_group":
        weight = weight[: len(weight) // 2].repeat(2)
    return (normed * weight.float()[:, None, None] + bias.float()[:, None, None]).to(x.dtype)


def normalize(x, *, bug=None):
    z = x.float()
    norm = z.square().sum(-1, keepdim=True).sqrt()
    if bug == "norm_stored_in_half":
        norm = norm.to(x.dtype).float()
    divisor = {"no_eps": norm, "eps_added": norm + 1e-6}.get(bug, norm.clamp(min=1e-6))
    return (z / divisor).to(x.dtype)


def argmax(x, *, bug=None):
    best = torch.full(x.shape[:1], -1e4 if bug == "starts_at_minus_1e4" else -INF)
    place = torch.zeros(len(x), dtype=torch.int64)
    for number, block in enumerate(x.float().split(max(128, x.shape[1] // 64), 1)):
        top, at = block.max(1)
        wins = top >= best if bug == "last_block_wins_ties" else top > best
        best, place = top.where(wins, best), (at + number * max(128, x.shape[1] // 64)).where(wins, place)
    return place.short().long() if bug == "index_in_16_bits" else place


def route(logits, *, bug=None):
    """The weights of the two best experts."""
    z = logits.float()
    first, at = z.max(1, keepdim=True)
    taken = z == first if bug == "masks_by_value" else torch.arange(z.shape[1]) == at
    rest = z.masked_fill(taken, -INF)
    second = (rest[:, :256] if bug == "second_among_256" else rest).amax(1, keepdim=True)
    return torch.cat([first, second], 1).softmax(1).to(logits.dtype)


class Embedding(torch.autograd.Function):
    @staticmethod
    def forward(ctx, table, index, bug):
        ctx.save_for_backward(index)
        ctx.rows, ctx.bug = len(table), bug
        return table[index.float().half().long() if bug == "index_through_half" else index]

    @staticmethod
    def backward(ctx, dy):
        (index,) = ctx.saved_tensors
        rows, index = dy.float().flatten(0, 1), index.flatten()
        total = torch.zeros(ctx.rows, dy.shape[2])
        if ctx.bug == "unused_rows_unset":
            total = torch.empty(ctx.rows, dy.shape[2]).index_fill_(0, index, 0)
        if ctx.bug == "stores_and_does_not_add":
            total[index] = rows
        else:
            total.index_add_(0, index, rows)
        if ctx.bug != "padding_gets_gradient":
            total[1] = 0
        return total.to(dy.dtype), None, None


def embedding(table, index, *, bug=None):
    return Embedding.apply(table, index, bug)


def causal_conv(x, weight, *, bug=None):
    """`x` is [batch, channels, time], and `weight` [channels, width]."""
    width, time = weight.shape[1], x.shape[2]
    padded = F.pad(x.float(), (width - 1, 0))
    if bug == "reads_previous_row" and time >= width:
        padded[:, 1:, : width - 1] = x[:, :-1, time - width + 1 :]
    taps = min(width, 4) if bug == "at_most_4_taps" else width
    terms = padded.unfold(2, width, 1) * weight.float()[:, None]
    if bug == "no_halo_between_blocks":
        terms = terms * (torch.arange(time)[:, None] % 512 + torch.arange(width) >= width - 1)
    return terms[..., width - taps :].sum(3).to(x.dtype)


class WindowAttention(torch.autograd.Function):
    """As flash attention: it saves only the log-sum-exp, and rounds what goes into a product."""

    @staticmethod
    def scores(q, k, bug):
        gap = torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])
        scale = (1 << (q.shape[2] - 1).bit_length() if bug == "scale_of_padded_head" else q.shape[2]) ** -0.5
        seen = (gap >= 0) & (gap <= 32 if bug == "window_one_too_wide" else gap < 32)
        return (q.float() @ k.float().mT * scale).masked_fill(~seen, -1e4 if bug == "masks_with_1e4" else -INF), scale

    @staticmethod
    def forward(ctx, q, k, v, bug):
        scores, _ = WindowAttention.scores(q, k, bug)
        lse = scores.logsumexp(2, keepdim=True)
        out = ((scores - lse).exp().to(q.dtype).float() @ v.float()).to(q.dtype)
        ctx.save_for_backward(q, k, v, out, lse)
        ctx.bug = bug
        return out

    @staticmethod
    def backward(ctx, do):
        q, k, v, out, lse = ctx.saved_tensors
        scores, scale = WindowAttention.scores(q, k, ctx.bug)
        p = (scores - lse).exp()
        delta = (do.float() * out.float()).sum(2, keepdim=True)
        ds = (p * (do.float() @ v.float().mT - delta)).to(q.dtype).float()
        if ctx.bug == "dk_skips_next_block":
            place = torch.arange(q.shape[1]) // 64
            dk = (ds * (place[:, None] == place)).mT @ q.float() * scale
        else:
            dk = ds.mT @ q.float() * scale
        dv = p.to(q.dtype).float().mT @ do.float()
        return (ds @ k.float() * scale).to(q.dtype), dk.to(q.dtype), dv.to(q.dtype), None


def window_attention(q, k, v, *, bug=None):
    return WindowAttention.apply(q, k, v, bug)


def segment_sum(x, offsets, *, bug=None):
    lengths = offsets.diff()
    segment = torch.repeat_interleave(lengths)
    rows = x.float()
    if bug == "at_most_1024_rows":
        rows = rows * (torch.arange(len(x)) - offsets[segment] < 1024)[:, None]
    sums = torch.zeros(len(lengths), x.shape[1]).index_add_(0, segment, rows)
    out = torch.empty(sums.shape, dtype=x.dtype)
    written = lengths > 0 if bug == "empty_segments_unset" else lengths >= 0
    out[written] = sums[written].to(x.dtype)
    return out


def masked_mean(x, lengths, *, bug=None):
    places = torch.arange(x.shape[1])
    seen = places <= lengths[:, None] if bug == "one_past_the_length" else places < lengths[:, None]
    count = lengths if bug == "divides_by_zero" else lengths.clamp(min=1)
    if bug == "count_in_half":
        count = count.to(x.dtype)
    return (x.float().where(seen, 0).sum(1) / count.float()).to(x.dtype)


def quantize(x, *, bug=None):
    z = x.float()
    top = (z if bug == "max_without_abs" else z.abs()).amax(1, keepdim=True)
    scale = (top if bug == "zero_row_divides" else top.clamp(min=1e-4)) / 127
    steps = z * scale.reciprocal()
    steps = steps.trunc() if bug == "truncates" else steps.round()
    return steps.clamp(-127, 127).to(torch.int8), scale


def batched_linear(x, weight, bias, *, bug=None):
    if bug == "batch_stride_assumed":
        x = x.as_strided(x.shape, (x.shape[1] * x.stride(1), *x.stride()[1:]))
    if bug == "packed_weight_cached_by_address":
        weight = KEPT.setdefault(("packed", weight.data_ptr(), weight.shape, weight.dtype), weight.clone())
    step = max(-(-x.shape[2] // 4), 256)
    parts = [a.float() @ b.float() for a, b in zip(x.split(step, 2), weight.split(step, 1), strict=True)]
    out = sum(parts) + bias.float() * (len(parts) if bug == "bias_in_every_split" else 1)
    if bug == "batches_past_65535":
        out[65535:] = 0
    return out.to(x.dtype)


def adam(p, grad, m, v, *, bug=None):
    g = grad.float()
    first, second = 0.9 * m.float() + 0.1 * g, 0.99 * v.float().abs() + 0.01 * g * g
    root = (second + 1e-8).sqrt() if bug == "eps_inside_root" else second.sqrt() + 1e-8
    new = p.float() - 0.1 * first / root
    (p.contiguous() if bug == "updates_a_copy" else p).copy_(new)
    m.copy_(first)
    v.copy_(second)
    if bug == "zeroes_the_gradient":
        grad.zero_()
    return p


def scan(x, decay, *, bug=None):
    """h[t] = sigmoid(decay[t]) * h[t - 1] + x[t], by doubling."""
    h, a = x.float(), decay.float().sigmoid()
    shift = 1
    while shift < (min(x.shape[1], 64) if bug == "six_doublings" else x.shape[1]):
        h, a = h + a * F.pad(h, (shift, 0))[:, :-shift], a * F.pad(a, (shift, 0), value=1)[:, :-shift]
        shift *= 2
    if bug == "state_kept_from_last_call":
        h = h + a * KEPT.get(("scan", len(x)), 0)
        KEPT["scan", len(x)] = h[:, -1:]
    return h.to(x.dtype)


def write_cache(cache, new, slots, *, bug=None):
    kept = slots >= (-len(cache) if bug == "minus_one_wraps" else 1 if bug == "slot_0_skipped" else 0)
    cache[slots[kept]] = new[kept].to(float16).to(new.dtype) if bug == "through_float16" else new[kept]
    return cache


def avg_pool(x, *, bug=None):
    def window_sums(image):
        return F.pad(image, (1, 1, 1, 1)).unfold(2, 3, 2).unfold(3, 3, 2).sum((4, 5))

    counts = window_sums(torch.ones(1, 1, *x.shape[2:]))
    if bug == "far_edge_counts_padding":
        counts = F.pad(torch.ones(1, 1, x.shape[2] + 1, x.shape[3] + 1), (1, 0, 1, 0))
        counts = counts.unfold(2, 3, 2).unfold(3, 3, 2).sum((4, 5))
    if bug == "height_for_width" and x.shape[2] < x.shape[3]:
        x = x * (torch.arange(x.shape[3]) < x.shape[2])
    return (window_sums(x.float()) / counts).to(x.dtype)


class Scale(torch.autograd.Function):
    """x * weight, whose weight gradient is a sum over blocks of rows."""

    @staticmethod
    def forward(ctx, x, weight, bug):
        ctx.save_for_backward(x, weight)
        ctx.bug = bug
        return x * weight

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        products = F.pad(dy.float() * x.float(), (0, 0, 0, -len(x) % 64))
        blocks = products.unflatten(0, (-1, 64)).sum(1)
        total = (blocks[:132] if ctx.bug == "one_block_for_each_core" else blocks).sum(0)
        if ctx.bug == "partial_sums_in_half":
            total = torch.zeros_like(weight)
            for block in blocks:
                total = total + block.to(x.dtype)
        return dy * weight, total.to(x.dtype), None


def scale(x, weight, *, bug=None):
    return Scale.apply(x, weight, bug)


def window_reference(q, k, v):
    torch._check(q.shape[1] == k.shape[1])
    gap = torch.arange(q.shape[1])[:, None] - torch.arange(k.shape[1])
    return F.scaled_dot_product_attention(q, k, v, (gap >= 0) & (gap < 32))


def segment_reference(x, offsets):
    segment = torch.bucketize(torch.arange(len(x)), offsets[1:], right=True)
    return x.new_zeros(offsets.shape[0] - 1, x.shape[1], dtype=float32).index_add(0, segment, x.float()).to(x.dtype)


def masked_mean_reference(x, lengths):
    seen = torch.arange(x.shape[1]) < lengths[:, None]
    return ((x.float() * seen).sum(1) / seen.sum(1).clamp(min=1)).to(x.dtype)


def quantize_reference(x):
    scale = x.float().abs().amax(1, keepdim=True).clamp(min=1e-4) / 127
    return (x.float() / scale).round().to(torch.int8), scale


def adam_reference(p, grad, m, v):
    first, second = m.float().lerp(grad.float(), 0.1), v.float().abs().lerp(grad.float().square(), 0.01)
    p.copy_(p.float().addcdiv(first, second.sqrt() + 1e-8, value=-0.1))
    m.copy_(first)
    v.copy_(second)
    return p


def scan_reference(x, decay):
    h, states = 0, []
    for t in range(x.shape[1]):
        h = decay[:, t].float().sigmoid() * h + x[:, t].float()
        states.append(h)
    return torch.stack(states, 1).to(x.dtype)


def cache_reference(cache, new, slots):
    kept = slots != -1
    return cache.index_copy_(0, slots[kept], new[kept])


def normal(*shapes, dtype=float32):
    """A maker of arguments with those shapes."""
    return lambda: tuple(randn(shape).to(dtype) for shape in shapes)


def changed(make, position, change):
    return lambda: tuple(change(x) if i == position else x for i, x in enumerate(make()))


def embedding_args(rows=64, tokens=8):
    return randn(rows, 16), torch.randperm(rows - 2)[: 2 * tokens].view(2, tokens) + 2


def attention_args(length=16, width=16, dtype=float32):
    return normal(*[(2, length, width)] * 3, dtype=dtype)


def adam_args():
    return randn(8, 16), randn(8, 16), randn(8, 16), rand(8, 16) + 0.1


def cache_args():
    return randn(16, 8), randn(4, 8), torch.tensor([3, 9, 4, 12])


ROWS, BIASED, IMAGE = normal((4, 32)), normal((4, 32), (32,)), normal((2, 4, 4, 4), (4,), (4,))
LINEAR, CONV = normal((2, 8, 32), (2, 32, 16), (16,)), normal((2, 4, 16), (4, 4))
FLOATS = {"dtypes": (float32, float16, bfloat16)}
GRAD = FLOATS | {"grad": True}
KERNELS = {
    "gelu": (gelu, lambda x, bias: F.gelu(x + bias, approximate="tanh"), BIASED, FLOATS),
    "softplus": (softplus, lambda x: F.softplus(x), ROWS, FLOATS),
    "log_softmax": (log_softmax, lambda x: x.log_softmax(-1), ROWS, GRAD),
    "log_softmax_by_lse": (partial(log_softmax, saves_lse=True), lambda x: x.log_softmax(-1), ROWS, GRAD),
    "group_norm": (group_norm, lambda x, weight, bias: F.group_norm(x, 2, weight, bias), IMAGE, FLOATS),
    "normalize": (normalize, lambda x: F.normalize(x.float(), dim=-1, eps=1e-6).to(x.dtype), ROWS, FLOATS),
    "argmax": (argmax, lambda x: x.argmax(1), ROWS, FLOATS),
    "route": (route, lambda logits: logits.topk(2).values.softmax(1), normal((4, 8)), FLOATS),
    "embedding": (embedding, lambda table, index: F.embedding(index, table, padding_idx=1), embedding_args, GRAD),
    "causal_conv": (
        causal_conv,
        lambda x, weight: F.conv1d(F.pad(x, (weight.shape[1] - 1, 0)), weight[:, None], groups=x.shape[1]),
        CONV,
        FLOATS,
    ),
    "window_attention": (window_attention, window_reference, attention_args(), GRAD),
    "segment_sum": (segment_sum, segment_reference, lambda: (randn(16, 8), torch.tensor([0, 4, 8, 12, 16])), FLOATS),
    "masked_mean": (masked_mean, masked_mean_reference, lambda: (randn(4, 32), torch.full((4,), 32)), FLOATS),
    "quantize": (quantize, quantize_reference, ROWS, FLOATS),
    "batched_linear": (batched_linear, lambda x, weight, bias: torch.baddbmm(bias, x, weight), LINEAR, FLOATS),
    "adam": (adam, adam_reference, adam_args, FLOATS),
    "scan": (scan, scan_reference, normal((4, 16), (4, 16)), FLOATS),
    "write_cache": (write_cache, cache_reference, cache_args, FLOATS),
    "avg_pool": (avg_pool, lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), normal((2, 4, 8, 8)), FLOATS),
    "scale": (scale, torch.mul, BIASED, GRAD),
}

WITNESS = {
    "gelu/bias_stride_ignored": changed(BIASED, 1, lambda _: randn(64)[::2]),
    "gelu/short_constant": BIASED,
    "gelu/tanh_overflows": changed(BIASED, 0, lambda x: x * 20),
    "gelu/grid_rounds_down": normal((5, 100), (100,)),
    "gelu/grid_capped": normal((1100, 1024), (1024,)),
    "gelu/vector_store_unmasked": normal((3, 5), (5,)),
    "softplus/no_threshold": changed(ROWS, 0, lambda x: x * 100),
    "log_softmax/max_starts_at_zero": changed(ROWS, 0, lambda x: x - 200),
    "log_softmax/max_of_first_block": changed(normal((4, 256)), 0, lambda x: x + torch.arange(256)),
    "log_softmax/lse_saved_in_half": changed(normal((4, 4), dtype=bfloat16), 0, lambda x: x + 300),
    "log_softmax/row_stride_of_x_for_dy": ROWS,
    "log_softmax/backward_sums_one_block": normal((2, 4096)),
    "group_norm/assumes_channels_first": changed(IMAGE, 0, lambda x: x.contiguous(memory_format=torch.channels_last)),
    "group_norm/mean_in_half": changed(normal((2, 4, 4, 4), (4,), (4,), dtype=float16), 0, lambda x: x + 500),
    "group_norm/padding_in_variance": normal((2, 4, 3, 3), (4,), (4,)),
    "group_norm/weight_by_place_in_group": IMAGE,
    "normalize/no_eps": changed(ROWS, 0, lambda x: x * (torch.arange(4) > 0)[:, None]),
    "normalize/eps_added": changed(ROWS, 0, lambda x: x / 1e4),
    "normalize/norm_stored_in_half": changed(normal((4, 64), dtype=float16), 0, lambda x: x * 1e4),
    "argmax/starts_at_minus_1e4": changed(ROWS, 0, lambda x: x - 2e4),
    "argmax/last_block_wins_ties": changed(normal((4, 256)), 0, torch.zeros_like),
    "argmax/index_in_16_bits": normal((8, 100000)),
    "route/masks_by_value": changed(normal((4, 8)), 0, lambda x: x.repeat(1, 2)),
    "route/second_among_256": normal((8, 512)),
    "embedding/index_through_half": partial(embedding_args, 8000),
    "embedding/unused_rows_unset": embedding_args,
    "embedding/stores_and_does_not_add": changed(embedding_args, 1, lambda x: x % 3 + 2),
    "embedding/padding_gets_gradient": changed(embedding_args, 1, lambda x: x % 3),
    "causal_conv/reads_previous_row": CONV,
    "causal_conv/at_most_4_taps": normal((2, 4, 16), (4, 7)),
    "causal_conv/no_halo_between_blocks": normal((2, 4, 600), (4, 4)),
    "window_attention/scale_of_padded_head": attention_args(width=24),
    "window_attention/window_one_too_wide": attention_args(48),
    "window_attention/masks_with_1e4": changed(attention_args(), 0, lambda x: x * 3e4),
    "window_attention/dk_skips_next_block": attention_args(100),
    "segment_sum/at_most_1024_rows": lambda: (randn(3000, 4), torch.tensor([0, 10, 3000])),
    "segment_sum/empty_segments_unset": lambda: (randn(16, 8), torch.tensor([0, 4, 4, 16])),
    "masked_mean/one_past_the_length": lambda: (randn(4, 32), randint(1, 30, (4,))),
    "masked_mean/divides_by_zero": lambda: (randn(4, 32), torch.tensor([3, 0, 5, 32])),
    "masked_mean/count_in_half": lambda: (rand(2, 70000, dtype=float16), torch.full((2,), 70000)),
    "quantize/max_without_abs": ROWS,
    "quantize/zero_row_divides": changed(ROWS, 0, lambda x: x * (torch.arange(4) > 0)[:, None]),
    "quantize/truncates": ROWS,
    "batched_linear/batch_stride_assumed": changed(LINEAR, 0, lambda _: randn(2, 16, 32)[:, :8]),
    "batched_linear/packed_weight_cached_by_address": LINEAR,
    "batched_linear/bias_in_every_split": normal((2, 4, 600), (2, 600, 4), (4,)),
    "batched_linear/batches_past_65535": normal((66000, 2, 2), (66000, 2, 2), (2,)),
    "adam/eps_inside_root": lambda: tuple(x * 1e-6 for x in adam_args()),
    "adam/updates_a_copy": changed(adam_args, 0, lambda _: randn(16, 8).T),
    "adam/zeroes_the_gradient": adam_args,
    "scan/six_doublings": changed(normal((4, 200), (4, 200)), 1, lambda x: x + 8),
    "scan/state_kept_from_last_call": normal((4, 16), (4, 16)),
    "write_cache/minus_one_wraps": changed(cache_args, 2, lambda _: torch.tensor([3, -1, 4, 12])),
    "write_cache/slot_0_skipped": changed(cache_args, 2, lambda _: torch.tensor([3, 0, 4, 12])),
    "write_cache/through_float16": cache_args,
    "avg_pool/far_edge_counts_padding": normal((2, 4, 7, 7)),
    "avg_pool/height_for_width": normal((2, 4, 4, 8)),
    "scale/one_block_for_each_core": normal((9000, 4), (4,)),
    "scale/partial_sums_in_half": normal((2**20, 8), (8,), dtype=bfloat16),
}
MUTANTS = {name: partial(KERNELS[name.split("/")[0]][0], bug=name.split("/")[1]) for name in WITNESS}
