"""A lowered program gives eager's values at other sizes and strides than the example's, or refuses."""

import contextlib
import random

import primref
import primref.torch
import pytest
import torch
import torch.nn.functional as F
from exports import export, ops_in, saved_and_loaded

pytestmark = pytest.mark.filterwarnings("ignore")

REFUSALS = (RuntimeError, ValueError, AssertionError)


def counting(*shape):
    return torch.arange(1.0, torch.Size(shape).numel() + 1).reshape(shape)


def reordered(x):
    dims = list(reversed(range(x.dim())))
    return x.permute(dims).contiguous().permute(dims)


def last_in_memory(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def with_gaps(x):
    return torch.stack([x, -x], -1)[..., 0]


def at_an_offset(x):
    return torch.stack([-x, x])[1]


LAYOUTS = [torch.clone, reordered, last_in_memory, with_gaps, at_an_offset]


def routes(program):
    """Each gives a function that runs the program."""
    graph = saved_and_loaded(program)
    yield "as exported", lambda: primref.Executor(graph).run
    for options in ({}, {"to": "core-aten"}):
        lowered = lambda options=options: primref.Graph.from_json(primref.decompose(graph, **options).to_json())  # noqa: E731
        yield f"{options} on the executor", lambda lowered=lowered: primref.Executor(lowered()).run
        yield f"{options} in PyTorch", lambda options=options: primref.torch.decompose(program, **options).module()


def compare(function, example, arguments, *, must_accept, dynamic=False):
    """`arguments` make a new tensor each time. Returns how many calls were refused."""
    refused = 0
    for route, prepare in routes(export(function, example, dynamic=dynamic)):
        run = None
        with contextlib.nullcontext() if must_accept else contextlib.suppress(NotImplementedError):
            run = prepare()
        for make in arguments:
            x, own = make(), make()
            try:
                got = torch.from_dlpack(run(x)) if run else None
            except REFUSALS:
                if must_accept:
                    raise
                got = None
            refused += got is None
            if got is not None:
                where = f"{route}, {x.shape}, {x.stride()}"
                torch.testing.assert_close((got, x), (function(own), own), msg=lambda text, at=where: f"{at}: {text}")
    return refused


def in_each_layout(*shapes):
    return [lambda layout=layout, shape=shape: layout(counting(*shape)) for shape in shapes for layout in LAYOUTS]


def patches(x):
    return (x * 2).unfold(2, 2, 2).unfold(3, 2, 1) + 0


def flattens(x):
    return x.relu().flatten(1).cumsum(1) + x.reshape(-1)[3]


def strides_over_a_copy(x):
    return x.clone(memory_format=torch.contiguous_format).as_strided((3, 3), (2, 1)) * 1


def writes_and_flattens(x):
    x.mul_(2)[0].unfold(1, 2, 2)[..., 0].zero_()
    return x.flatten() + 1


def writes_to_a_flat_temporary(x):
    return (x - 9).flatten(1).relu_() * 1


@pytest.mark.parametrize("example", [torch.clone, last_in_memory], ids=["contiguous", "channels last"])
@pytest.mark.parametrize(
    "function", [patches, flattens, strides_over_a_copy, writes_and_flattens, writes_to_a_flat_temporary]
)
def test_any_ordinary_layout_is_accepted(function, example):
    compare(function, example(counting(2, 3, 4, 4)), in_each_layout((2, 3, 4, 4)), must_accept=True)


def test_an_expanded_example_is_no_promise():
    program = torch.export.export(torch.nn.Softmax(0), (counting(3).expand(2, 3),))
    for _, prepare in routes(program):
        for x in (counting(2, 3) ** 2 / 9, counting(3).expand(2, 3)):
            torch.testing.assert_close(torch.from_dlpack(prepare()(x)), x.softmax(0))


def strides_over_the_input(x):
    return x.as_strided((2, 2), (1, 2)) * 1


def strides_over_a_result(x):
    return (x + 1).as_strided((5,), (2,)) * 1


def strides_from_the_start(x):
    return x.as_strided((4,), (1,), 0) * 1


def strides_after_a_write(x):
    x.add_(1)
    return x.as_strided((4,), (1,)) * 1


def writes_through_a_reshape(x):
    x.reshape(-1)[1].add_(50)
    return x * 1


def writes_beside_a_ravel(x):
    y = x * 1
    z = y.ravel()
    y.add_(1)
    return z * 1


def writes_within_a_branch(x):
    def edited(x):
        y = x * 1
        y.flatten().add_(1)
        return y.contiguous()

    return torch.cond(x.sum() > 0, edited, lambda x: x.contiguous() * 2, (x,))


@pytest.mark.parametrize("example", LAYOUTS)
@pytest.mark.parametrize(
    "function",
    [
        strides_over_the_input,
        strides_over_a_result,
        strides_from_the_start,
        strides_after_a_write,
        writes_through_a_reshape,
        writes_beside_a_ravel,
    ],
)
def test_a_layout_that_would_change_the_values_is_refused(function, example):
    """The example is passed as it is, since copying it would lose its gaps."""
    program = torch.export.export(
        type("M", (torch.nn.Module,), {"forward": lambda _, x: function(x)})(), (example(counting(3, 4)),)
    )
    for route, prepare in routes(program):
        for layout in LAYOUTS:
            x, own = layout(counting(3, 4)), layout(counting(3, 4))
            try:
                got = torch.from_dlpack(prepare()(x))
            except REFUSALS:
                # Only a functional graph may refuse the example itself, as it lacks the memory around it.
                assert layout is not example or ("core-aten" in route and function is strides_after_a_write), route
                continue
            torch.testing.assert_close((got, x), (function(own), own), msg=f"{route}, {layout.__name__}")


def test_a_layout_that_matters_within_a_region_is_refused():
    assert compare(writes_within_a_branch, counting(3, 4), in_each_layout((3, 4)), must_accept=False) > 0


@pytest.mark.parametrize("maybe_copy", [torch.Tensor.contiguous, torch.flatten, torch.ravel, lambda x: x.reshape(-1)])
def test_a_copy_that_is_a_view_at_size_1_is_refused_there(maybe_copy):
    def function(x):
        h = x * 1
        maybe_copy(h[:, :2]).add_(1)
        return h

    example = counting(3, 4)
    compare(function, example, [lambda: counting(5, 4)], must_accept=True, dynamic=True)
    assert compare(function, example, [lambda: counting(1, 4)], must_accept=False, dynamic=True) > 0


def test_binding_a_shape_binds_its_strides():
    class Model(torch.nn.Module):
        def forward(self, x):
            return x.add_(1).amax(0)

    dims = ({0: torch.export.Dim.AUTO, 1: torch.export.Dim.AUTO},)
    program = torch.export.export(Model(), (counting(4, 9, 2)[:, 1:6, 1],), dynamic_shapes=dims)
    graph = primref.decompose(primref.bind_sizes(saved_and_loaded(program), shapes={"x": [2, 3]}), "accelerator")
    x = counting(2, 3)
    assert (primref.run(graph, x).tolist(), x.tolist()) == ([5, 6, 7], [[2, 3, 4], [5, 6, 7]])


@pytest.mark.parametrize("function", [patches, writes_and_flattens, strides_from_the_start])
def test_the_guards_of_an_archive_are_no_part_of_the_graph(function, tmp_path):
    lowered = primref.decompose(saved_and_loaded(export(function, last_in_memory(counting(2, 3, 4, 4)))), "core-aten")
    primref.save(lowered, tmp_path / "a.pt2")
    again = primref.load(tmp_path / "a.pt2")
    assert (ops_in(again), len(again.nodes)) == (ops_in(lowered), len(lowered.nodes))
    assert ("layout_need" in again.to_json()) == (function is strides_from_the_start)
    x = last_in_memory(counting(2, 3, 4, 4))
    decomposed = torch.export.load(tmp_path / "a.pt2").run_decompositions()
    torch.testing.assert_close(decomposed.module()(x.clone()), function(x))


STEPS = [
    lambda x: x.transpose(0, 1),
    lambda x: x.movedim(0, -1),
    lambda x: x[:, ::2],
    lambda x: x * 2 + 1,
    lambda x: x.flatten(1).unsqueeze(1),
    lambda x: x.flatten(0, 1).unsqueeze(-1),
    lambda x: x.contiguous(),
    lambda x: F.pad(x, (1, 1)).unfold(2, 2, 1).sum(-1),
    lambda x: torch.cat([x, x.flip(0)], 1),
    lambda x: x.cumsum(1),
    lambda x: x + x.amax(0),
    lambda x: x.add_(1),
    lambda x: (x[0].mul_(2), x)[1],
    lambda x: (x.reshape(-1)[0].neg_(), x)[1],
]


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_at_other_sizes_and_strides(seed):
    draw = random.Random(seed)
    steps = draw.choices(STEPS, k=5)

    def function(x):
        for step in steps:
            x = step(x)
        return x + 0

    example = draw.choice(LAYOUTS[:3])
    shapes = [(4, 5, 6), (7, 6, 3), *([draw.choice([1, 1, 2, 5]) for _ in range(3)] for _ in range(3))]
    arguments = in_each_layout(*shapes)
    refused = compare(function, example(counting(4, 5, 6)), arguments, must_accept=False, dynamic=True)
    # The example's own size and layout, at least, is accepted on each of the five routes.
    assert refused <= 5 * (len(arguments) - 1)


def test_an_example_with_gaps_is_still_accepted_once_its_shape_is_bound(tmp_path):
    class Window(torch.nn.Module):
        def forward(self, x):
            return (x + 1).as_strided((2, 3), (3, 1))

    x = torch.arange(48.0).reshape(4, 3, 4)[..., ::2]
    program = torch.export.export(Window(), (x,), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    torch.export.save(program, tmp_path / "model.pt2")
    graph = primref.bind_sizes(primref.load(tmp_path / "model.pt2"), shapes={"x": x.shape})
    assert torch.equal(torch.from_dlpack(primref.run(primref.decompose(graph, "accelerator"), x)), Window()(x))


@pytest.mark.filterwarnings("ignore")
def test_a_stride_and_an_offset_that_share_a_symbol(tmp_path):
    class Sum(torch.nn.Module):
        def forward(self, x, y):
            return x + y

    inputs = torch.arange(4.0)[2:].view(1, 2), torch.arange(4.0).view(1, 4)[:, ::2]
    program = torch.export.export(Sum(), inputs, dynamic_shapes=[{0: torch.export.Dim.AUTO}] * 2)
    torch.export.save(program, tmp_path / "model.pt2")
    graph = primref.load(tmp_path / "model.pt2")
    for form in (graph, primref.bind_sizes(graph, shapes={"x": (1, 2), "y": (1, 2)})):
        assert primref.run(form, *inputs).tolist() == [[2, 5]]


def test_a_write_through_windows_of_a_result_with_gaps_has_a_functional_form():
    def write(aten, x):
        copy = aten.select_scatter(aten.slice(x, 0, 0, None, 2), aten.select(x, 0, 1), 0, 1)
        aten.add_(aten.unfold(copy, 0, 2, 2), 10)
        return copy

    x = torch.arange(6.0)
    graph = primref.decompose(primref.trace(lambda x: write(primref.ops.aten, x), x), functional=True)
    assert primref.run(graph, x).tolist() == write(torch.ops.aten, x).tolist()


@pytest.mark.parametrize("write", [lambda aten, x: aten.clamp_max_(x, 4), lambda aten, x: aten.fill_(x[:1], 9)])
def test_a_copy_of_a_view_at_an_offset_stays_if_its_new_value_is_read_by_address(write):
    def windows(aten, x):
        copy = aten.clone(aten.select(x, 0, 1))
        write(aten, copy)
        return aten.unfold(copy, 0, 2, 1)

    x = torch.arange(6.0).reshape(2, 3)
    graph = primref.decompose(primref.trace(lambda x: windows(primref.ops.aten, x), x), functional=True)
    assert primref.run(graph, x).tolist() == windows(torch.ops.aten, x).tolist()


def test_the_stride_of_a_single_channel_decides_the_layout_of_a_later_convolution():
    def function(x, weight):
        return F.conv2d(F.pad(x, (0, 0, 0, 1)), weight)

    inputs = counting(5, 1, 2, 2).as_strided((5, 1, 2, 2), (4, 1, 2, 1)), counting(2, 1, 2, 1)
    expected = function(*inputs)
    assert not expected.is_contiguous()
    for route, prepare in routes(export(function, *inputs)):
        actual = torch.from_dlpack(prepare()(*inputs))
        assert (actual.stride(), actual.tolist()) == (expected.stride(), expected.tolist()), route
