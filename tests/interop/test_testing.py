"""primref.testing. A run stops at its first failure, so one that should fail may be given ample time."""

import math
import runpy
import subprocess
import sys
import textwrap
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from primref.testing import assert_matches, check, check_custom_op, guarded
from project import run
from torch import bfloat16, float16, float32, randn
from torch.export import Dim

sys.path.append(str(Path(__file__).parent))
import kernel_mutants as mutants  # noqa: E402

AMPLE, BRIEF = 60, 0.25


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    mutants.KEPT.clear()


def failure(kernel, reference, *example, **options):
    report = check(kernel, reference, example, seconds=AMPLE, **options)
    assert not report.ok, report.text
    return report


def replay(report):
    mutants.KEPT.clear()
    runpy.run_path(str(report.script))


def recording(function, calls):
    def kernel(*args):
        calls.append([x.detach().clone() if torch.is_tensor(x) else x for x in args])
        return function(*args)

    return kernel


@pytest.mark.parametrize("name", mutants.KERNELS)
def test_a_right_kernel_passes(name):
    kernel, reference, make, options = mutants.KERNELS[name]
    assert assert_matches(kernel, reference, make(), seconds=BRIEF, **options).passed > 1


@pytest.mark.parametrize(
    ("name", "headline"),
    [
        ("gelu/bias_stride_ignored", "the result is wrong, only when bias is"),
        ("gelu/tanh_overflows", "the result is wrong, only when x has"),
        ("gelu/vector_store_unmasked", "it writes past the end of a float32[1, 1] that it allocated"),
        ("log_softmax/row_stride_of_x_for_dy", "the gradient of x is wrong, only when the upstream gradient is"),
        ("log_softmax/backward_sums_one_block", "the gradient of x is wrong, only when x.shape[1] > 2,048"),
        ("group_norm/mean_in_half", "float16"),
        ("embedding/unused_rows_unset", "the gradient of table is wrong"),
        ("embedding/stores_and_does_not_add", "only when index has repeated values"),
        ("causal_conv/at_most_4_taps", "only when weight.shape[1] > 4"),
        ("segment_sum/empty_segments_unset", "only when offsets has equal neighbours"),
        ("quantize/truncates", "result 0 is wrong"),
        ("batched_linear/packed_weight_cached_by_address", "only when an earlier call had the same shapes"),
        ("adam/updates_a_copy", "only when p is"),
        ("adam/zeroes_the_gradient", "it changes grad"),
        ("write_cache/minus_one_wraps", "only when slots has a value that the reference treats apart"),
        ("write_cache/through_float16", "the result is wrong"),
        ("avg_pool/height_for_width", "only when x.shape[3] > x.shape[2]"),
    ],
)
def test_a_mutant_is_found_and_its_script_fails_until_it_is_mended(name, headline):
    kernel, reference, make, options = mutants.KERNELS[name.partition("/")[0]]
    report = failure(mutants.MUTANTS[name], reference, *make(), **options)
    assert headline in report.text.partition("\n")[0]
    with pytest.raises(AssertionError):
        replay(report)
    mended = report.script.read_text().replace(f"bug='{name.partition('/')[2]}'", "bug=None")
    report.script.write_text(mended)
    replay(report)


def test_the_smallest_input_is_reported():
    report = failure(lambda x: x.where(x < 50, 50), lambda x: x.clone(), randn(4, 32))
    (x,) = report.inputs
    assert x.shape == (1, 1) and 50 < x.item() < 54
    assert report.check == "values" and len(report.skip) == 1


