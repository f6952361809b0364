"""Whole programs as plans of the CUDA backend, on the host's emulation: their values, and which kernels they take."""

import primref
import primref.torch
import pytest
import torch
import torch.nn.functional as F
from torch import nn


class Program(nn.Module):
    def __init__(self, body, **parts):
        super().__init__()
        self.body = body
        for name, part in parts.items():
            setattr(self, name, part)

    def forward(self, *args):
        return self.body(self, *args) if list(self.children()) else self.body(*args)


def copies(args):
    return [x.clone() for x in args]


def steps_of(module, *args, lowers=False, tolerance=1e-4, dynamic_shapes=None):
    """Compares three runs with eager's, the last two of which are replays. Returns what each step of the plan does."""
    module = module.eval() if isinstance(module, nn.Module) else Program(module)
    with torch.no_grad():
        program = torch.export.export(module, tuple(copies(args)), dynamic_shapes=dynamic_shapes)
        program = primref.torch.decompose(program) if lowers else program
    graph, weights = primref.torch.to_graph(program), {**program.state_dict, **program.constants}
    state = {one.name: weights[one.target].detach() for one in graph.inputs if one.role != "input"}
    steps = [step for step, _ in primref.Executor(graph, "cuda-emulated").profile(*copies(args), **state)]
    assert not steps[0].startswith(("no plan", "aten."))
    with torch.no_grad():
        run = primref.torch.Runner(program, "cuda-emulated", fallback=False)
        for _ in range(3):
            ours, theirs = copies(args), copies(args)
            torch.testing.assert_close((run(*ours), ours), (module(*theirs), theirs), rtol=tolerance, atol=tolerance)
    return steps


def count(steps, text):
    return sum(text in step for step in steps)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def edges(nodes, count, dtype=torch.int64):
    """Sources, and targets of which a few are hot and many have no edge."""
    return torch.randint(nodes, (count,), dtype=dtype), (torch.rand(count) ** 12 * nodes).to(dtype)


@pytest.mark.parametrize("width", [6, 64, 770, 5000])
def test_a_residual_and_its_norm_are_one_kernel(width):
    def body(x, y, weight):
        h = x + y
        return h, F.layer_norm(h, [width], weight).softmax(-1)

    assert len(steps_of(body, torch.randn(3, 7, width), torch.randn(3, 7, width), torch.randn(width))) == 1


@pytest.mark.parametrize(
    ("shape", "dims"), [((70_001,), [0]), ((3000, 12), [0]), ((5, 300, 8), [1]), ((4, 6, 90), [0, 2]), ((900, 3), [1])]
)
def test_reductions_along_any_dims(shape, dims):
    steps_of(
        lambda x: (x.sum(dims), x.amax(dims), (x > -8).all(dims)), torch.randint(-8, 9, shape).float(), tolerance=0
    )


@pytest.mark.parametrize("lowers", [False, True])
def test_the_layers_of_a_graph_network_share_one_sort_and_store_no_row_for_each_edge(lowers):
    def body(net, x, source, target):
        scale = x.new_ones(len(x)).index_add_(0, target, x.new_ones(len(target))).rsqrt()
        weight = scale[source] * scale[target]
        for layer in net.layers:
            x = torch.zeros_like(x).index_add_(0, target, layer(x)[source] * weight[:, None]).relu()
        return x

    net = Program(body, layers=nn.ModuleList(nn.Linear(32, 32) for _ in range(2)))
    steps = steps_of(net, torch.randn(500, 32), *edges(500, 9000, torch.int32), lowers=lowers)
    assert (count(steps, "sort to"), count(steps, "[9000, 32]")) == (1, 0)


def test_graph_attention():
    def body(x, source, target):
        score = F.leaky_relu(x[..., 0][source] + x[..., 1][target], 0.2)
        each = target[:, None].expand_as(score)
        top = x.new_zeros(len(x), 4).scatter_reduce_(0, each, score, "amax", include_self=False)
        share = (score - top[target]).exp()
        share = share / torch.zeros_like(top).index_add_(0, target, share)[target]
        return top, F.elu(torch.zeros_like(x).index_add_(0, target, x[source] * share[..., None]))

    steps = steps_of(body, torch.randn(300, 4, 8), *edges(300, 5000), lowers=True)
    assert (count(steps, "sort to"), count(steps, "[5000, 4, 8]")) == (1, 0)


def test_a_run_of_several_levels_of_chunks_loses_no_term():
    target = torch.cat([torch.full((70_000,), 2), torch.randint(5, (4321,))])[torch.randperm(74_321)]
    values = torch.randint(-3, 4, (74_321, 2)).float()
    steps = steps_of(lambda x, at, new: x.index_add(0, at, new), torch.ones(6, 2), target, values, tolerance=0)
    assert count(steps, "scatter") == 3


def test_gathers_feed_reductions_without_being_stored():
    def body(table, ids, neighbours):
        bags = torch.stack([table[ids[:, i]].mean(1) for i in range(4)], 1)
        return bags @ bags.mT, (table[neighbours] - table[:, None]).relu().amax(1)

    steps = steps_of(body, torch.randn(50, 16), torch.randint(-50, 50, (30, 4, 5)), torch.randint(50, (50, 7)))
    assert count(steps, "[30, 5, 16]") + count(steps, "[50, 7, 16]") == 0


