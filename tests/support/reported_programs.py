"""Small programs that are modelled on public bug reports.

A maker returns a module, its arguments, its `dynamic_shapes` or None, and other arguments or None.
"""

import torch
import torch.nn.functional as F
from torch import nn, randn, tensor
from torch.export import Dim
from torch.nn.utils import parametrizations
from torch.utils.checkpoint import checkpoint

PROGRAMS = {}
ANY = Dim.DYNAMIC


def program(maker):
    PROGRAMS[maker.__name__] = maker
    return maker


class Net(nn.Module):
    """Calls `body(self, *args)`. Each part is a submodule, a parameter, or a tensor that becomes a buffer."""

    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            setattr(self, name, part if isinstance(part, nn.Module | nn.Parameter) else nn.Buffer(part))
        self.eval()

    def forward(self, *args):
        return self.body(self, *args)


def shapes(*dims):
    """dynamic_shapes for `Net.forward(*args)`."""
    return (dims,)


def pixels(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


@program
def flex_window_mask():
    # flex_attention with a block mask for a causal window.
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def body(_, q, k, v):
        mask = create_block_mask(lambda b, h, i, j: (j <= i) & (i - j < 3), None, None, 8, 8, "cpu")
        return flex_attention(q, k, v, block_mask=mask)

    return Net(body), tuple(randn(3, 1, 2, 8, 16).unbind()), None, None


@program
def attention_causal_unequal():
    # is_causal starts at the top left, whether there are more queries or more keys.
    def body(_, q, kv):
        return F.scaled_dot_product_attention(q, kv, kv, is_causal=True, scale=0.3)

    def inputs(queries, keys):
        return randn(1, 2, queries, 4), randn(1, 2, keys, 4)

    return Net(body), inputs(2, 7), shapes({2: ANY}, {2: ANY}), inputs(6, 3)


@program
def attention_lower_right():
    # The mask for new tokens at the end of a cache.
    from torch.nn.attention.bias import causal_lower_right

    late = causal_lower_right(3, 8)

    def body(_, q, kv):
        return F.scaled_dot_product_attention(q, kv, kv, late)

    return Net(body), (randn(1, 2, 3, 4), randn(1, 2, 8, 4)), None, None


@program
def cache_keeps_window():
    # The cache that comes out holds only the last four entries, however long the past is.
    def body(_, past, new):
        keys = torch.cat([past, new], 2)
        return F.scaled_dot_product_attention(new, keys, keys), keys[:, :, -4:]

    def inputs(past, new):
        return randn(1, 2, past, 4), randn(1, 2, new, 4)

    return Net(body), inputs(4, 3), shapes({2: ANY}, {2: ANY}), inputs(3, 6)


@program
def cache_under_two_names():
    # One cache is a buffer of two modules. It is written by one name and read by the other.
    def body(m, x, at):
        m.cache.index_copy_(0, at, x)
        return m.inner.cache.sum(0)

    net = Net(body, cache=randn(6, 3), inner=nn.Module())
    net.inner.register_buffer("cache", net.cache)
    return net, (randn(2, 3), tensor([1, 4])), None, (randn(2, 3), tensor([5, 0]))


@program
def encoder_fast_path():
    # Without gradients, an encoder layer takes PyTorch's fused path.
    def body(m, x, padding):
        with torch.no_grad():
            return m.layer(x, src_key_padding_mask=padding)

    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True, norm_first=True)
    return Net(body, layer=layer), (randn(2, 5, 8), torch.arange(5) >= tensor([[5], [3]])), None, None


@program
def autocast_scalar_parameter():
    # A 0-dim float32 parameter doesn't promote a bfloat16 activation.
    def body(m, x):
        with torch.autocast("cpu", torch.bfloat16):
            return m.conv(x) * m.gain, (m.conv(x) * m.gain[None]).softmax(1)

    return Net(body, conv=nn.Conv1d(2, 3, 2), gain=nn.Parameter(tensor(1.7))), (randn(1, 2, 5),), None, None