def test_a_ragged_size_is_told_from_a_limit_and_named_after_its_dim():
    def whole_blocks(x):
        return x[:, : max(x.shape[1] // 16 * 16, min(x.shape[1], 16))].sum(1)

    report = failure(whole_blocks, lambda x: x.sum(1), randn(4, 32), dynamic_shapes=({1: Dim("cols")},))
    assert report.traits == ["cols > 16 and is not a multiple of 16"]
    assert report.inputs[0].shape == (4, 17)


def test_inputs_keep_to_the_ties_and_ranges_of_the_reference():
    def attend(q, k, v, at):
        return F.scaled_dot_product_attention(q, k, v, enable_gqa=True).index_select(2, at)

    calls = []
    example = randn(2, 4, 8, 16), randn(2, 2, 8, 16), randn(2, 2, 8, 16), torch.tensor([0, 3, 5])
    report = assert_matches(recording(attend, calls), attend, example, seconds=1)
    assert "It raised" not in report.text
    assert any(q.shape[2] != k.shape[2] for q, k, _, _ in calls)
    assert all(q.shape[1] % k.shape[1] == 0 and k.shape[2] == v.shape[2] for q, k, v, _ in calls)
    assert all(((at >= 0) & (at < q.shape[2])).all() for q, _, _, at in calls)


def test_dynamic_shapes_fix_and_bound_dims():
    calls = []
    shapes = {"x": {0: Dim("rows", min=2, max=9)}, "y": None}
    assert_matches(
        recording(lambda x, y: x + y, calls), lambda x, y: x + y, (randn(4, 8), randn(8)), False, None, shapes, BRIEF
    )
    assert {x.shape[1] for x, _ in calls} == {8}
    assert {4} < {x.shape[0] for x, _ in calls} <= set(range(2, 10))


def test_a_batch_of_one_varies_and_a_broadcast_dim_does_not():
    calls = []
    assert_matches(recording(torch.mul, calls), torch.mul, (randn(1, 4, 8), randn(1, 4, 1)), seconds=BRIEF)
    assert any(x.shape[0] > 1 for x, _ in calls)
    assert all(x.shape[0] == scale.shape[0] and scale.shape[2] == 1 for x, scale in calls)


def test_a_dim_that_a_python_loop_runs_over_varies():
    def by_steps(x, y):
        return sum(x[:, t] * y[:, t] for t in range(x.shape[1]))

    report = failure(lambda x, y: (x * y)[:, :8].sum(1), by_steps, randn(4, 8), randn(4, 8))
    assert report.traits == ["x.shape[1] > 8"]


def test_a_reference_that_cannot_be_exported_is_still_used():
    def reference(x):
        return x.abs() if x.sum() > 0 else -x.abs()

    report = failure(lambda x: reference(x) * (len(x) < 20), reference, randn(8))
    assert "was not exported" in report.text and report.inputs[0].shape == (20,)


def test_nested_arguments_numbers_and_several_results():
    def reference(parts, options, scale):
        return {"sum": parts[0] + parts[1] * options["by"], "rows": parts[0].shape[0] * scale}

    def kernel(parts, options, scale):
        return reference([parts[0], parts[1].as_strided(parts[1].shape, parts[0].stride())], options, scale)

    example = [randn(4, 8), randn(4, 8)], {"by": randn(())}, 3
    assert check(reference, reference, example, seconds=BRIEF)
    assert "parts[" in failure(kernel, reference, *example).traits[0]


class Affine(torch.nn.Module):
    def __init__(self, forgets_bias=False):
        super().__init__()
        self.forgets_bias = forgets_bias
        self.weight, self.bias = torch.nn.Parameter(torch.ones(8)), torch.nn.Parameter(torch.zeros(8))

    def forward(self, x):
        return F.layer_norm(x, [8], self.weight, self.bias.detach() if self.forgets_bias else self.bias)


def test_the_weights_of_modules_are_drawn_cast_and_differentiated():
    reference, options = torch.nn.LayerNorm(8), {"grad": True, "dtypes": (float32, bfloat16)}
    assert (
        "self.weight and self.bias" in assert_matches(Affine(), reference, randn(4, 8), seconds=BRIEF, **options).text
    )
    report = failure(Affine(forgets_bias=True), reference, randn(4, 8), **options)
    assert "the gradient of self.bias is wrong" in report.text
    assert reference.weight.eq(1).all() and reference.weight.grad is None


def test_only_the_arguments_that_require_a_gradient_get_one_if_any_does():
    def kernel(x, table):
        return x * table.detach()

    assert check(kernel, torch.mul, (randn(8).requires_grad_(), randn(8)), grad=True, seconds=BRIEF)
    assert "the gradient of table" in failure(kernel, torch.mul, randn(8), randn(8), grad=True).text


def test_gradients_through_an_argument_that_is_written():
    def reference(x, y):
        return x.mul_(y)

    assert check(reference, reference, (randn(4, 8), randn(8)), grad=True, seconds=BRIEF)
    assert "x after the call is wrong" in failure(torch.mul, reference, randn(4, 8), randn(8), grad=True).text


class Sine(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, bug):
        ctx.bug, ctx.slope = bug, x.cos()
        mutants.KEPT["slope"] = ctx.slope
        return x.sin()

    @staticmethod
    def backward(ctx, upstream):
        if ctx.bug == "global":
            return upstream * mutants.KEPT["slope"], None
        return (upstream.mul_(ctx.slope) if ctx.bug == "upstream" else ctx.slope.mul_(upstream).clone()), None


@pytest.mark.parametrize(
    ("bug", "skip"), [("global", "overlapping calls"), ("upstream", "inputs"), ("saved", "second backward")]
)
def test_what_a_backward_pass_may_not_count_on(bug, skip):
    report = failure(lambda x: Sine.apply(x, bug), torch.sin, randn(4, 8), grad=True)
    assert report.skip == [skip]
    with pytest.raises(AssertionError):
        replay(report)
    skipped = [skip, "second backward"] if bug == "upstream" else skip
    assert check(lambda x: Sine.apply(x, bug), torch.sin, randn(4, 8), grad=True, seconds=BRIEF, skip=skipped)


def test_a_result_in_a_workspace_that_the_next_call_overwrites():
    def kernel(x):
        return mutants.KEPT.setdefault(x.shape, torch.zeros(x.shape)).copy_(-x)

    assert failure(kernel, torch.neg, randn(8)).skip == ["overlapping calls"]


def test_unset_memory_and_reads_beside_the_elements_are_named():
    assert "leaves unset" in failure(lambda x: torch.empty_like(x).mul_(0) + x, torch.clone, randn(8)).text
    text = failure(lambda x: x.as_strided(x.shape, [1]) * 2, lambda x: x * 2, randn(8), skip="expanded").text
    assert "outside a tensor's elements" in text


def test_a_write_between_the_elements_of_an_argument():
    def clear(x):
        x.as_strided([(len(x) - 1) * x.stride(0) + 1], [1]).zero_()
        return x

    report = failure(clear, lambda x: x.zero_(), randn(8))
    assert "it writes between the elements of x" in report.text
    with pytest.raises(AssertionError, match="between the elements"):
        replay(report)


def test_an_offset_that_overflows_32_bits():
    def kernel(x):
        starts = torch.arange(len(x)) * x.stride(0)
        return x * (starts.int() == starts)[:, None]

    report = check(kernel, torch.clone, (randn(4, 8),), dtypes=[bfloat16], seconds=1)
    assert report.traits == ["x has elements more than 2^31 apart"]


def test_wrong_dtypes_shapes_and_counts():
    x = randn(4, 8)
    assert failure(lambda x: x.float(), torch.clone, x.half()).check == "dtype"
    assert check(lambda x: x.float(), torch.clone, (x.half(),), seconds=BRIEF, skip=["dtype"])
    assert "float32[1], where float32[1, 1]" in failure(lambda x: x.sum(1), lambda x: x.sum(1, True), x).text
    assert "wrong number of results" in failure(lambda x: (x, x), torch.clone, x).text


def test_tf32_is_a_failure_that_says_how_to_allow_it():
    def product(a, b):
        a, b = ((x.contiguous().view(torch.int32) & ~0x1FFF).view(float32) for x in (a, b))
        return a @ b

    assert "tf32=True" in failure(product, torch.mm, randn(4, 32), randn(32, 8)).text
    assert check(product, torch.mm, (randn(4, 32), randn(32, 8)), seconds=BRIEF, tf32=True)


def test_either_side_of_a_tie_or_of_a_near_tie_passes():
    def last_of_equals(x):
        return x.shape[1] - 1 - x.flip(1).sort(stable=True).indices

    assert check(last_of_equals, lambda x: x.argsort(), randn(4, 8), seconds=BRIEF)
    assert not check(last_of_equals, lambda x: x.argsort(stable=True), randn(4, 8), seconds=AMPLE)
    routed = lambda x: x.gather(1, x.softmax(1).argmax(1, True))  # noqa: E731
    assert check(lambda x: x.amax(1, True), routed, randn(4, 8), dtypes=[bfloat16], seconds=BRIEF)


def test_minus_infinity_goes_only_into_logits_and_nan_nowhere():
    def reference(x, weight):
        return x.softmax(-1) * weight.sqrt()

    calls = []
    assert_matches(recording(reference, calls), reference, (randn(4, 8), torch.rand(8)), seconds=1)
    assert any(x.isinf().any() for x, _ in calls)
    assert all(not x.isnan().any() and weight.isfinite().all() for x, weight in calls)
    assert all((weight >= 0).all() for x, weight in calls if x.numel())


def test_prepare_keeps_the_inputs_to_what_the_kernel_is_for():
    example, kernel = torch.rand(4, 8).softmax(1), lambda p: torch.ones(len(p))
    assert not check(kernel, lambda p: p.sum(1), example, seconds=AMPLE)
    assert check(kernel, lambda p: p.sum(1), example, seconds=BRIEF, prepare=lambda p: p.double().softmax(1))


def test_a_kernel_that_refuses_some_inputs_is_tested_on_the_others():
    def kernel(x, limit=math.inf):
        assert x.is_contiguous(), "it must be contiguous"
        if x.shape[1] & (x.shape[1] - 1):
            raise ValueError(f"{x.shape[1]} is no power of two")
        return x * (x.shape[1] < limit)

    text = " ".join(assert_matches(kernel, torch.clone, randn(4, 32), seconds=1).text.split())
    assert "as when x is transposed" in text and "AssertionError: it must be contiguous" in text
    assert "is no power of two" in text and "Not reached" in text
    assert failure(partial(kernel, limit=1000), torch.clone, randn(4, 32)).inputs[0].shape[1] >= 1024


def test_a_kernel_that_raises_on_the_example_fails():
    with pytest.raises(AssertionError, match="it raises on the example\n.*ZeroDivisionError"):
        assert_matches(lambda x: 1 // 0, torch.neg, (randn(4),))


def test_a_kernel_that_leaves_the_device_unusable_fails_and_is_not_called_again(monkeypatch):
    calls = []

    def wait_for_device(_):
        if len(calls[-1][0]) != 4:
            raise RuntimeError("an illegal memory access was encountered")

    monkeypatch.setattr("primref.testing.trials.Trials.wait_for_device", wait_for_device)
    report = failure(recording(torch.neg, calls), torch.neg, randn(4))
    assert report.check == "crash" and "illegal memory access" in report.text and report.script.exists()
    assert len({len(x) for (x,) in calls}) == 2 and report.inputs[0].shape == calls[-1][0].shape


def test_a_run_repeats_and_leaves_its_surroundings_alone():
    example, state = (randn(4, 8),), torch.get_rng_state()
    before = example[0].clone()
    first, second = (failure(lambda x: x.neg_(), torch.neg, *example).text for _ in range(2))
    assert first == second and example[0].equal(before) and torch.get_rng_state().equal(state)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"example": {"x": 1}}, "must be a tuple"),
        ({"example": (1.0,)}, "has no tensor"),
        ({"kernel": "neg"}, "the kernel must be a function"),
        ({"reference": lambda x: x @ x.new_ones(5)}, "the reference raises on the example"),
        ({"reference": lambda x: F.dropout(x)}, "draws random numbers"),
        ({"reference": lambda x: None}, "nothing to compare"),
        ({"reference": lambda x: x.argmax(), "grad": True}, "no result of the reference has a gradient"),
        ({"dtypes": [torch.int8]}, "dtypes must be"),
        ({"skip": ["transpose"]}, "transposed"),
        ({"seconds": -1}, "seconds must be"),
        ({"dynamic_shapes": {"y": None}}, "names 'y'"),
        ({"dynamic_shapes": ({3: Dim.AUTO},)}, "it has 1"),
        ({"prepare": lambda x: x[:1]}, "prepare must return every argument"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    arguments = {"kernel": lambda x: -x, "reference": lambda x: -x, "example": (randn(4),), "seconds": BRIEF} | changes
    with pytest.raises((TypeError, ValueError), match=message):
        check(**arguments)


def test_a_script_runs_whatever_the_arguments_are_called():
    def kernel(in_, _1, len, keyed):
        return in_ + _1 + len - keyed["a\nprint(1) #"]

    def reference(in_, _1, len, keyed):
        return in_ + _1 + len + keyed["a\nprint(1) #"]

    report = failure(kernel, reference, randn(4), randn(4), randn(4), {"a\nprint(1) #": randn(4)})
    with pytest.raises(AssertionError, match="is expected"):
        replay(report)


def test_a_script_runs_whatever_the_keywords_are_called():
    def shifted(x, **options):
        return x + options["from"]

    with pytest.raises(AssertionError, match="is expected"):
        replay(failure(partial(shifted, **{"from": 1}), torch.clone, randn(4)))


def test_a_script_fails_where_an_infinity_is_missing():
    report = failure(torch.relu, lambda x: x.masked_fill(x < 0, -math.inf), -torch.rand(4))
    with pytest.raises(AssertionError, match="-inf"):
        replay(report)


def test_one_right_result_does_not_pass_another_that_cannot_be_judged():
    def reference(x):
        return 2 * x, x.gather(1, (x.exp() - x.exp()).argmax(1, True))

    report = check(lambda x: (2 * x, x[:, :1] + 100), reference, randn(4, 8), seconds=1)
    assert not report.ok


def test_a_folder_that_cannot_be_written_costs_only_the_script(tmp_path):
    (tmp_path / "taken").touch()
    report = failure(torch.abs, torch.neg, randn(4), failures=tmp_path / "taken")
    assert report.script is None and "No script could be written" in report.text


def test_guarded_poisons_and_watches_allocations():
    with pytest.raises(AssertionError, match="past the end of a float16"), guarded():
        out = torch.empty(3, dtype=float16)
        assert out.isnan().all() and out.storage_offset() == 0
        mutants.write_past(out, 1)


def scaled_op(name, function, fake=torch.empty_like, **options):
    options = {"mutates_args": (), "schema": "(Tensor x) -> Tensor"} | options
    op = torch.library.custom_op(f"primref_tests::{name}", function, **options)
    if fake is not None:
        op.register_fake(fake)
    return op


def test_a_custom_op_is_held_to_its_values_its_guards_its_fake_kernel_and_its_schema():
    def spills(x):
        out = torch.empty_like(x).copy_(x * 2)
        mutants.write_past(out, 1)
        return out

    def verdict(op, reference=lambda x: x * 2, seconds=AMPLE, **options):
        return check_custom_op(op, reference, (randn(4, 8),), seconds=seconds, **options)

    right = scaled_op("right", lambda x: torch.empty_like(x).copy_(x * 2))
    assert "no autograd formula" in verdict(right, grad=True).text
    right.register_autograd(lambda ctx, upstream: upstream * 2)
    for name in (right, "primref_tests::right", torch.ops.primref_tests.right):
        report = verdict(name, seconds=BRIEF, grad=True)
        assert report.ok and "its schema and fake kernel" in " ".join(report.text.split())
    assert verdict(scaled_op("spills", spills)).check == "guards"
    report = verdict(scaled_op("dense", lambda x: x.contiguous() * 2))
    assert report.check == "fake kernel" and report.traits == ["x is transposed"]
    assert "missing" in verdict(scaled_op("no_fake", lambda x: x * 2, None)).text
    doubling = scaled_op("in_place", lambda x: x.mul_(2).clone())
    assert "does not say that it writes x" in verdict(doubling, lambda x: x.mul_(2).clone()).text
    with pytest.raises(ValueError, match="no op is registered"):
        verdict("primref_tests::absent")


def test_a_notebook_gets_a_script_with_the_source_of_its_closure(tmp_path):
    cell = """
        import torch, primref.testing
        import torch.nn.functional as F

        class Squash(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return F.relu6(x)

        def make(table, shift=1):
            return lambda x, by=2: Squash.apply(x) * table * by + shift, lambda x: x.relu() * table * 2 + shift

        report = primref.testing.check(*make(torch.ones(8)), (torch.randn(4, 8),), seconds=60)
    """
    # As IPython does, it keeps a cell's source only in `linecache`.
    notebook = (
        f"import linecache; cell = {textwrap.dedent(cell)!r}\n"
        "linecache.cache['<cell>'] = (len(cell), None, cell.splitlines(True), '<cell>')\n"
        "exec(compile(cell, '<cell>', 'exec')); print(report.script)"
    )
    script = run(sys.executable, "-c", notebook).strip()
    assert "primref" not in Path(script).read_text()
    with pytest.raises(AssertionError, match="is expected"):
        runpy.run_path(script)


def test_it_runs_under_xdist_and_a_crash_names_its_input(tmp_path):
    (tmp_path / "test_kernels.py").write_text(
        textwrap.dedent("""
            import ctypes, pytest, torch
            from primref.testing import assert_matches

            @pytest.mark.parametrize("turn", range(2))
            def test_wrong(turn):
                assert_matches(lambda x: x.abs(), torch.neg, (torch.ones(4),))

            def test_right():
                assert_matches(lambda x: 0 - x, torch.neg, (torch.randn(4),), seconds=0.2)

            def test_crash():
                assert_matches(lambda x: -x if len(x) == 4 else ctypes.string_at(0), torch.neg, (torch.randn(4),))
        """)
    )
    command = [sys.executable, "-m", "pytest", "-q", "-n", "2", "--max-worker-restart", "0", "test_kernels.py"]
    done = subprocess.run([*command, "-k", "not crash"], capture_output=True, text=True)
    assert "2 failed, 1 passed" in done.stdout, done.stdout
    assert [path.suffix for path in (tmp_path / "primref-failures").iterdir()] == [".py"]
    done = subprocess.run([*command[:4], "test_kernels.py::test_crash"], capture_output=True, text=True)
    assert "in primref.testing: x: float32[" in done.stderr