@pytest.mark.parametrize("lowers", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("mask", [None, "causal", "padding"])
def test_attention_stores_no_scores(lowers, dtype, mask):
    def body(net, x, is_seen):
        q, k, v = net.layer(x).view(2, -1, 3, 2, 16).permute(2, 0, 3, 1, 4)
        given = is_seen[:, None, None] if mask == "padding" else None
        return F.scaled_dot_product_attention(q, k, v, given, is_causal=mask == "causal").transpose(1, 2).flatten(2)

    net = Program(body, layer=nn.Linear(24, 96, dtype=dtype))
    args = torch.randn(2, 40, 24, dtype=dtype), torch.rand(2, 40) < 0.7
    steps = steps_of(net, *args, lowers=lowers, tolerance=1e-4 if dtype == torch.float32 else 3e-2)
    assert count(steps, "attention to") == 1
    # The prims widen half precision, so a lowered graph has conversions too.
    assert len(steps) == (3 if mask == "padding" else 2) or (lowers and dtype == torch.bfloat16)


@pytest.mark.parametrize(("shift", "kernels"), [(0, 0), (1, 1), (40, 1)])
def test_a_causal_mask_and_repeated_heads_are_never_built(shift, kernels):
    def body(q, k, v):
        positions = torch.arange(40) + 0
        sequence = (torch.diff(positions, prepend=positions[:1] - 1) != 1).cumsum(0)
        is_seen = (positions <= positions[:, None] + shift) & (sequence == sequence[:, None])
        k, v = (x[:, :, None].expand(2, 2, 3, 40, 16).reshape(2, 6, 40, 16) for x in (k, v))
        return F.scaled_dot_product_attention(q, k, v, is_seen).transpose(1, 2).contiguous()

    steps = steps_of(body, torch.randn(2, 6, 40, 16), torch.randn(2, 2, 40, 16), torch.randn(2, 2, 40, 16))
    assert (count(steps, "attention to"), count(steps, "kernel")) == (1, kernels)


@pytest.mark.parametrize("tokens", [1, 24])
def test_a_decoder_layer_writes_its_cache_in_place(tokens):
    def body(net, x, positions, keys):
        q, k = (layer(F.rms_norm(x, [64])).unflatten(-1, (2, 32)).transpose(1, 2) for layer in net.layers[:2])
        angles = positions[:, None] * 0.5 ** torch.arange(32)
        q, k = (y * angles.cos() + torch.cat([-y[..., 16:], y[..., :16]], -1) * angles.sin() for y in (q, k))
        keys.index_copy_(2, positions, k)
        is_seen = torch.arange(200) <= positions[:, None]
        x = x + F.scaled_dot_product_attention(q, keys, keys, is_seen).transpose(1, 2).flatten(2)
        return F.silu(net.layers[2](x)) * net.layers[3](x)

    net = Program(body, layers=nn.ModuleList(nn.Linear(64, 64) for _ in range(4)))
    steps = steps_of(net, torch.randn(1, tokens, 64), torch.arange(tokens) + 9, torch.randn(1, 2, 200, 32))
    assert [step for step in steps if "200, 32]" in step or "[200, 1, 2, 32]" in step] == [
        "scatter to float32[200, 1, 2, 32]"
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_convolution_is_followed_by_one_kernel(dtype):
    def block(inputs, size):
        return [nn.Conv2d(inputs, 8, size, padding=size // 2), nn.BatchNorm2d(8), nn.ReLU()]

    pools = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    net = nn.Sequential(*block(3, 3), nn.MaxPool2d(3, 2, 1), *block(8, 1), *block(8, 1), *pools).to(dtype)
    steps = steps_of(net, torch.randn(2, 3, 12, 12, dtype=dtype), tolerance=1e-4 if dtype == torch.float32 else 3e-2)
    assert len(steps) <= 10
    assert count(steps, f"convolution to {str(dtype)[6:]}") == 3


def test_a_recurrence_takes_two_launches_a_step():
    net = Program(lambda net, x: net.layer(x)[0], layer=nn.LSTM(8, 24, batch_first=True))
    assert len(steps_of(net, torch.randn(6, 40, 8))) <= 2 * 40 + 4


def test_a_spectrogram():
    def body(sound):
        spectrum = torch.stft(sound, 40, 16, window=torch.hann_window(40), return_complex=True)
        return spectrum.abs().square().mT.clamp(min=1e-3).log10()

    steps_of(body, torch.randn(2000), tolerance=1e-3)


def test_a_refused_run_has_not_written_what_follows_the_bad_index():
    def body(counts, cache, at, new, ids):
        rows = new[ids]
        cache.index_add_(0, at, rows)
        counts += 1
        return cache.sum(0)

    args = torch.zeros(3), torch.randn(9000, 4), torch.tensor([5, 5, 7]), torch.randn(6, 4), torch.tensor([0, 1, 2])
    steps_of(body, *args)
    run = primref.torch.Runner(torch.export.export(Program(body), tuple(copies(args))), "cuda-emulated")
    for position, message in (4, r"is 6, outside \[-6, 6\)"), (2, r"is 9000, outside \[0, 9000\)"):
        bad = copies(args)
        bad[position][1] = 6 if position == 4 else 9000
        with pytest.raises(IndexError, match=message):
            run(*bad)
        torch.testing.assert_close(bad[:2], list(args[:2]), rtol=0, atol=0)
        ours, theirs = copies(args), copies(args)
        torch.testing.assert_close((run(*ours), ours), (body(*theirs), theirs))