@program
def layer_norm_mixed_dtypes():
    def body(m, x):
        return m.norm(x), m.groups(x)

    return Net(body, norm=nn.LayerNorm(6), groups=nn.GroupNorm(2, 4)), (randn(2, 4, 6).bfloat16(),), None, None


@program
def where_mixed_dtypes():
    def body(_, scores, keep):
        floor = torch.tensor(torch.finfo(torch.half).min, dtype=torch.float64)
        return torch.where(keep, scores, floor), torch.where(keep, 1, scores), torch.where(keep, 0.5, 2)

    return Net(body), (randn(3, 4).half(), randn(3, 4) > 0), None, None


@program
def float8_saturates():
    # Values beyond 448 become 448 in float8_e4m3fn, and not NaN.
    def body(_, x, scale):
        return (x / scale).to(torch.float8_e4m3fn).float() * scale

    return Net(body), (tensor([0.3, -2.0, 4.6, 4.7, 9.0, -50.0]), tensor(0.01)), None, None


@program
def float8_scaled_product():
    def body(m, x):
        scale = x.abs().amax() / 448
        return torch._scaled_mm(
            (x / scale).to(torch.float8_e4m3fn), m.weight.t(), scale, m.scale, out_dtype=torch.float32
        )

    return Net(body, weight=randn(16, 16).to(torch.float8_e4m3fn), scale=tensor(0.5)), (randn(16, 16),), None, None


@program
def float8_block_scales():
    # Each block of eight shares a power of two, which is kept in e8m0.
    def body(_, x):
        blocks = x.unflatten(1, (-1, 8))
        scale = (blocks.abs().amax(2, keepdim=True) / 256).to(torch.float8_e8m0fnu).float()
        return (blocks / scale).clamp(-448, 448).to(torch.float8_e4m3fn).float() * scale

    return Net(body), (randn(3, 16),), shapes({0: ANY}), (randn(5, 16) * 100,)


@program
def trained_for_quantization():
    # An observer that updates its range, and rounds to it.
    from torch.ao.quantization import FusedMovingAvgObsFakeQuantize

    def body(m, x):
        return m.rounder(m.layer(x))

    net = Net(body, layer=nn.Linear(3, 4), rounder=FusedMovingAvgObsFakeQuantize())
    net(randn(2, 3))
    return net, (randn(5, 3),), None, None


@program
def half_variance_underflows():
    def body(_, x):
        return x * torch.rsqrt(x.var(1, keepdim=True) + 1e-9), F.normalize(x)

    return Net(body), (tensor([[0.0, 0.0, 0.0], [1e-4, 1e-4, 1e-4], [1.0, -2.0, 400.0]]).half(),), None, None


@program
def uint8_wraps_before_widening():
    def body(_, image, edges):
        return (
            (image + image).short(),
            torch.cat([-image.abs(), image]).sum(),
            -image < 9,
            torch.bucketize(image, edges),
        )

    return Net(body), (tensor([3, 130, 250, 0], dtype=torch.uint8), tensor([-9, -1, 5], dtype=torch.int8)), None, None


@program
def floor_divide_near_whole():
    # The rounded quotient is whole, and the true one is just below it.
    def body(_, x, step):
        return x // step, x // 0.1, x % step

    return Net(body), (tensor([1.0, 0.3, 0.7, -0.7, 6.0, 2.1]), tensor([0.1, 0.1, 0.1, 0.1, 0.2, 0.7])), None, None


@program
def default_dtype_float64():
    # With float64 as the default, factories and integer division give float64.
    torch.set_default_dtype(torch.float64)

    def body(_, x, counts):
        return x * torch.linspace(0, 1, 4) + torch.ones(4) / 3, counts / 7, counts.sqrt()

    return Net(body), (randn(4), tensor([1, 2, 3, 5])), None, None


class RoundThrough(torch.autograd.Function):
    @staticmethod
    def forward(x):
        return x.round()

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        return grad * (ctx.saved_tensors[0].abs() < 1)


@program
def custom_function_forward():
    def body(m, x):
        return RoundThrough.apply(m.layer(x) * 4)

    return Net(body, layer=nn.Linear(3, 3)), (randn(2, 3),), None, None


@program
def vmap_over_layer():
    def body(m, x):
        return torch.vmap(lambda row: m.layer(row).softmax(0) @ row)(x)

    return Net(body, layer=nn.Linear(4, 4)), (randn(4, 4),), None, (randn(4, 4),)


@program
def jvp_with_stop_gradient():
    # A detached factor has no tangent.
    def body(m, x, direction):
        def scaled(x):
            h = m.layer(x)
            return h / h.abs().amax().detach()

        return torch.func.jvp(scaled, (x,), (direction,))

    return Net(body, layer=nn.Linear(3, 3)), (randn(2, 3), randn(2, 3)), None, None


@program
def vmap_with_gather():
    def body(_, x, order):
        return torch.vmap(lambda row, at: row.gather(0, at))(x, order)

    return Net(body), (randn(3, 4), torch.randint(4, (3, 2))), None, None


@program
def checkpointed_blocks():
    def body(m, x):
        return checkpoint(m.second, checkpoint(m.first, x, use_reentrant=True).relu(), use_reentrant=False)

    return Net(body, first=nn.Linear(3, 4), second=nn.Linear(4, 2)), (randn(5, 3),), shapes({0: ANY}), (randn(2, 3),)


@program
def repeated_region():
    # A block that is marked for reuse, at two sets of weights.
    @torch.compiler.nested_compile_region
    def block(x, weight):
        return (x @ weight).tanh() + x

    def body(m, x):
        return block(block(x, m.first), m.second)

    return Net(body, first=randn(3, 3), second=randn(3, 3)), (randn(2, 3),), None, None


@program
def profiled_scope():
    def body(m, x):
        with torch.profiler.record_function("mix"):
            return m.layer(x).relu()

    return Net(body, layer=nn.Linear(3, 3)), (randn(2, 3),), None, None


@program
def foreach_update():
    # Gradient clipping and a step with momentum, on lists of tensors.
    def body(m, first, second):
        total = torch.stack(torch._foreach_norm([first, second])).norm()
        grads = torch._foreach_mul([first, second], (1 / total).clamp(max=1))
        torch._foreach_lerp_([m.speed_a, m.speed_b], grads, 0.1)
        torch._foreach_add_([m.a, m.b], [m.speed_a, m.speed_b], alpha=-0.5)
        return total

    net = Net(body, a=randn(3, 2), b=randn(4), speed_a=randn(3, 2), speed_b=randn(4))
    return net, (randn(3, 2), randn(4)), None, None


def boxes_of(count):
    corners = torch.rand(count, 2) * 6
    return torch.cat([corners, corners + 1 + torch.rand(count, 2) * 5], 1)


@program
def detections_after_nms():
    # A score threshold, suppression for each class, and the best three of what is left.
    import torchvision

    def body(_, boxes, scores, labels):
        sure = scores > 0.3
        boxes, scores, labels = boxes[sure], scores[sure], labels[sure]
        kept = torchvision.ops.nms(boxes + labels[:, None] * 100, scores, 0.3)[:3]
        return torchvision.ops.clip_boxes_to_image(boxes[kept], (8, 8)), scores[kept], labels[kept]

    args = (boxes_of(12), torch.rand(12), torch.randint(2, (12,)))
    return (
        Net(body),
        args,
        shapes({0: ANY}, {0: ANY}, {0: ANY}),
        (boxes_of(5), torch.rand(5) + 0.2, torch.arange(5) % 2),
    )


@program
def roi_pool_boxes():
    import torchvision

    def body(_, features, boxes):
        return torchvision.ops.roi_pool(features, [boxes], 2, 0.5)

    return Net(body), (randn(1, 2, 6, 7), boxes_of(3)), None, None


@program
def deformable_conv():
    import torchvision

    def body(m, x):
        return m.conv(x, m.offsets(x) * 3, m.gates(x).sigmoid())

    parts = {"offsets": nn.Conv2d(2, 18, 3, padding=1), "gates": nn.Conv2d(2, 9, 3, padding=1)}
    net = Net(body, conv=torchvision.ops.DeformConv2d(2, 4, 3, padding=1, groups=2), **parts)
    return net, (randn(2, 2, 5, 6),), shapes({0: ANY}), (randn(3, 2, 5, 6),)


@program
def experts_by_where():
    # Each expert takes the tokens that chose it, and some get none.
    def body(m, x):
        gates, chosen = m.router(x).softmax(1).topk(2)
        y = torch.zeros_like(x)
        for e in range(4):
            token, slot = torch.where(chosen == e)
            y.index_add_(0, token, (x[token] @ m.experts[e]) * gates[token, slot, None])
        return y

    net = Net(body, router=nn.Linear(3, 4), experts=randn(4, 3, 3))
    return net, (randn(6, 3),), shapes({0: ANY}), (randn(1, 3).repeat(2, 1),)


@program
def slice_between_items():
    def body(_, x, bounds):
        return x[bounds[0].item() : bounds[1].item()].cumsum(0)

    return Net(body), (randn(8, 2), tensor([2, 6])), None, (randn(8, 2), tensor([-3, 20]))


@program
def tied_by_transpose():
    def body(m, ids):
        return m.head(F.linear(m.table(ids), m.mix.weight) @ m.mix.weight)

    net = Net(body, table=nn.Embedding(7, 4), mix=nn.Linear(4, 3), head=nn.Linear(4, 7, bias=False))
    net.head.weight = net.table.weight
    return net, (tensor([[1, 6, 0]]),), shapes({1: ANY}), (tensor([[2, 2, 5, 3]]),)


@program
def weight_norm_transposed_conv():
    def body(m, x):
        return m.up(x)

    up = parametrizations.weight_norm(nn.ConvTranspose1d(4, 2, 6, 3, 2, groups=2), dim=1)
    return Net(body, up=up), (randn(1, 4, 5),), shapes({2: ANY}), (randn(1, 4, 9),)


@program
def spectral_norm_training():
    # In training, each call makes a step of power iteration in the buffers, with out= calls.
    def body(m, x):
        return m.layer(x)

    return (
        Net(body, layer=parametrizations.spectral_norm(nn.Linear(4, 3), n_power_iterations=1)).train(),
        (randn(2, 4),),
        None,
        None,
    )


@program
def camera_solve_and_inverse():
    def body(_, camera, points):
        camera = camera + 4 * torch.eye(3)
        return torch.linalg.solve(camera, points), camera.inverse() @ points

    return Net(body), (randn(2, 3, 3), randn(2, 3, 5)), shapes({0: ANY}, {0: ANY}), (randn(4, 3, 3), randn(4, 3, 5))


@program
def resize_uint8_bilinear():
    def body(_, image):
        return F.interpolate(image, (5, 6), mode="bilinear")

    return Net(body), (pixels(1, 3, 11, 9),), None, None


@program
def resize_uint8_nearest():
    def body(_, labels):
        return F.interpolate(labels, (5, 16), mode="nearest"), F.interpolate(labels, (5, 16), mode="nearest-exact")

    return Net(body), (pixels(1, 1, 11, 9),), shapes({2: ANY}), (pixels(1, 1, 23, 9),)


@program
def resize_to_short_side():
    # The scale is computed from a dynamic size.
    def body(_, x):
        return F.interpolate(x, (4, x.shape[3] * 4 // x.shape[2]), mode="bilinear", antialias=True)

    return Net(body), (randn(1, 1, 8, 12),), shapes({2: ANY, 3: ANY}), (randn(1, 1, 11, 19),)


@program
def spectrogram_any_batch():
    def body(m, sound):
        return torch.stft(sound, 16, 4, 12, m.window, return_complex=True).abs()

    return Net(body, window=torch.hann_window(12)), (randn(2, 40),), shapes({0: ANY, 1: ANY}), (randn(3, 57),)


@program
def inputs_that_are_not_tensors():
    def body(_, features, count, gain, rectify):
        y = features["b"][:count] * gain - features["a"].sum()
        return {"y": y.relu() if rectify else y, "count": count + 1}

    def inputs(count):
        return {"a": randn(3), "b": randn(9, 2)}, count, 0.5, True

    return Net(body), inputs(4), shapes({"a": None, "b": None}, ANY, None, None), inputs(7)


@program
def isin_of_a_number():
    def body(_, stops):
        return torch.isin(2, stops), torch.isin(stops, 2)

    return Net(body), (tensor([5, 2, 9]),), None, (tensor([5, 1, 9]),)


@program
def write_into_expanded():
    # One element of an expanded tensor stands for all of them.
    def body(_, x):
        wide = (x * 1).expand(3, 4)
        wide[-1] = 5
        return wide + 0

    return Net(body), (randn(1, 4),), None, None


@program
def loop_that_never_runs():
    def body(_, x, turns):
        start = x.sin()
        _, end = torch.while_loop(lambda i, h: i > 0, lambda i, h: (i - 1, h + 1), (turns, start))
        return end * 2, start.cos_()

    return Net(body), (randn(3), tensor(2)), None, (randn(3), tensor(0))


@program
def unfold_gaps_write():
    # A write through windows with gaps between them leaves the gaps alone.
    def body(_, x):
        x.unfold(0, 2, 4).mul_(-3)
        return x.sum(1)

    return Net(body), (randn(11, 3),), None, (randn(11, 3),)


@program
def as_strided_of_view_write():
    # as_strided on a view addresses the storage, so the write lands outside that view.
    def body(_, x):
        x[2:, 1].as_strided((2, 2), (5, 2), 1).sub_(7)
        return x * 2

    return Net(body), (randn(4, 5),), None, (randn(4, 5),)


@program
def inplace_transpose_of_alias():
    # An in-place transpose of an alias must not transpose the tensor that it was taken from.
    def body(_, x):
        alias = x.detach()
        alias.t_()
        return x @ alias

    return Net(body), (randn(3, 3),), None, (randn(3, 3),)


@program
def instance_norm_running_stats():
    # A normalization that updates its running statistics in place.
    def body(m, x):
        return F.instance_norm(x, m.mean, m.var, momentum=0.3)

    return Net(body, mean=randn(3), var=torch.ones(3)), (randn(2, 3, 7),), None, (randn(2, 3, 7),)


@program
def buffer_set_from_input():
    # The last ops copy one buffer to another and an input to the first; the output is the oldest value.
    def body(m, x):
        oldest = m.older.clone()
        m.older.copy_(m.newer)
        m.newer.copy_(x)
        return oldest

    return Net(body, newer=randn(5), older=randn(5)), (randn(5),), None, (randn(5),)


@program
def streaming_conv_state():
    # A buffer is read by cat, and then overwritten with the tail of that cat, at a dynamic length.
    def body(m, x):
        joined = torch.cat([m.tail, x], 2)
        m.tail.copy_(joined[..., -2:])
        return m.conv(joined)

    net = Net(body, tail=randn(1, 4, 2), conv=nn.Conv1d(4, 4, 3, groups=4))
    return net, (randn(1, 4, 6),), shapes({2: ANY}), (randn(1, 4, 3),)


@program
def slice_to_longest():
    # A slice whose end is the largest of some lengths, which may pass the end of the dim.
    def body(_, x, lengths):
        return x[:, : lengths.max().item()] * 2

    return Net(body), (randn(3, 8, 2), tensor([2, 5, 3])), None, (randn(3, 8, 2), tensor([1, 11, 4]))


@program
def argmax_int32_gather():
    # Indices from argmax are narrowed to int32, and used to gather and to write.
    def body(_, scores):
        best = scores.argmax(1, keepdim=True).int()
        return best, scores.gather(1, best), scores.scatter(1, best, -9.0)

    return Net(body), (randn(2, 5, 3),), shapes({0: ANY}), (randn(4, 5, 3),)


@program
def attention_blind_rows():
    # Attention with a bool mask that hides every key from some queries, at dynamic lengths.
    def body(_, q, kv, visible):
        return F.scaled_dot_product_attention(q, kv, kv, visible)

    def inputs(queries, keys):
        return randn(1, 2, queries, 4), randn(1, 2, keys, 4), torch.ones(queries, keys).tril(-2).bool()

    return Net(body), inputs(5, 6), shapes({2: ANY}, {2: ANY}, {0: ANY, 1: ANY}), inputs(7, 3)


@program
def avg_pool_overhang():
    # With ceil_mode, padding counts in the divisor but the overhang doesn't; sizes are dynamic.
    def body(_, x):
        return F.avg_pool2d(x, 3, 2, ceil_mode=True), F.avg_pool2d(x, (3, 2), (2, 2), 1, ceil_mode=True)

    return Net(body), (randn(1, 2, 8, 10),), shapes({2: ANY, 3: ANY}), (randn(1, 2, 12, 6),)


@program
def resize_by_float_scale():
    # A dynamic size times a float scale is truncated to give the output's size.
    def body(_, x):
        return F.interpolate(x, scale_factor=1.5, mode="bilinear", recompute_scale_factor=True)

    return Net(body), (randn(1, 2, 6, 5),), shapes({2: ANY, 3: ANY}), (randn(1, 2, 7, 9),)


@program
def resize_antialiased():
    # The antialiased downscale of image preprocessing.
    def body(_, x):
        return F.interpolate(x, (4, 5), mode="bilinear", antialias=True)

    return Net(body), (randn(1, 3, 11, 13),), None, (randn(1, 3, 11, 13),)


@program
def pad_crops_and_grows():
    # A constant pad that is negative on one side of a dynamic dim and positive on the other.
    def body(_, x):
        return F.pad(x, (1, -2, -3, 2), value=0.5)

    return Net(body), (randn(2, 7, 5),), shapes({1: ANY}), (randn(2, 10, 5),)


@program
def cond_with_constant():
    # torch.cond whose branch makes a tensor constant; other_args takes the other branch.
    def body(_, x):
        return torch.cond(x.sum() > 0, lambda t: t * tensor([1.0, 2.0, 3.0]), lambda t: t.cos(), (x,))

    return Net(body), (torch.rand(3),), None, (-torch.rand(3),)


@program
def autocast_off_region():
    # Rotary angles are computed in a region that turns autocast off.
    def body(m, positions):
        with torch.autocast("cpu", enabled=False):
            angles = positions[:, None].float() @ m.rates[None]
            return angles.cos(), angles.sin()

    return Net(body, rates=torch.rand(4)), (torch.arange(5),), shapes({0: ANY}), (torch.arange(3, 11),)


@program
def complex_rotary():
    # A rotary embedding as a product of complex numbers, with real inputs and outputs.
    def body(_, x, angles):
        turned = torch.view_as_complex(x.unflatten(1, (3, 2))) * torch.polar(torch.ones_like(angles), angles)
        return torch.view_as_real(turned).flatten(1)

    return Net(body), (randn(4, 6), randn(4, 3)), None, (randn(4, 6), randn(4, 3))


@program
def grid_sample_outside():
    # Bilinear sampling with PyTorch's defaults, at points of which some lie outside the image.
    def body(_, image, points):
        return F.grid_sample(image, points, align_corners=False)

    return Net(body), (randn(1, 2, 5, 6), randn(1, 3, 4, 2)), None, (randn(1, 2, 5, 6), randn(1, 3, 4, 2))


@program
def ldexp_promotion():
    # The result's dtype follows both operands.
    def body(_, whole, half, single):
        return torch.ldexp(whole, half), torch.ldexp(half, single)

    return Net(body), (tensor([1, -3, 5]), randn(3).half(), randn(3)), None, None
